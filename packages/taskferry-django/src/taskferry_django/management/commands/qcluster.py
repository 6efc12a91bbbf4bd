"""`manage.py qcluster`."""

import os
from typing import Any

from django.core.management.base import CommandError, CommandParser
from taskferry.cli import run_worker

from taskferry_django import hygiene
from taskferry_django.conf import WORKER_OPTIONS, current, setting
from taskferry_django.management.base import TaskferryCommand

_LEVELS = ("warning", "info", "debug", "debug")


class Command(TaskferryCommand):
    help = "Run jobs and schedules until SIGTERM or Ctrl-C. Flags override TASKFERRY['worker']."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("--backend", help="The one of TASKFERRY's backends to serve.")
        add("--run-once", "--burst", action="store_true", help="Stop once no job is left to run.")
        add("--queue", "--name", "-n", dest="queues", action="append", help="Serve only these.")
        add("--processes", type=int, help="Child processes, or 0 for none. Default: one per CPU.")
        add("--threads", type=int, help="Sync jobs at once in each process.")
        add("--coroutines", type=int, help="Async jobs at once in each process.")
        add("--grace", help="Time for running jobs to finish at shutdown, such as 25s.")
        add("--lease", help="Silence that counts as a worker's death, such as 15s.")
        add("--max-jobs", type=int, help="Replace a child process after this many jobs.")
        add("--max-memory", help="Replace a child process that uses more, such as 500MB.")

    def handle(self, *args: Any, **options: Any) -> None:
        options["queues"] = options["queues"] or os.environ.get("Q_CLUSTER_NAME") or None
        chosen = setting().worker | {
            k: options[k] for k in WORKER_OPTIONS if options[k] is not None
        }
        queues = chosen.pop("queues", ())
        names = [queues] if isinstance(queues, str) else queues
        # This thread has no more use for what start-up opened.
        hygiene.release_connections()
        code = run_worker(
            current(),
            backend=options["backend"],
            queues=[name for each in names for name in each.split(",")],
            burst=options["run_once"],
            log_level=_LEVELS[options["verbosity"]],
            **chosen,
        )
        if code:
            raise CommandError(f"The worker ended with exit code {code}.", returncode=code)

"""`taskferry worker`."""

import sys
from typing import Any

import click

from taskferry.cli import reloading
from taskferry.cli.context import backend_option, current_runtime
from taskferry.cli.options import split
from taskferry.cli.serving import run_worker


@click.command()
@click.option(
    "--queue",
    "-q",
    "queues",
    multiple=True,
    metavar="NAME",
    help="Serve only this queue. Repeat it, or separate names with commas.",
)
@click.option(
    "--processes", type=int, help="Child processes, or 0 for none. Default: one for each CPU."
)
@click.option(
    "--threads",
    "--concurrency",
    "threads",
    type=int,
    help="Sync jobs at once in each process. Default: 1.",
)
@click.option("--coroutines", type=int, help="Async jobs at once in each process. Default: 1000.")
@click.option("--burst", is_flag=True, help="Stop once nothing is running, due or to be retried.")
@click.option("--grace", metavar="TIME", help="Time for jobs to finish at shutdown. Default: 25s.")
@click.option("--lease", metavar="TIME", help="Silence that counts as death. Default: 15s.")
@click.option("--max-jobs", type=int, help="Replace a child process after this many jobs.")
@click.option("--max-memory", metavar="SIZE", help="Replace a child that uses more, as in 500MB.")
@click.option("--reload", is_flag=True, help="Restart when a .py file under this folder changes.")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    help="Applies unless the app configures logging itself. Default: info.",
)
@backend_option
def worker(queues: tuple[str, ...], reload: bool, **options: Any) -> None:
    """Run jobs until SIGTERM or Ctrl-C.

    On a backend with an engine, this starts the engine's own worker.
    """
    if reload and not reloading.is_reloaded():
        reloading.rerun_on_change()
        return
    sys.exit(run_worker(current_runtime(), queues=split(queues), **options))

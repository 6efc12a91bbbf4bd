"""`taskferry worker`."""

import sys
from typing import Any

import click

from taskferry.cli.context import backend_option, current_runtime
from taskferry.cli.options import queues_option
from taskferry.cli.serving import run_worker


@click.command()
@queues_option("Serve only this queue.")
@click.option(
    "--processes", type=int, help="Child processes, or 0 for none. Default: one for each CPU."
)
@click.option("--threads", type=int, help="Sync jobs at once in each process. Default: 1.")
@click.option("--concurrency", type=int, metavar="N", help="Short for --processes 1 --threads N.")
@click.option("--coroutines", type=int, help="Async jobs at once in each process. Default: 1000.")
@click.option("--burst", is_flag=True, help="Stop once nothing is running, due or to be retried.")
@click.option("--once", is_flag=True, help="Like --burst, but stop after one attempt of one job.")
@click.option("--name", "--worker-id", "name", metavar="TEXT", help="The start of the worker's id.")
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
def worker(concurrency: int | None, reload: bool, **options: Any) -> None:
    """Run jobs until SIGTERM or Ctrl-C.

    On a backend with an engine, this starts the engine's own worker.
    """
    if concurrency is not None:
        if (options["processes"], options["threads"]) != (None, None):
            raise click.UsageError("--concurrency sets --processes and --threads. Give only one.")
        options |= {"processes": 1, "threads": concurrency}
    if reload:
        from taskferry.cli.reloading import serve_reloading

        serve_reloading(click.get_current_context().find_root().params, options)
    else:
        sys.exit(run_worker(current_runtime(), **options))

"""Commands that show queues and workers."""

import click

from taskferry.cli import views
from taskferry.cli.context import backend_option, pass_runtime
from taskferry.cli.output import json_option, say_json
from taskferry.client.runtime import Runtime


@click.command()
@click.option("--once", is_flag=True, help="Print one picture, as it does in a pipe.")
@click.option("--interval", default="1s", metavar="TIME", help="Between pictures. Default: 1s.")
@json_option
@pass_runtime
def monitor(runtime: Runtime, once: bool, interval: str, as_json: bool) -> None:
    """Watch queues, rates, workers and memory."""
    if as_json:
        say_json(views.snapshot(runtime))
    else:
        views.monitor(runtime, once=once, interval=interval)


@click.command()
@backend_option
@json_option
@pass_runtime
def workers(runtime: Runtime, backend: str | None, as_json: bool) -> None:
    """List workers, with their jobs and memory."""
    found = runtime.workers.list(backend)
    if as_json:
        say_json(found)
    else:
        click.echo(views.worker_table(found))


@click.command()
@json_option
@pass_runtime
def info(runtime: Runtime, as_json: bool) -> None:
    """Summarise the deployment and its last 24 hours."""
    if as_json:
        say_json(views.summary(runtime))
    else:
        views.info(runtime)

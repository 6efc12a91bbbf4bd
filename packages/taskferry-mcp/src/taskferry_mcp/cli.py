"""The `taskferry-mcp` command."""

import os
import sys
from typing import TextIO

import anyio
import click
from taskferry import TaskferryError
from taskferry.cli import load_runtime, runtime_options
from taskferry.model.text import redact


@click.command("taskferry-mcp", context_settings={"help_option_names": ["-h", "--help"]})
@runtime_options
@click.option(
    "--allow-writes",
    is_flag=True,
    help="Also offer tools that submit @task functions, and cancel and requeue jobs.",
)
@click.version_option(package_name="taskferry-mcp")
def main(app: str | None, db: str | None, allow: tuple[str, ...], allow_writes: bool) -> None:
    """Serve Taskferry to an MCP client over standard input and output."""
    with _take_stdout() as wire:
        try:
            runtime = load_runtime(app, db, allow)
        except TaskferryError as error:
            raise click.UsageError(redact(str(error))) from None
        # The SDK takes a while to load, which --help and a mistyped --app need not wait for.
        from taskferry_mcp.server import Server

        with runtime:
            anyio.run(Server(runtime, allow_writes=allow_writes).serve, wire)


def _take_stdout() -> TextIO:
    """Keep standard output for the protocol, and send what anyone else writes to standard error.

    The SDK does so only while it serves, but an application also prints as it loads and exits.
    """
    wire = os.dup(1)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return open(wire, "w", encoding="utf-8", newline="\n")

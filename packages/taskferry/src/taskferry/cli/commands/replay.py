"""`taskferry replay`."""

import sys
import traceback
from types import CoroutineType

import click

from taskferry.cli.context import pass_runtime
from taskferry.cli.exits import Exit
from taskferry.cli.output import json_option, note, say_value
from taskferry.client.runtime import Runtime
from taskferry.model.claim import Amendment
from taskferry.run.context import Site
from taskferry.store import diagnosis


@click.command()
@click.argument("id")
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger where the job fails.")
@json_option
@pass_runtime
def replay(runtime: Runtime, id: str, debug: bool, as_json: bool) -> None:
    """Run a job's task here, once, and leave its record as it is.

    Whatever the task itself does, such as sending mail, happens for real.
    """
    id = runtime.get(runtime.jobs.complete(id)).id
    where = runtime.backends.store_of(id, "replaying a job")
    runner = where.setup.runner
    claim = where.store.read(diagnosis.rehearsal, runtime.get(id).info())
    site = Site(where.name, where.capabilities, lambda *_: None)
    runner.start()
    while isinstance(job := runner.open_claim(claim, site), Amendment):
        claim.policy, claim.payload = job.policy, job.payload
    try:
        value = runner.call(job)
        if type(value) is CoroutineType:
            import asyncio

            value = asyncio.run(value)
    except (Exception, SystemExit) as error:
        note("".join(traceback.format_exception(error)).rstrip())
        if debug:
            import pdb

            pdb.post_mortem(error.__traceback__)
        sys.exit(Exit.FAILED)
    # A worker would fail the job if its result could not be stored.
    runner.pack(job, value)
    say_value(value, as_json)

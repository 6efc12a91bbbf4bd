"""`taskferry replay`."""

import sys
from contextlib import ExitStack, redirect_stdout
from types import CoroutineType
from typing import Any

import click

from taskferry.cli.context import pass_runtime
from taskferry.cli.exits import Exit
from taskferry.cli.output import json_option, note, say_value
from taskferry.client.runtime import Runtime
from taskferry.model.claim import Amendment
from taskferry.model.failure import Failure
from taskferry.run.context import RunningJob, Site
from taskferry.run.runner import Runner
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
    id = runtime.jobs.complete(id)
    where = runtime.backends.store_of(id, "replaying a job")
    runner = where.setup.runner
    claim = where.store.read(diagnosis.rehearsal, runtime.get(id).info())
    site = Site(where.name, where.capabilities, lambda *_: None)
    with ExitStack() as stack:
        if as_json:
            # What the task prints would spoil the JSON.
            stack.enter_context(redirect_stdout(sys.stderr))
        runner.start()
        stack.callback(runner.stop)
        while isinstance(job := runner.open_claim(claim, site), Amendment):
            claim.policy, claim.payload = job.policy, job.payload
        value = _run(runner, job, debug)
    say_value(value, as_json)


def _run(runner: Runner, job: RunningJob, debug: bool) -> Any:
    try:
        value = runner.call(job)
        if type(value) is CoroutineType:
            import asyncio

            value = asyncio.run(value)
        # A worker would fail the job if its result could not be stored.
        runner.pack(job, value)
    except (Exception, SystemExit) as error:
        trace = error.__traceback__ and error.__traceback__.tb_next
        note(Failure.of(error.with_traceback(trace)).traceback.rstrip())
        if debug:
            import pdb

            pdb.post_mortem(trace)
        sys.exit(Exit.FAILED)
    return value

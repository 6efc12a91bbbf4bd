"""`taskferry submit`."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import TYPE_CHECKING, Any

import click

from taskferry.cli import options
from taskferry.cli.context import current_runtime, stacked
from taskferry.cli.exits import Exit
from taskferry.cli.files import Rows, Source, read_rows
from taskferry.cli.orders import prepare, refuse_misplaced_name
from taskferry.cli.output import json_option, note, say, say_id, say_json, say_value
from taskferry.client.group import Group
from taskferry.client.handle import Handle
from taskferry.client.orders import Order
from taskferry.client.runtime import Runtime
from taskferry.model.capability import Capability
from taskferry.model.errors import EncodeError, WaitTimeout
from taskferry.model.state import FINISHED, State
from taskferry.model.text import counted

if TYPE_CHECKING:
    from rich.progress import Progress

_file_options: options.Decorator = stacked(
    click.option(
        "--from",
        "path",
        type=click.Path(allow_dash=True),
        metavar="FILE",
        help="Submit one job for each row of CSV or JSON Lines. - is standard input.",
    ),
    click.option(
        "--format",
        type=click.Choice(["csv", "jsonl", "json"], case_sensitive=False),
        help="The file's format, where its name does not say.",
    ),
    click.option("--encoding", metavar="NAME", help="The file's encoding. Default: UTF-8."),
    click.option("--delimiter", metavar="CHAR", help="Default: , ; | or tab, as in the header."),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"], case_sensitive=False),
        callback=lambda _, __, name: {"point": ".", "comma": ","}.get(name),
        help="The file's decimal mark, where it is in doubt.",
    ),
    click.option("--date-format", metavar="FORMAT", help="The file's dates, as in %d/%m/%Y."),
    options.pairs_option(
        "--type",
        "types",
        metavar="COLUMN=TYPE",
        help="str, int, float, decimal, bool, date, datetime or json.",
    ),
    click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this column out."),
)


@click.command()
@options.job_options
@click.option("--delay", metavar="TIME", help="Wait this long before running, as in 10m.")
@click.option("--run-at", metavar="MOMENT", help="Run then, as in 2030-01-31T09:00Z.")
@click.option("--dedup-key", metavar="KEY", help="Reuse a job with this key that has not started.")
@_file_options
@click.option("--wait", is_flag=True, help="Wait for the outcome, and print the result.")
@json_option
def submit(
    task: str,
    args: Sequence[str],
    params: Mapping[str, str],
    wait: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Submit a job of TASK (module:function), and print its id.

    Each argument takes the type that the task declares. Without one it is JSON if it reads as
    JSON, and otherwise text. Put -- before an argument that starts with a dash.
    """
    source = Source(**{name: flags.pop(name) for name in Source.__struct_fields__})
    if source.path is None and source != Source(path=source.path):
        raise click.UsageError("The options that describe a file need --from FILE.")
    runtime = current_runtime()
    chosen, parameters, rest = prepare(runtime, task, flags)
    call = parameters.read_words(args, params)
    rows = None if source.path is None else read_rows(source, parameters, call)
    sample = next(iter(rows.calls.values())) if rows else call
    refuse_misplaced_name(flags, parameters, sample)
    order = runtime.tasks.desk.order(chosen, len(sample[0]), sample[1], rest)
    if wait:
        order.destination.require(Capability.STATE, "--wait")
    if rows is None:
        handle = runtime.tasks.submit(chosen, *call[0], kwargs=call[1], **rest)
        if wait:
            _announce(runtime, order, f"Submitted job {handle.id}.")
            _follow_job(handle, as_json)
        else:
            say_id(handle.id, as_json)
        return
    try:
        group = runtime.tasks.submit_many(chosen, rows.calls.values(), **rest)
    except EncodeError:
        _blame_rows(rows, order)
        raise
    for remark in rows.remarks:
        note(remark)
    _announce(runtime, order if wait else None, f"Submitted {counted(len(group))}.")
    if not as_json:
        say(group.id)
    counts = _follow_group(group) if wait else None
    if as_json:
        say_json({"group": group.id, "ids": [handle.id for handle in group], "states": counts})
    if counts is not None:
        note(", ".join(f"{counts[state]:,} {state}" for state in State if counts[state]))
        if counts.total() > counts[State.SUCCEEDED]:
            note(f"See `taskferry failures --group {group.id}`.")
            sys.exit(Exit.FAILED)


def _blame_rows(rows: Rows, order: Order) -> None:
    for place, (args, kwargs) in rows.calls.items():
        try:
            order.destination.sealer.pack_call(args, kwargs, None, order.names)
        except EncodeError as error:
            rows.refuse(place, error)
    rows.raise_problems()


def _announce(runtime: Runtime, awaited: Order | None, text: str) -> None:
    note(text)
    if awaited and awaited.destination.setup.store:
        queue, backend = awaited.plan.queue, awaited.destination.name
        if not any(worker.serves(queue) for worker in runtime.workers.list(backend)):
            note(f"No worker is serving queue {queue!r} yet. Start one with `taskferry worker`.")


def _follow_job(handle: Handle[Any], as_json: bool) -> None:
    if sys.stderr.isatty():
        with _bar() as bar:
            line = bar.add_task("", total=None)
            while not (job := handle.info()).state.finished:
                bar.update(line, description=job.state)
                if job.progress:
                    bar.update(line, completed=job.progress.done, total=job.progress.total)
                _wait_briefly(handle, 0.2)
    state = handle.wait()
    has_result = handle.supports(Capability.RESULT)
    value = handle.result() if has_result and state is State.SUCCEEDED else None
    if as_json:
        say_json({"id": handle.id, "state": state, "result": value, "error": handle.info().error})
    elif has_result:
        say_value(value if state is State.SUCCEEDED else handle.result(), as_json)
    else:
        note(f"Its state is {state}. This backend keeps no results.")
    if state is not State.SUCCEEDED:
        sys.exit(Exit.FAILED)


def _follow_group(group: Group[Any]) -> Counter[State]:
    if sys.stderr.isatty():
        with _bar() as bar:
            line = bar.add_task("", total=len(group))
            while True:
                began, counts = monotonic(), group.counts()
                done = sum(counts[state] for state in FINISHED)
                bar.update(line, completed=done, description=f"{counts[State.FAILED]:,} failed")
                # Counting a large group is work, which the workers' machine should not feel.
                if _wait_briefly(group, max(0.2, 5 * (monotonic() - began))):
                    break
    return group.wait()


def _wait_briefly(what: Handle[Any] | Group[Any], seconds: float) -> bool:
    try:
        what.wait(seconds)
    except WaitTimeout:
        return False
    return True


def _bar() -> "Progress":
    from rich import console, progress

    return progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
        console=console.Console(stderr=True),
        transient=True,
    )

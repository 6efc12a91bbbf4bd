"""Commands that change jobs and queues."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from taskferry.cli import options, views
from taskferry.cli.context import backend_option, pass_runtime, stacked
from taskferry.cli.exits import Exit
from taskferry.cli.output import json_option, note, say, say_json
from taskferry.client.runtime import Runtime
from taskferry.model.capability import Capability
from taskferry.model.errors import InvalidOption, suggestion
from taskferry.model.state import State
from taskferry.model.text import counted

_choice: options.Decorator = stacked(
    click.argument("ids", nargs=-1),
    options.state_filter,
    options.filters,
    click.option("--yes", "-y", is_flag=True, help="Do not ask first."),
    json_option,
)


@click.command()
@_choice
@pass_runtime
def cancel(runtime: Runtime, ids: Sequence[str], yes: bool, as_json: bool, **filters: Any) -> None:
    """Cancel jobs, by id or by filter. Running ones are stopped."""
    ids = _complete(runtime, ids)
    if not ids or any(value is not None for value in filters.values()):
        _, count = _confirmed(runtime, "Cancel", runtime.jobs.cancel, ids, filters, yes)
        _report("cancelled", count, as_json)
        return
    # Through handles, which also reach an engine that has no store.
    handles = [runtime.get(id) for id in ids]
    for handle in handles:
        runtime.backends.locate(handle.id).require(Capability.CANCEL, "cancelling a job")
    finished = {handle for handle in handles if handle.status().finished}
    count = 0
    for handle in handles:
        state = handle.cancel()
        if handle in finished or state not in (State.CANCELLED, State.RUNNING):
            note(f"Job {handle.id} had already finished: its state is {state}.")
            continue
        count += 1
        if state is State.RUNNING:
            note(f"Job {handle.id} is running, and has been told to stop.")
    _report("cancelled", count, as_json, wanted=len(ids))


@click.command()
@_choice
@options.age_filter
@pass_runtime
def requeue(runtime: Runtime, ids: Sequence[str], yes: bool, as_json: bool, **filters: Any) -> None:
    """Run failed, cancelled or expired jobs again.

    They get a fresh set of attempts. A filter without --state means failed jobs.
    """
    ids = _complete(runtime, ids)
    _, count = _confirmed(runtime, "Requeue", runtime.jobs.requeue, ids, filters, yes or bool(ids))
    if count < len(ids):
        note(f"Left {counted(len(ids) - count)}: only failed, cancelled and expired ones qualify.")
    _report("requeued", count, as_json, wanted=len(ids))


@click.command()
@_choice
@options.age_filter
@pass_runtime
def clear(runtime: Runtime, ids: Sequence[str], yes: bool, as_json: bool, **filters: Any) -> None:
    """Delete finished jobs: those chosen, or all of them."""
    ids = _complete(runtime, ids)
    matching, count = _confirmed(runtime, "Delete", runtime.jobs.clear, ids, filters, yes)
    if (kept := max(len(ids), matching) - count) > 0:
        note(f"Kept {counted(kept)}: unfinished, or still needed by a workflow or hook.")
    _report("deleted", count, as_json, wanted=len(ids))


def _complete(runtime: Runtime, ids: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(map(runtime.jobs.complete, ids)))


def _confirmed(
    runtime: Runtime,
    verb: str,
    change: Callable[..., int],
    ids: Sequence[str],
    filters: dict[str, Any],
    yes: bool,
) -> tuple[int, int]:
    """Ask, and make the change. Return how many jobs matched, and how many changed."""
    matching = change(*ids, dry_run=True, **filters)
    if not matching:
        views.note_unknown_queue(runtime, filters["queue"], filters["backend"])
        return 0, 0
    if not yes:
        if not sys.stdin.isatty():
            raise InvalidOption(
                f"This would {verb.lower()} {counted(matching)}. Add --yes to go ahead."
            )
        click.confirm(f"{verb} {counted(matching)}?", abort=True, err=True)
    return matching, change(*ids, **filters)


def _report(done: str, count: int, as_json: bool, wanted: int = 0) -> None:
    if as_json:
        say_json({done: count})
    else:
        say(f"{done.capitalize()} {counted(count)}.")
    if count < wanted:
        sys.exit(Exit.FAILED)


@click.command()
@click.argument("queue")
@backend_option
@json_option
@pass_runtime
def pause(runtime: Runtime, queue: str, backend: str | None, as_json: bool) -> None:
    """Stop workers taking jobs from a queue. Running jobs go on."""
    changed = runtime.jobs.pause(queue, backend)
    _report_queue(queue, "paused", changed, as_json)
    views.note_unknown_queue(runtime, queue, backend)


@click.command()
@click.argument("queue")
@backend_option
@json_option
@pass_runtime
def resume(runtime: Runtime, queue: str, backend: str | None, as_json: bool) -> None:
    """Let a paused queue's jobs run."""
    changed = runtime.jobs.resume(queue, backend)
    _report_queue(queue, "open", changed, as_json)
    if not changed and (paused := runtime.jobs.stats(backend).paused):
        note(f"Other queues are paused. {suggestion(queue, paused)}")


def _report_queue(queue: str, state: str, changed: bool, as_json: bool) -> None:
    if as_json:
        say_json({"queue": queue.strip(), "paused": state == "paused", "changed": changed})
    else:
        say(f"Queue {queue.strip()!r} {'is now' if changed else 'was already'} {state}.")

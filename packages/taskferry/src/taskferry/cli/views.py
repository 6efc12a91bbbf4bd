"""Pictures of the whole deployment: queues, rates, workers and memory."""

import sys
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

import click
from msgspec import Struct

from taskferry.cli import output
from taskferry.cli.escaping import one_line
from taskferry.client.runtime import Runtime
from taskferry.model.durations import Duration, seconds, span
from taskferry.model.errors import BackendError, InvalidOption, suggestion
from taskferry.model.reports import Stats, WorkerInfo
from taskferry.model.state import State

_USUAL = {State.QUEUED, State.RUNNING, State.SUCCEEDED, State.FAILED}
_BLOCKS = " ▁▂▃▄▅▆▇█"
# The monitor's rate is over this many seconds.
_RECENT = 10


class Snapshot(Struct, frozen=True):
    """`finished` has the jobs that succeeded or failed in each of the last 60 seconds."""

    stats: Stats
    oldest_ready: dict[str, float]
    workers: list[WorkerInfo]
    finished: list[int]
    succeeded_per_second: float
    failed_per_second: float


def snapshot(runtime: Runtime) -> Snapshot:
    stats, series = runtime.jobs.stats(), runtime.activity.series("1m")
    # The last interval is still going.
    recent = series[-_RECENT - 1 : -1]
    return Snapshot(
        stats,
        runtime.activity.oldest_ready(),
        runtime.workers.list(),
        [each.succeeded + each.failed for each in series],
        sum(each.succeeded for each in recent) / _RECENT,
        sum(each.failed for each in recent) / _RECENT,
    )


def monitor(runtime: Runtime, *, once: bool = False, interval: Duration = 1) -> None:
    """Show queues, rates and workers until Ctrl-C. Outside a terminal, print them once."""
    _watch(lambda: _monitor(snapshot(runtime)), once, interval)


def memory(runtime: Runtime, *, once: bool = False, interval: Duration = 1) -> None:
    """Show each worker's memory, its children included, in the manner of `monitor`."""
    _watch(partial(_memory, runtime), once, interval)


def info(runtime: Runtime) -> None:
    """Print a summary of the deployment and its last 24 hours."""
    facts = summary(runtime)
    click.echo(output.fields({key.replace("_", " ").capitalize(): facts[key] for key in facts}))


def summary(runtime: Runtime) -> dict[str, object]:
    stats, day = runtime.jobs.stats(), runtime.activity.series("1d")
    alive = [worker for worker in runtime.workers.list() if worker.alive]
    waits = [each.median_wait for each in day if each.median_wait is not None]
    return {
        "stores": ", ".join(each.store.dialect.location for each in runtime.backends.stored),
        "workers": len(alive),
        "slots": sum(worker.slots for worker in alive),
        "schedules": runtime.schedules.count(),
        "queues": len(stats.queues),
        **{str(state): count for state, count in stats.states.items()},
        "succeeded_in_24_hours": sum(each.succeeded for each in day),
        "failed_in_24_hours": sum(each.failed for each in day),
        "exact_for_24_hours": all(each.exact for each in day),
        "typical_wait_in_seconds": round(sorted(waits)[len(waits) // 2], 3) if waits else None,
    }


def note_unknown_queue(runtime: Runtime, queue: str | None, backend: str | None) -> None:
    """A mistyped name must not pass for a queue with nothing wrong."""
    if queue is None:
        return
    known = runtime.jobs.stats(backend, at_most=1).queues
    if known and queue.strip() not in known:
        output.note(f"Queue {queue.strip()!r} has no jobs. {suggestion(queue, known)}")


def queue_table(stats: Stats, oldest_ready: dict[str, float] | None = None) -> str:
    """Counts by queue. The rarer states have a column only while some job is in them."""
    totals = stats.states
    states = [state for state in State if totals[state] or state in _USUAL]
    rows: list[list[object]] = []
    for queue in stats.queue_names:
        counts, age = stats.queues.get(queue, {}), (oldest_ready or {}).get(queue)
        notes = ["paused"] * (queue in stats.paused)
        notes += [f"oldest {span(age)}"] if age else []
        numbers = [counts.get(state, 0) for state in states]
        rows.append([queue, *numbers, sum(numbers), ", ".join(notes)])
    if len(rows) != 1:
        rows.append(["(all)", *(totals[state] for state in states), stats.total, ""])
    return output.table(["queue", *states, "total", ""], rows)


def worker_table(workers: Sequence[WorkerInfo]) -> str:
    if not workers:
        return "No workers."
    rows = [
        (
            worker.id,
            len(worker.running),
            worker.slots,
            output.megabytes(worker.memory),
            output.ago(worker.heartbeat_at) if worker.alive else "lost",
            ", ".join(worker.queues or ["(all)"]),
        )
        for worker in workers
    ]
    return output.table(["worker", "running", "slots", "memory", "heartbeat", "queues"], rows)


def _monitor(now: Snapshot) -> str:
    rates = f"{now.succeeded_per_second:,.1f} succeeded/s, {now.failed_per_second:,.1f} failed/s"
    parts = [f"{output.cell(datetime.now(UTC))}  {rates}"]
    if peak := max(now.finished):
        bars = "".join(_BLOCKS[-(-count * 8 // peak)] for count in now.finished)
        parts[0] += f"\n{click.style(bars, fg='cyan')} peak {peak:,}/s"
    parts += [queue_table(now.stats, now.oldest_ready), worker_table(now.workers)]
    return "\n\n".join(parts)


def _memory(runtime: Runtime) -> str:
    workers = sorted(runtime.workers.list(), key=lambda worker: -(worker.memory or 0))
    total = output.megabytes(sum(worker.memory or 0 for worker in workers if worker.alive))
    return f"{worker_table(workers)}\n\nIn all: {total}"


def _watch(draw: Callable[[], str], once: bool, interval: Duration) -> None:
    if (pause := seconds(interval, "interval")) < 0.1:
        raise InvalidOption(f"interval={interval!r} is too short. Give at least 0.1 s.")
    picture = draw()
    if once or not sys.stdout.isatty():
        click.echo(picture)
        return
    from rich.live import Live
    from rich.text import Text

    try:
        with Live(screen=True, auto_refresh=False) as live:
            while True:
                text = Text.from_ansi(f"{picture}\n\nCtrl-C to leave", no_wrap=True)
                live.update(text, refresh=True)
                time.sleep(pause)
                try:
                    picture = draw()
                except BackendError as error:
                    picture = f"{one_line(error)}\nTrying again."
    except KeyboardInterrupt:
        return

"""How the queues are doing, over time and by workflow."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate

from msgspec import Struct

from taskferry.client.backends import Backends
from taskferry.model import ids, text
from taskferry.model.durations import Duration, moment, seconds
from taskferry.model.errors import InvalidOption, JobNotFound
from taskferry.model.options import queue_name
from taskferry.model.state import State
from taskferry.store import activity, selection
from taskferry.store.activity import StepInfo, Tally, WorkflowInfo

_INTERVALS = 60
_MOST_WORKFLOWS = 1000


class Interval(Struct, frozen=True, kw_only=True):
    """The jobs that finished in a slice of time.

    Unless `exact`, it had over 8,000 and its counts are scaled up from a sample.
    A wait is the seconds from being ready to starting, in a sample of the jobs that succeeded.
    """

    start: datetime
    succeeded: int
    failed: int
    exact: bool
    median_wait: float | None
    p95_wait: float | None


class Activity:
    """`runtime.activity`. It covers every backend that has a store."""

    def __init__(self, backends: Backends) -> None:
        self._backends = backends

    def series(self, window: Duration = "1h", queue: str | None = None) -> list[Interval]:
        """The latest `window` as 60 intervals, oldest first. The last is still going."""
        step = seconds(window, "window") / _INTERVALS
        if step < 1:
            raise InvalidOption(f"window={window!r} is too short. Give a minute or more.")
        queue = None if queue is None else queue_name(queue)
        stores = [where.store for where in self._backends.stores("measuring throughput")]
        # On round boundaries, so that an interval keeps its value from one look to the next.
        start = (stores[0].read(lambda db: db.now()) // step + 1 - _INTERVALS) * step
        found = [store.read(activity.tallies, start, step, _INTERVALS, queue) for store in stores]
        return [
            Interval(
                start=moment(start + at * step),
                succeeded=sum(tally.succeeded for tally in tallies),
                failed=sum(tally.failed for tally in tallies),
                exact=all(tally.exact for tally in tallies),
                median_wait=_wait(tallies, 0.5),
                p95_wait=_wait(tallies, 0.95),
            )
            for at, tallies in enumerate(zip(*found, strict=True))
        ]

    def oldest_ready(self) -> dict[str, float]:
        """By queue, the seconds for which its oldest ready job has waited for a worker."""
        ages: dict[str, float] = {}
        for where in self._backends.stores("finding the oldest ready job"):
            for queue, age in where.store.read(activity.oldest_ready).items():
                ages[queue] = max(age, ages.get(queue, age))
        return ages

    def workflows(self, limit: int = 25, after: str | None = None) -> list[WorkflowInfo]:
        """Workflows, newest first. For the next page, pass the id of the last one as `after`."""
        if type(limit) is not int or not 0 <= limit <= _MOST_WORKFLOWS:
            raise InvalidOption(f"limit={limit!r} must be a whole number up to {_MOST_WORKFLOWS}.")
        if after is not None and ids.batch_members(after) is None:
            raise InvalidOption(f"after={after!r:.80} is not the id of a workflow.")
        found = [
            workflow
            for where in self._backends.stores("listing workflows")
            for workflow in where.store.read(activity.workflows, limit, after)
        ]
        return sorted(found, key=lambda workflow: workflow.id, reverse=True)[:limit]

    def graph(self, id: str) -> tuple[WorkflowInfo, list[StepInfo]]:
        """A workflow, and its first 2,000 steps with their parents."""
        for where in self._backends.stores("drawing a workflow"):
            if ids.batch_members(id) and (workflow := where.store.read(activity.workflow, id)):
                return workflow, where.store.read(activity.steps, id)
        raise JobNotFound(f"There is no workflow {id!r:.80}.")

    def counts(self, group: str) -> tuple[str, Counter[State]]:
        """The id of a group or workflow, and its jobs by state. The database does the counting."""
        name = text.name(group, "A group's name")
        for where in self._backends.stores("counting a group"):
            id = where.store.read(selection.resolve_group, name)
            if id and (counts := where.store.read(selection.count, selection.Selection(group=id))):
                return id, counts
        raise JobNotFound(f"There is no job in a group or workflow {group!r}.")


def _wait(tallies: Sequence[Tally], quantile: float) -> float | None:
    # Each sampled wait stands for an equal share of its store's jobs.
    weighted = sorted((wait, t.succeeded / len(t.waits)) for t in tallies for wait in t.waits)
    if not weighted:
        return None
    reached = list(accumulate(weight for _, weight in weighted))
    return weighted[bisect_left(reached, reached[-1] * quantile)][0]

"""The operations API, under the CLI, the admin, the dashboard and the MCP server."""

import builtins
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import product
from typing import Any, TypedDict, TypeGuard, Unpack

from msgspec.structs import replace

from taskferry.client.backends import Backends
from taskferry.client.handle import Handle, not_found
from taskferry.client.stored import StoreDestination
from taskferry.model import ids, text
from taskferry.model.capability import Capability
from taskferry.model.durations import Duration, seconds
from taskferry.model.errors import InvalidOption, suggestion
from taskferry.model.job import Job
from taskferry.model.names import task_name
from taskferry.model.options import queue_name, whole_number
from taskferry.model.reports import FailureGroup, Stats
from taskferry.model.state import FINISHED, REQUEUEABLE, UNFINISHED, State
from taskferry.store import changes, diagnosis, queues, selection
from taskferry.store.dialect import Session
from taskferry.store.selection import Selection

JobRef = str | Handle[Any] | Job
Change = Callable[[Session, Collection[int], Collection[State]], int]

_STEP = 1000
# Failures are grouped from this many of the newest.
MOST_FAILURES = 20_000


class Filters(TypedDict, total=False):
    """Which jobs an operation is about.

    `error` is the type of the latest attempt's error. `older_than` counts from a job's finish.
    """

    state: State | str | Iterable[State | str] | None
    queue: str | None
    task: Callable[..., Any] | str | None
    group: str | None
    error: str | None
    older_than: Duration | None
    backend: str | None


class Jobs:
    """`runtime.jobs`. It covers every backend that has a store, unless `backend=` names one.

    With `dry_run`, `cancel`, `requeue` and `clear` only count the jobs that they would consider.
    """

    def __init__(self, backends: Backends) -> None:
        self._backends = backends

    def list(
        self, *, limit: int = 100, after: JobRef | None = None, **filters: Unpack[Filters]
    ) -> builtins.list[Job]:
        """Matching jobs, newest first. For the next page, pass the last one as `after`."""
        newest = self._newest(limit, after, filters)
        found = [job for where, numbers in newest for job in where.jobs(numbers)]
        return sorted(found, key=lambda job: job.id, reverse=True)[:limit]

    def ids(
        self, *, limit: int = 100, after: JobRef | None = None, **filters: Unpack[Filters]
    ) -> builtins.list[str]:
        """The ids of the jobs that `list` would return. It is far quicker for many."""
        found = [n for _, numbers in self._newest(limit, after, filters) for n in numbers]
        return [*map(ids.show, sorted(found, reverse=True)[:limit])]

    def _newest(
        self, limit: int, after: JobRef | None, filters: Filters
    ) -> builtins.list[tuple[StoreDestination, builtins.list[int]]]:
        whole_number(limit, "limit", 0)
        below = None if after is None else ids.parse(_id(after))
        if after is not None and below is None:
            raise InvalidOption(f"after={after!r:.80} is not the id of a stored job.")
        return [
            (where, where.store.read(selection.newest, wanted, limit, below))
            for where, wanted in self._select(filters, "listing jobs")
        ]

    def count(self, **filters: Unpack[Filters]) -> int:
        """How many jobs match."""
        return sum(
            where.store.read(selection.count, wanted).total()
            for where, wanted in self._select(filters, "counting jobs")
        )

    def stats(
        self,
        backend: str | None = None,
        *,
        state: Iterable[State | str] = State,
        at_most: int | None = None,
    ) -> Stats:
        """Job counts by queue and state. Fewer states are quicker, as is stopping `at_most`."""
        if at_most is not None:
            whole_number(at_most, "at_most", 1)
        counts: dict[str, Counter[State]] = defaultdict(Counter)
        paused: set[str] = set()
        for where in self._backends.stores("job statistics", backend):
            stats = where.store.read(selection.stats, _states(state, "state"), at_most)
            paused.update(stats.paused)
            for queue, states in stats.queues.items():
                counts[queue].update(states)
        return Stats(
            {queue: dict(counts[queue]) for queue in sorted(counts)}, tuple(sorted(paused))
        )

    def failures(self, **filters: Unpack[Filters]) -> builtins.list[FailureGroup]:
        """The newest 20,000 failed jobs of each store, grouped by task and type of error."""
        if (state := filters.get("state")) is not None and _states(state, "") != {State.FAILED}:
            raise InvalidOption("failures() is about failed jobs. Leave out state=, or use list().")
        groups: dict[tuple[str, str], FailureGroup] = {}
        for where, wanted in self._select({**filters, "state": State.FAILED}, "listing failures"):
            failed = where.store.read(selection.newest, wanted, MOST_FAILURES)
            for group in where.store.read(diagnosis.failures, failed):
                if other := groups.get(key := (group.task, group.type)):
                    latest = max(group, other, key=lambda each: each.latest_at)
                    group = replace(latest, count=group.count + other.count)
                groups[key] = group
        return sorted(groups.values(), key=lambda group: -group.count)

    def explain(self, job: JobRef) -> str:
        """Why the job is where it is, and what would move it: one reason per line."""
        where = self._backends.store_of(_id(job), "explaining a job")
        return where.store.read(diagnosis.explain, Handle(_id(job), where).info())

    def preview(self, job: JobRef, limit: int = 2000) -> tuple[str, str | None]:
        """The job's arguments and result as short text. It needs no key, and imports nothing."""
        where = self._backends.store_of(_id(job), "showing a job's arguments")
        _, payload, result = where.sealed(_id(job))
        show = partial(where.sealer.preview, limit=limit)
        return show(payload) if payload else "", None if result is None else show(result)

    def complete(self, prefix: str) -> str:
        """The id of the one stored job that starts with `prefix`. Other ids come back as is."""
        prefix = prefix.strip()
        if not 0 < len(prefix) <= 16 or self._is_engine_id(prefix):
            return prefix
        wanted = Selection(span=ids.with_prefix(prefix.lower()))
        found = {
            ids.show(number)
            for where in self._backends.stored
            for number in where.store.read(selection.newest, wanted, 3)
        }
        if len(found) > 1:
            examples = ", ".join(sorted(found)[:3])
            raise InvalidOption(
                f"Several jobs start with {prefix!r}, such as {examples}. Give more of the id."
            )
        return found.pop() if found else prefix

    def _is_engine_id(self, id: str) -> bool:
        """An engine may number its jobs, and its job 3 is not short for a stored job's id."""
        return any(
            each.states([id])[0]
            for each in self._backends.all.values()
            if self._backends.stored
            and not each.setup.store
            and Capability.STATE in each.capabilities
        )

    def cancel(
        self, *jobs: JobRef | Iterable[JobRef], dry_run: bool = False, **filters: Unpack[Filters]
    ) -> int:
        """Cancel the given or matching unfinished jobs, and return how many there were."""
        _require_choice("cancel", jobs, filters)
        return self._change(
            "cancel", changes.cancel, UNFINISHED, UNFINISHED, jobs, filters, dry_run
        )

    def requeue(
        self, *jobs: JobRef | Iterable[JobRef], dry_run: bool = False, **filters: Unpack[Filters]
    ) -> int:
        """Give failed, cancelled or expired jobs a fresh set of attempts, and return how many.

        Filters without `state` mean failed jobs. Steps that were skipped because of them resume.
        """
        _require_choice("requeue", jobs, filters)
        usual = REQUEUEABLE if jobs else frozenset({State.FAILED})
        return self._change("requeue", changes.requeue, REQUEUEABLE, usual, jobs, filters, dry_run)

    def clear(
        self, *jobs: JobRef | Iterable[JobRef], dry_run: bool = False, **filters: Unpack[Filters]
    ) -> int:
        """Delete finished jobs, and return how many.

        The steps of an unfinished workflow stay, as do results that a remaining step could need.
        """
        delete = partial(changes.delete, unfinished={})
        return self._change("clear", delete, FINISHED, FINISHED, jobs, filters, dry_run)

    def pause(self, queue: str, backend: str | None = None) -> bool:
        """Stop workers taking jobs from a queue. Return whether it was going."""
        stores = self._backends.stores("pausing a queue", backend)
        return any([where.store.write(queues.pause, queue_name(queue)) for where in stores])  # noqa: C419

    def resume(self, queue: str, backend: str | None = None) -> bool:
        """Undo `pause`. Return whether the queue was paused."""
        stores = self._backends.stores("resuming a queue", backend)
        return any([where.store.write(queues.resume, queue_name(queue)) for where in stores])  # noqa: C419

    def _change(
        self,
        verb: str,
        change: Change,
        possible: frozenset[State],
        usual: frozenset[State],
        jobs: Collection[JobRef | Iterable[JobRef]],
        filters: Mapping[str, Any],
        dry_run: bool,
    ) -> int:
        selected = self._select(filters, f"jobs.{verb}()")
        states = selected[0][1].states
        if states is not None and not states <= possible:
            raise InvalidOption(
                f"Cannot {verb} {min(states - possible)} jobs, "
                f"only {', '.join(sorted(possible))} ones."
            )
        states = usual if states is None else states
        _check_age(states, filters)
        # In small steps, so that workers get their turn. Newest first: children before parents.
        numbers = sorted(set(self._existing(jobs)), reverse=True)
        parts = [numbers[at : at + _STEP] for at in range(0, len(numbers), _STEP)]
        total = 0
        for (where, matching), part in product(selected, parts if jobs else [None]):
            wanted, below = replace(matching, states=states, ids=part), None
            if dry_run:
                total += where.store.read(selection.count, wanted).total()
                continue
            while found := where.store.read(selection.newest, wanted, _STEP, below):
                total += where.store.write(change, found, states)
                below = found[-1]
        return total

    def _existing(self, jobs: Iterable[JobRef | Iterable[JobRef]]) -> builtins.list[int]:
        given = [_id(one) for each in jobs for one in (each if _is_many(each) else [each])]
        missing = given
        for where in self._backends.stored:
            missing = [id for id, s in zip(missing, where.states(missing), strict=True) if not s]
        if missing:
            self._backends.store_of(missing[0], "this operation")
            raise not_found(missing[0])
        return [int(id, 16) for id in given]

    def _select(
        self, filters: Mapping[str, Any], feature: str
    ) -> builtins.list[tuple[StoreDestination, Selection]]:
        for name in filters.keys() - Filters.__annotations__.keys():
            raise InvalidOption(
                f"{name!r} is not a filter. {suggestion(name, Filters.__annotations__)}"
            )

        def read(name: str, check: Callable[[Any, str], Any]) -> Any:
            return None if filters.get(name) is None else check(filters[name], name)

        wanted = Selection(
            states=read("state", _states),
            queue=read("queue", queue_name),
            task=read("task", lambda task, _: task_name(task)),
            group=read("group", text.name),
            error=read("error", text.name),
        )
        _check_age(wanted.states, filters)
        age = read("older_than", seconds)
        return [
            (
                where,
                wanted if age is None else replace(wanted, finished_before=where.store.now() - age),
            )
            for where in self._backends.stores(feature, filters.get("backend"))
        ]


def _states(value: Any, _: str) -> frozenset[State]:
    return frozenset(map(State.parse, value if _is_many(value) else [value]))


def _check_age(states: frozenset[State] | None, filters: Mapping[str, Any]) -> None:
    if filters.get("older_than") is not None and states and states <= UNFINISHED:
        raise InvalidOption(
            "older_than counts from when a job finished, so it cannot choose unfinished jobs."
        )


def _is_many(value: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _id(job: object) -> str:
    return job.id if isinstance(job, Handle | Job) else str(job).strip()


def _require_choice(verb: str, jobs: Collection[object], filters: Mapping[str, Any]) -> None:
    if not jobs and all(value is None for name, value in filters.items() if name != "backend"):
        raise InvalidOption(f"Say which jobs to {verb}: give ids, or a filter such as the state.")

"""What the passing of time asks of the store. Any worker may do any of it, at any moment."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from msgspec import Struct

from taskferry.model.state import State
from taskferry.store import changes, graph, limits, locks, queues, schedule_firing
from taskferry.store.dialect import Session, Topic
from taskferry.store.schema import DUE, EXPIRABLE, earliest
from taskferry.store.store import Store
from taskferry.wire.sealer import Sealer

_STEP = 1000
# More than a worker settles in one transaction, or deleting would fall behind.
_PRUNE_STEP = 4000
_ANY_QUEUED = earliest("queue", "taskferry_jobs", queues.in_state("queued"))


class Chore(Struct, frozen=True):
    """`due` is a query for when there is next something to do. `do` does a small part of it."""

    due: str
    do: Callable[[Session], object]


def timed_chores(sealer: Sealer) -> tuple[Chore, ...]:
    return (
        Chore(schedule_firing.NEXT_DUE, partial(schedule_firing.fire_due, sealer=sealer)),
        Chore(earliest("expires_at", "taskferry_jobs", EXPIRABLE), _expire),
        Chore(earliest("run_at", "taskferry_jobs", DUE), _release),
        Chore(limits.NEXT_WAKE, limits.wake_due),
    )


def due_times(db: Session, chores: Sequence[Chore]) -> Sequence[float | None]:
    return glance(db, chores)[0]


def glance(db: Session, chores: Sequence[Chore]) -> tuple[Sequence[float | None], bool]:
    """All that an idle worker asks, in one statement: due times, and whether any job is queued."""
    questions = ", ".join(f"({query})" for query in (*(c.due for c in chores), _ANY_QUEUED))
    *times, queue = db.rows(f"SELECT {questions}")[0]
    return times, queue is not None


def do_due(
    store: Store, chores: Sequence[Chore], times: Sequence[float | None] = ()
) -> float | None:
    """Take a step in each chore that is due. Return the earliest due time seen before that."""
    times = times or store.read(due_times, chores)
    for chore, due in zip(chores, times, strict=True):
        if due is not None and due <= store.now():
            store.write(chore.do)
    return min((due for due in times if due is not None), default=None)


def _release(db: Session) -> None:
    due = db.rows(
        f"""SELECT id FROM taskferry_jobs WHERE state = 'scheduled' AND run_at <= ?
        ORDER BY run_at LIMIT {_STEP} {{skip_locked}}""",
        db.now(),
    )
    db.run("UPDATE taskferry_jobs SET state = 'queued' WHERE id {ids}", db.ids(id for (id,) in due))
    db.wake(Topic.WORK)


def _expire(db: Session) -> None:
    late = f"""SELECT {graph.TIES} FROM taskferry_jobs WHERE {EXPIRABLE} AND expires_at <= ?
        ORDER BY expires_at LIMIT {_STEP}"""
    now = db.now()
    locks.workflows_of(db, [job[0] for job in db.rows(late, now)])
    graph.finish(db, db.rows(f"{late} {{skip_locked}}", now), "expired")


def prune(store: Store, keep: Mapping[State, float]) -> Iterator[int]:
    """Delete what `keep` no longer covers, yielding after each small transaction."""
    if store.read(Session.value, "SELECT 1 FROM taskferry_limits WHERE crowded = 0 LIMIT 1"):
        store.write(limits.forget_idle)
    unfinished: dict[str, bool] = {}
    for state, age in keep.items():
        cutoff = store.now() - age
        for queue in store.read(queues.holding, state):
            # Jobs that must stay are stepped over, not met again and again.
            since, stayed = 0.0, 0
            while old := store.read(_old_jobs, state, queue, since, cutoff, stayed):
                deleted = store.write(changes.delete, [id for id, _ in old], [state], unfinished)
                yield deleted
                last = old[-1][1]
                stayed = len(old) - deleted + stayed if last == since else 0
                since = last


def _old_jobs(
    db: Session, state: str, queue: str, since: float, cutoff: float, skip: int
) -> list[tuple[int, float]]:
    rows = db.rows(
        f"""SELECT id, finished_at FROM taskferry_jobs WHERE {queues.in_state(state)} AND queue = ?
        AND finished_at >= ? AND finished_at <= ? ORDER BY finished_at LIMIT ? OFFSET ?""",
        queue,
        since,
        cutoff,
        _PRUNE_STEP,
        skip,
    )
    return [(id, finished_at) for id, finished_at in rows]

"""How the queues are doing. Each answer counts index entries, or reads a bounded number of rows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from taskferry.model import ids
from taskferry.model.durations import moment
from taskferry.model.state import State
from taskferry.store import queues, records
from taskferry.store.dialect import Row, Session
from taskferry.store.schema import DUE, JOBS_PER_SAMPLE, SAMPLED

_READY_AT = "coalesce(run_at, created_at)"
_QUEUED = "FROM taskferry_jobs WHERE state = 'queued' AND queue = ? AND parked = 0"

# They stand for 8,000 jobs, give or take 4%.
_ENOUGH_SAMPLES = 500
_WAIT_SAMPLE = 100
_SAMPLED_QUEUES = 8
_READY_ROWS = 10_000
_LOW_PRIORITIES = 5
_COUNTED_STEPS = 40_000
_DRAWN_STEPS = 2_000
_DRAWN_EDGES = 20_000


class Tally(Struct):
    """One slice of time in one store. `waits` is a sample of those of the jobs that succeeded."""

    succeeded: int
    failed: int
    exact: bool
    waits: list[float]


class WorkflowInfo(Struct, frozen=True, kw_only=True):
    """A submitted workflow. Unless `exact`, its `counts` are scaled up from evenly spaced steps."""

    id: str
    name: str
    created_at: datetime
    size: int
    counts: dict[State, int]
    exact: bool


class StepInfo(Struct, frozen=True):
    """A workflow's job, and the ids of its parents."""

    id: str
    task: str
    label: str | None
    state: State
    parents: tuple[str, ...]


def tallies(db: Session, start: float, step: float, count: int, queue: str | None) -> list[Tally]:
    """What finished in each of `count` slices of `step` seconds."""
    succeeded = _finished(db, State.SUCCEEDED, start, step, count, queue)
    failed = _finished(db, State.FAILED, start, step, count, queue)
    return [
        Tally(good.total(), bad.total(), all_good and all_bad, _waits(db, good, at, step))
        for at, (good, all_good), (bad, all_bad) in zip(
            (start + n * step for n in range(count)), succeeded, failed, strict=True
        )
    ]


def _finished(
    db: Session, state: State, start: float, step: float, count: int, only: str | None
) -> list[tuple[Counter[str], bool]]:
    """Each slice's jobs by queue, and whether all were counted. Busy slices are estimated."""
    found = queues.each_queue(state) if only is None else "WITH found (queue) AS (VALUES (?))"
    latest = f"""SELECT max(finished_at) FROM taskferry_jobs WHERE {queues.in_state(state)}
        AND queue = found.queue"""
    numbers = ", ".join(f"({at})" for at in range(count))

    def by_queue(
        slices: Collection[int], condition: str, *values: object
    ) -> dict[int, Counter[str]]:
        counts: dict[int, Counter[str]] = {at: Counter() for at in slices}
        rows = db.rows(
            f"""{found} SELECT slices.column1, found.queue, (
                SELECT count(*) FROM taskferry_jobs WHERE {condition} AND queue = found.queue
                AND finished_at >= ? + slices.column1 * ?
                AND finished_at < ? + (slices.column1 + 1) * ?
            ) FROM found CROSS JOIN (VALUES {numbers}) AS slices
            WHERE CAST(slices.column1 AS {{bigint}}) {{ids}} AND ({latest}) >= ?""",
            *([] if only is None else [only]),
            *values,
            *(start, step) * 2,
            db.ids(slices),
            start,
        )
        for at, queue, number in rows:
            if number:
                counts[at][queue] = number
        return counts

    # With the state as a parameter, no other index can serve.
    samples = by_queue(range(count), f"state = ? AND {SAMPLED}", state.value)
    quiet = [at for at, sample in samples.items() if sample.total() < _ENOUGH_SAMPLES]
    exact = by_queue(quiet, queues.in_state(state)) if quiet else {}
    return [
        (exact[at], True)
        if at in exact
        else (Counter({queue: round(n * JOBS_PER_SAMPLE) for queue, n in sample.items()}), False)
        for at, sample in samples.items()
    ]


def _waits(db: Session, succeeded: Counter[str], start: float, step: float) -> list[float]:
    """The latest waits of the busiest queues, each in proportion to its share of the jobs."""
    if not succeeded:
        return []
    busiest = succeeded.most_common(_SAMPLED_QUEUES)
    total = succeeded.total()
    latest = f"""SELECT * FROM (
        SELECT started_at - {_READY_AT} FROM taskferry_jobs WHERE {queues.in_state("succeeded")}
        AND queue = ? AND finished_at >= ? AND finished_at < ? ORDER BY finished_at DESC LIMIT ?
    ) AS latest"""
    values: list[object] = []
    for queue, number in busiest:
        values += queue, start, start + step, max(1, number * _WAIT_SAMPLE // total)
    rows = db.rows(" UNION ALL ".join([latest] * len(busiest)), *values)
    return [max(0.0, wait) for (wait,) in rows if wait is not None]


def oldest_ready(db: Session) -> dict[str, float]:
    """For how many seconds each queue's oldest ready job has been ready.

    No index orders jobs by that, so it looks where they gather: at the head of the queue, at the
    head of its lowest priorities, and among due jobs that no worker has been there to release.
    """
    now = db.now()
    due = f"""SELECT queue, run_at FROM taskferry_jobs WHERE {DUE} AND run_at <= ?
        ORDER BY run_at LIMIT {_READY_ROWS}"""
    rows = db.rows(f"SELECT queue, min(run_at) FROM ({due}) AS due GROUP BY queue", now)
    since: dict[str, float] = {row[0]: row[1] for row in rows}
    busy = queues.holding(db, "queued")
    for queue in busy:
        stamp = _ready_since(db, queue, max(_READY_ROWS // len(busy), 10 * _LOW_PRIORITIES))
        if stamp is not None:
            since[queue] = min(stamp, since.get(queue, stamp))
    return {queue: max(0.0, now - stamp) for queue, stamp in since.items()}


def _ready_since(db: Session, queue: str, depth: int) -> float | None:
    head = f"SELECT {_READY_AT} AS since {_QUEUED}"
    first = "ORDER BY priority DESC, id LIMIT ?"
    # With "priority = level", the planner could walk the primary key instead.
    stamp: float | None = db.value(
        f"""WITH RECURSIVE levels (level, place) AS (
            SELECT min(priority), 1 {_QUEUED} UNION ALL
            SELECT (SELECT min(priority) {_QUEUED} AND priority > level), place + 1
            FROM levels WHERE level IS NOT NULL AND place < {_LOW_PRIORITIES}
        ) SELECT min(since) FROM (
            SELECT since FROM ({head} {first}) AS front UNION ALL
            SELECT (
                SELECT min(since) FROM ({head} AND priority <= level {first}) AS low
            ) FROM levels
        ) AS candidates""",
        *(queue, queue, queue, depth, queue, depth // _LOW_PRIORITIES),
    )
    return stamp


def workflows(db: Session, limit: int, below: str | None) -> list[WorkflowInfo]:
    """The newest workflows, among those older than the one with the id `below`."""
    query = "SELECT id, name, created_at FROM taskferry_workflows"
    if below is None:
        return _counted(db, db.rows(f"{query} ORDER BY id DESC LIMIT ?", limit))
    return _counted(db, db.rows(f"{query} WHERE id < ? ORDER BY id DESC LIMIT ?", below, limit))


def workflow(db: Session, id: str) -> WorkflowInfo | None:
    rows = db.rows("SELECT id, name, created_at FROM taskferry_workflows WHERE id = ?", id)
    return next(iter(_counted(db, rows)), None)


def _members(workflow: str) -> range:
    return ids.batch_members(workflow) or range(0)


def _counted(db: Session, rows: Sequence[Row]) -> list[WorkflowInfo]:
    found: list[WorkflowInfo] = []
    allowance = _COUNTED_STEPS
    # Smallest first, so that what they leave of the allowance goes to the large ones.
    for id, name, created_at in sorted(rows, key=lambda row: len(_members(row[0]))):
        members = _members(id)
        share = max(1, allowance // (len(rows) - len(found)))
        sample = members[:: -len(members) // share]
        allowance -= len(sample)
        counts = db.rows(
            "SELECT state, count(*) FROM taskferry_jobs WHERE id {ids} GROUP BY state",
            db.ids(reversed(sample)),
        )
        found.append(
            WorkflowInfo(
                id=id,
                name=name,
                created_at=moment(created_at),
                size=len(members),
                counts={State(s): round(n * len(members) / len(sample)) for s, n in counts},
                exact=len(sample) == len(members),
            )
        )
    return found


def steps(db: Session, workflow: str) -> list[StepInfo]:
    """The first steps of a workflow. Parents come before their children."""
    members = _members(workflow)[:_DRAWN_STEPS]
    edges = records.parents(db, members, _DRAWN_EDGES)
    if len(edges) == _DRAWN_EDGES:
        # The last child may have more parents than were read.
        members = members[: members.index(edges[-1][0])]
    parents: Mapping[int, list[str]] = defaultdict(list)
    for child, parent in edges:
        parents[child].append(ids.show(parent))
    rows = db.rows(
        "SELECT id, task, label, state FROM taskferry_jobs WHERE id {ids} ORDER BY id",
        db.ids(members),
    )
    return [
        StepInfo(ids.show(id), task, label, State(state), tuple(parents[id]))
        for id, task, label, state in rows
    ]

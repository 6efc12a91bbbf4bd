"""Finding and counting jobs by their attributes."""

from collections import Counter, defaultdict
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from taskferry.model import ids
from taskferry.model.reports import Stats
from taskferry.model.state import State
from taskferry.store import queues
from taskferry.store.dialect import ANY_TASK, Session
from taskferry.store.schema import among

# Up to this many jobs in a state are best sorted from its index. More are soon met in id order.
_FEW = 20_000


class Selection(Struct, frozen=True, kw_only=True):
    """Which jobs are meant. Each field that is set narrows it."""

    states: frozenset[State] | None = None
    queue: str | None = None
    task: str | None = None
    group: str | None = None
    # The error type of the latest attempt.
    error: str | None = None
    finished_before: float | None = None
    ids: Collection[int] | None = None
    span: range | None = None


def resolve_group(db: Session, name: str) -> str | None:
    """The group of this id or name, or else the id of the latest workflow of this name."""
    if db.rows("SELECT 1 FROM taskferry_jobs WHERE group_name = ? LIMIT 1", name):
        return name
    if ids.batch_members(name) is not None:
        return name
    latest: str | None = db.value("SELECT max(id) FROM taskferry_workflows WHERE name = ?", name)
    return latest


def conditions(
    db: Session, selection: Selection, *, by_id: bool, below: int = ids.LARGEST
) -> tuple[str, list[object]]:
    """A WHERE clause and its parameters. It reaches the state's index, unless `by_id`.

    A caller that adds `id < below` says so, since SQLite seeks by only one of two upper bounds.
    """
    clauses: list[str] = []
    values: list[object] = []

    def add(clause: str, *parameters: object) -> None:
        clauses.append(clause)
        values.extend(parameters)

    span = selection.span
    if selection.group is not None:
        group = resolve_group(db, selection.group) or selection.group
        members = ids.batch_members(group)
        if not by_id:
            add(f"coalesce({'group_name' if members is None else 'batch'}, '') = ?", group)
        elif members is None:
            add("group_name = ?", group)
        else:
            add("batch = ? AND id >= ? AND id < ?", group, members.start, min(members.stop, below))
    if span is not None:
        add("id >= ? AND id <= ?", span.start, min(span.stop - 1, ids.LARGEST))
    if selection.ids is not None:
        add("id {ids}", db.ids(selection.ids))
    if selection.queue is not None:
        add("queue = ?", selection.queue)
    if selection.task is not None:
        add("task = ?", selection.task)
    if selection.states is not None:
        if len(selection.states) == 1 and not by_id:
            add(queues.in_state(min(selection.states)))
        else:
            add(among(selection.states))
    if selection.finished_before is not None:
        add("finished_at <= ?", selection.finished_before)
    if selection.error is not None:
        add(
            """(SELECT error_type FROM taskferry_attempts
            WHERE job_id = id AND number = attempt) = ?""",
            selection.error,
        )
    return " AND ".join(clauses) or "1 = 1", values


def newest(db: Session, selection: Selection, limit: int, below: int | None = None) -> list[int]:
    """The ids of the newest jobs that match, among those older than `below`."""
    bounds = ids.LARGEST if below is None else below, limit
    states = selection.states
    if states is None and (selection.queue or selection.error):
        states = frozenset(State) - ({State.SUCCEEDED} if selection.error else set())
    if states is None or selection.ids is not None or _is_small(db, selection.group):
        return _in_id_order(db, selection, *bounds)
    few = [state for state in states if _is_rare(db, state, selection.queue, limit)]
    found = [id for state in few for id in _by_state(db, selection, state, *bounds)]
    if many := states.difference(few):
        walk = _in_id_order if selection.error is None or selection.group else _by_error
        found += walk(db, replace(selection, states=many), *bounds)
    return sorted(set(found), reverse=True)[:limit]


def _in_id_order(db: Session, selection: Selection, below: int, limit: int) -> list[int]:
    task, order = selection.task, "id DESC"
    by_task = task and db.indexes_tasks and selection.group is None and selection.ids is None
    rest = replace(selection, task=None) if by_task else selection
    where, values = conditions(db, rest, by_id=True, below=below)
    if by_task:
        # As a range, since with "=" the planner could walk the primary key instead.
        where += f" AND task >= ? AND (task, id) < (?, ?) AND {ANY_TASK}"
        values += task, task, below
        order = "task DESC, id DESC"
    sql = f"SELECT id FROM taskferry_jobs WHERE {where} AND id < ? ORDER BY {order} LIMIT ?"
    return [id for (id,) in db.rows(sql, *values, below, limit)]


def _by_state(db: Session, selection: Selection, state: State, below: int, limit: int) -> list[int]:
    jobs, values = _from_index(db, selection, state, "id")
    sql = f"SELECT id FROM ({jobs}) AS jobs WHERE id < ? ORDER BY id DESC LIMIT ?"
    return [id for (id,) in db.rows(sql, *values, ids.LARGEST, below, limit)]


def _from_index(
    db: Session, selection: Selection, state: State, columns: str
) -> tuple[str, list[object]]:
    """A query that reads the state's index, and its parameters but for the last, a limit."""
    where, values = conditions(db, replace(selection, states=frozenset([state])), by_id=False)
    sql = f"""SELECT {columns} FROM taskferry_jobs WHERE {where}
        ORDER BY {queues.index_order(state)} LIMIT ?"""
    return sql, values


def _by_error(db: Session, selection: Selection, below: int, limit: int) -> list[int]:
    where, values = conditions(db, replace(selection, error=None), by_id=True)
    # As a range, since with "=" the planner could walk the primary key instead.
    sql = f"""SELECT job_id FROM taskferry_attempts
        WHERE error_type >= ? AND (error_type, job_id) < (?, ?)
        AND number = (SELECT attempt FROM taskferry_jobs WHERE id = job_id AND {where})
        ORDER BY error_type DESC, job_id DESC LIMIT ?"""
    error = selection.error
    return [id for (id,) in db.rows(sql, error, error, below, *values, limit)]


def _is_rare(db: Session, state: State, queue: str | None, wanted: int) -> bool:
    # The more that are wanted, the further a walk in id order must go to find them.
    most = _FEW + 5 * min(wanted, _FEW)
    jobs, values = _from_index(db, Selection(queue=queue), state, "1")
    return bool(db.value(f"SELECT count(*) FROM ({jobs}) AS jobs", *values, most) < most)


def _is_small(db: Session, group: str | None) -> bool:
    if group is None:
        return False
    if (members := ids.batch_members(resolve_group(db, group) or group)) is not None:
        return len(members) < _FEW
    sql = f"SELECT 1 FROM taskferry_jobs WHERE group_name = ? LIMIT 1 OFFSET {_FEW}"
    return not db.rows(sql, group)


def count(db: Session, selection: Selection) -> Counter[State]:
    """How many jobs match, in each state."""
    counts: Counter[State] = Counter()
    if db.counts and selection == Selection(states=selection.states, queue=selection.queue):
        wanted = tuple(State) if selection.states is None else selection.states
        for queue, numbers in stats(db, wanted).queues.items():
            if selection.queue in (None, queue):
                counts.update(numbers)
        return counts
    if selection.group is None and selection.ids is None:
        for state in State if selection.states is None else selection.states:
            where, values = conditions(
                db, replace(selection, states=frozenset([state])), by_id=False
            )
            counts[state] = db.value(f"SELECT count(*) FROM taskferry_jobs WHERE {where}", *values)
        return +counts
    where, values = conditions(db, selection, by_id=True)
    rows = db.rows(
        f"SELECT state, count(*) FROM taskferry_jobs WHERE {where} GROUP BY state", *values
    )
    return Counter({State(state): number for state, number in rows})


def _count_indexes(states: Collection[State], most: int | None) -> str:
    def entries(state: State) -> str:
        jobs = f"taskferry_jobs WHERE {queues.in_state(state)} AND queue = found.queue"
        return jobs if most is None else f"(SELECT 1 FROM {jobs} LIMIT {most}) AS some"

    parts = [
        f"""SELECT * FROM ({queues.each_queue(state)} SELECT queue, '{state}', (
            SELECT count(*) FROM {entries(state)}
        ) FROM found) AS {state}"""
        for state in states
        if state is not State.RUNNING
    ]
    parts.append(
        "SELECT queue, state, count(*) FROM taskferry_jobs WHERE state = 'running' GROUP BY 1, 2"
    )
    return " UNION ALL ".join(parts)


def stats(db: Session, states: Collection[State] = tuple(State), most: int | None = None) -> Stats:
    """Count these states in every queue, as of one moment."""
    counts: dict[str, dict[State, int]] = defaultdict(dict)
    for queue, state, number in db.rows(db.counts or _count_indexes(states, most)):
        if state in states:
            counts[queue][State(state)] = min(number, most or number)
    return Stats(dict(sorted(counts.items())), tuple(queues.paused(db)))

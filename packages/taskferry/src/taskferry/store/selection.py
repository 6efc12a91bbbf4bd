"""Finding and counting jobs by their attributes."""

from collections import Counter, defaultdict
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from taskferry.model import ids
from taskferry.model.reports import Stats
from taskferry.model.state import State
from taskferry.store import queues
from taskferry.store.dialect import Session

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


def conditions(db: Session, selection: Selection, *, by_id: bool) -> tuple[str, list[object]]:
    """A WHERE clause and its parameters. `by_id` keeps the planner off the state indexes."""
    clauses: list[str] = []
    values: list[object] = []

    def add(clause: str, *parameters: object) -> None:
        clauses.append(clause)
        values.extend(parameters)

    span = selection.span
    if selection.group is not None:
        group = resolve_group(db, selection.group) or selection.group
        if (members := ids.batch_members(group)) is None:
            add("group_name = ?", group)
        else:
            add("batch = ? AND id >= ? AND id < ?", group, members.start, members.stop)
    if span is not None:
        add("id >= ? AND id <= ?", span.start, min(span.stop - 1, ids.LARGEST))
    if selection.ids is not None:
        add("id {ids}", db.ids(selection.ids))
    if selection.states is not None:
        narrowed = by_id or selection.group is not None or selection.ids is not None
        if len(selection.states) == 1 and not narrowed:
            add(queues.in_state(min(selection.states)))
        else:
            names = ", ".join(f"'{state}'" for state in sorted(selection.states))
            add(f"state || '' IN ({names or 'NULL'})")
    if selection.queue is not None:
        add("queue = ?", selection.queue)
    if selection.task is not None:
        add("task = ?", selection.task)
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
    parts: list[tuple[frozenset[State] | None, bool]] = [(selection.states, True)]
    if selection.states is not None and selection.group is None and selection.ids is None:
        few = [state for state in selection.states if _is_rare(db, state, selection.queue)]
        many = selection.states.difference(few)
        parts = [(many, True)] if many else []
        parts += [(frozenset([state]), False) for state in few]
    found: list[int] = []
    for states, by_id in parts:
        where, values = conditions(db, replace(selection, states=states), by_id=by_id)
        # "+ 0" hides the id from the planner, so that it uses the state's index and sorts.
        key = "id" if by_id else "id + 0"
        rows = db.rows(
            f"""SELECT id FROM taskferry_jobs WHERE {where} AND {key} < ?
            ORDER BY {key} DESC LIMIT ?""",
            *values,
            ids.LARGEST if below is None else below,
            limit,
        )
        found += [id for (id,) in rows]
    return sorted(set(found), reverse=True)[:limit]


def _is_rare(db: Session, state: State, queue: str | None) -> bool:
    where, values = conditions(db, Selection(states=frozenset([state]), queue=queue), by_id=False)
    sample = f"SELECT 1 FROM taskferry_jobs WHERE {where} LIMIT {_FEW}"
    return bool(db.value(f"SELECT count(*) FROM ({sample}) AS sample", *values) < _FEW)


def count(db: Session, selection: Selection) -> Counter[State]:
    """How many jobs match, in each state."""
    counts: Counter[State] = Counter()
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


def stats(db: Session) -> Stats:
    """Count every queue and state from the indexes alone, as of one moment."""
    parts = [
        f"""SELECT * FROM ({queues.each_queue(state)} SELECT queue, '{state}', (
            SELECT count(*) FROM taskferry_jobs WHERE {queues.in_state(state)}
            AND queue = found.queue
        ) FROM found) AS {state}"""
        for state in State
        if state is not State.RUNNING
    ]
    parts.append(
        "SELECT queue, state, count(*) FROM taskferry_jobs WHERE state = 'running' GROUP BY 1, 2"
    )
    counts: dict[str, dict[State, int]] = defaultdict(dict)
    for queue, state, number in db.rows(" UNION ALL ".join(parts)):
        counts[queue][State(state)] = number
    return Stats(dict(sorted(counts.items())), tuple(queues.paused(db)))

"""Reading jobs by id."""

from collections import defaultdict
from collections.abc import Collection

import msgspec

from taskferry.model import ids
from taskferry.model.durations import moment
from taskferry.model.failure import Failure
from taskferry.model.job import Attempt, Job, Outcome, Progress
from taskferry.model.policy import readable_policy
from taskferry.model.state import State
from taskferry.store.dialect import Row, Session
from taskferry.store.schema import of_payload

_COLUMNS = """id, task, queue, state, priority, label, group_name, batch, schedule, policy, attempt,
    worker, progress, created_at, run_at, expires_at, started_at, finished_at"""


def jobs(db: Session, wanted: Collection[int]) -> dict[int, Job]:
    """The jobs that exist, with their attempts but without payloads or results."""
    rows = db.rows(f"SELECT {_COLUMNS} FROM taskferry_jobs WHERE id {{ids}}", db.ids(wanted))
    history = defaultdict(list)
    for id, number, outcome, worker, start, end, kind, message, trace in db.rows(
        """SELECT job_id, number, outcome, worker, started_at, finished_at, error_type,
        error_message, traceback FROM taskferry_attempts WHERE job_id {ids}
        ORDER BY job_id, number""",
        db.ids(wanted),
    ):
        error = None if kind is None else Failure(kind, message, trace)
        history[id].append(
            Attempt(number, Outcome(outcome), worker, moment(start), moment(end), error)
        )
    return {row[0]: _job(row, history[row[0]]) for row in rows}


def _job(row: Row, attempts: list[Attempt]) -> Job:
    id, task, queue, state, priority, label, group, batch, schedule, text, attempt = row[:11]
    worker, progress = row[11:13]
    created_at, run_at, expires_at, started_at, finished_at = (moment(stamp) for stamp in row[13:])
    if state in ("running", "succeeded") and not (attempts and attempts[-1].number >= attempt):
        attempts.append(Attempt(attempt, Outcome(state), worker, started_at, finished_at))
    policy = readable_policy(text)
    return Job(
        id=ids.show(id),
        task=task,
        queue=queue,
        state=State(state),
        priority=priority,
        label=label,
        group=group or batch,
        workflow=batch if batch and batch.startswith(ids.WORKFLOW) else None,
        schedule=schedule,
        max_attempts=policy.max_attempts,
        timeout=policy.timeout,
        hook=policy.hook,
        limit_key=policy.limit.key if policy.limit else None,
        created_at=created_at,
        run_at=run_at,
        expires_at=expires_at,
        started_at=started_at,
        finished_at=finished_at,
        progress=msgspec.json.decode(progress, type=Progress) if progress else None,
        attempts=tuple(attempts),
    )


def states(db: Session, wanted: Collection[int]) -> dict[int, State]:
    rows = db.rows("SELECT id, state FROM taskferry_jobs WHERE id {ids}", db.ids(wanted))
    return {id: State(state) for id, state in rows}


def outcomes(db: Session, wanted: Collection[int]) -> dict[int, tuple[str, bytes | None]]:
    """The state of each job that exists, and its sealed result if it has one."""
    rows = db.rows("SELECT id, state, result FROM taskferry_jobs WHERE id {ids}", db.ids(wanted))
    return {id: (state, result) for id, state, result in rows}


def payloads(db: Session, wanted: Collection[int]) -> dict[int, tuple[str, bytes]]:
    """The policy and sealed payload of each job that exists."""
    blob = of_payload("CAST(payload AS {blob})")
    rows = db.rows(
        f"SELECT id, policy, {blob} FROM taskferry_jobs WHERE id {{ids}}", db.ids(wanted)
    )
    return {id: (policy, payload or b"") for id, policy, payload in rows}


def parents(db: Session, children: Collection[int], limit: int) -> list[tuple[int, int]]:
    """Pairs of child and parent, in each child's `depends_on` order."""
    rows = db.rows(
        """SELECT child, parent FROM taskferry_edges WHERE child {ids} AND position >= 0
        ORDER BY child, position LIMIT ?""",
        db.ids(children),
        limit,
    )
    return [(child, parent) for child, parent in rows]

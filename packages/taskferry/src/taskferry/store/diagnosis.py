"""Why jobs are not running, and why they failed."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from taskferry.model import ids
from taskferry.model.claim import Claim
from taskferry.model.durations import moment, span
from taskferry.model.errors import InvalidOption, JobNotFound
from taskferry.model.job import Job
from taskferry.model.policy import readable_policy
from taskferry.model.reports import FailureGroup
from taskferry.model.state import State
from taskferry.model.text import counted
from taskferry.store import claims, queues, records, workers
from taskferry.store.dialect import Session

_MOST_COUNTED = 10_000
_MOST_NAMED = 3
_MOST_ANCESTORS = 1000
_BROKEN = "state IN ('failed', 'cancelled', 'expired', 'skipped')"


def explain(db: Session, job: Job) -> str:
    """A few plain sentences, one a line, on where the job stands and what would move it."""
    return "\n".join(_reasons(db, job, int(job.id, 16)))


def _reasons(db: Session, job: Job, number: int) -> Iterator[str]:
    match job.state:
        case State.SUCCEEDED:
            yield f"It succeeded at {_time(job.finished_at)}."
        case State.FAILED:
            yield f"It failed after {counted(len(job.attempts), 'attempt')}, with {_error(job)}"
            yield "Requeue it to run it again."
        case State.CANCELLED:
            yield "It was cancelled. Requeue it to run it after all."
        case State.EXPIRED:
            yield "It did not start before its expires= deadline. Requeue it to run it anyway."
        case State.SKIPPED:
            yield _skipped(db, number)
        case State.RUNNING:
            yield from _running(db, job, number)
        case State.WAITING:
            yield f"It is waiting for its parents: {_unfinished_parents(db, number)}."
        case State.SCHEDULED:
            yield from _scheduled(db, job)
        case State.QUEUED:
            yield _held_back(db, job, number) or _in_line(db, job, number)
    if not job.state.finished and job.state is not State.RUNNING:
        yield from _obstacles(db, job)


def _time(when: datetime | None) -> str:
    return f"{when:%Y-%m-%d %H:%M:%S} UTC"


def _error(job: Job) -> str:
    return " ".join(str(job.error).split())


def _parents(db: Session, child: int, condition: str, limit: int) -> list[tuple[int, str, str]]:
    """The id, state and description of each parent that meets the condition."""
    rows = db.rows(
        f"""SELECT id, task, state FROM taskferry_edges JOIN taskferry_jobs ON id = parent
        WHERE child = ? AND {condition} ORDER BY position LIMIT {limit}""",
        child,
    )
    return [(id, state, f"{ids.show(id)} ({task})") for id, task, state in rows]


def _unfinished_parents(db: Session, number: int) -> str:
    parents = _parents(db, number, "finished_at IS NULL", _MOST_NAMED + 1)
    named = [f"{name} is {state}" for _, state, name in parents[:_MOST_NAMED]]
    return ", ".join(named) + (", and more" if len(parents) > _MOST_NAMED else "")


def _skipped(db: Session, number: int) -> str:
    # Requeueing a skipped parent would not help, so look for the step where it began.
    for _ in range(_MOST_ANCESTORS):
        if not (parents := _parents(db, number, _BROKEN, 1)):
            return "It was skipped, because an earlier step, since deleted, did not succeed."
        ((number, state, name),) = parents
        if state != State.SKIPPED:
            break
    return f"It was skipped, because step {name} ended as {state}. Requeue that step to resume."


def _running(db: Session, job: Job, number: int) -> Iterator[str]:
    name = job.attempts[-1].worker
    yield f"It is running on worker {name}, since {_time(job.started_at)}."
    if not any(worker.id == name and worker.alive for worker in workers.describe(db)):
        yield "That worker's lease has run out. Any live worker will take the job back."
    if db.value("SELECT cancelling FROM taskferry_jobs WHERE id = ?", number):
        yield "It has been asked to stop."


def _scheduled(db: Session, job: Job) -> Iterator[str]:
    assert job.run_at is not None
    if (left := job.run_at.timestamp() - db.now()) > 0:
        why = "backing off before a retry" if job.error else "delayed"
        yield f"It is {why} until {_time(job.run_at)}, in {span(left)}."
    else:
        yield f"It has been due since {_time(job.run_at)}."
    if job.error:
        yield f"Its last attempt ended with {_error(job)}"


def _held_back(db: Session, job: Job, number: int) -> str | None:
    rows = db.rows("SELECT parked, policy FROM taskferry_jobs WHERE id = ?", number)
    if not rows or not (limit := readable_policy(rows[0][1]).limit):
        return None
    running = db.value(
        "SELECT count(*) FROM taskferry_jobs WHERE state = 'running' AND limit_key = ?", limit.key
    )
    # A job is parked only once a worker has looked at it.
    if not rows[0][0] and not (limit.concurrency and running >= limit.concurrency):
        return None
    caps = [f"{limit.concurrency} at once"] if limit.concurrency else []
    caps += [f"a rate of {limit.rate}"] if limit.rate else []
    wake_at = db.value("SELECT wake_at FROM taskferry_limits WHERE name = ?", limit.key)
    left = (wake_at or 0) - db.now()
    status = (
        f"will allow another in {span(left)}" if left > 0 else f"has {counted(running)} running"
    )
    return f"It is held back by the limit {limit.key!r} ({' and '.join(caps)}), which {status}."


def _in_line(db: Session, job: Job, number: int) -> str:
    ahead = db.value(
        f"""SELECT count(*) FROM (
            SELECT priority, id FROM taskferry_jobs WHERE state = 'queued' AND queue = ?
            AND parked = 0 ORDER BY priority DESC, id LIMIT {_MOST_COUNTED}
        ) AS front WHERE priority > ? OR priority = ? AND id < ?""",
        *(job.queue, job.priority, job.priority, number),
    )
    count = "at least " * (ahead == _MOST_COUNTED) + counted(ahead)
    return f"It is ready, with {count} ahead of it on queue {job.queue!r}."


def _obstacles(db: Session, job: Job) -> Iterator[str]:
    if job.expires_at and not job.attempts and job.expires_at.timestamp() <= db.now():
        yield f"Its deadline to start passed at {_time(job.expires_at)}, so it will expire."
    if job.queue in queues.paused(db):
        yield f"Queue {job.queue!r} is paused. Resume it to let its jobs run."
    serving = [worker for worker in workers.describe(db) if worker.serves(job.queue)]
    if not serving:
        yield f"No worker is serving queue {job.queue!r}. Start one."
    elif job.state is State.QUEUED and all(len(w.running) >= w.slots for w in serving):
        yield f"Every slot of the {counted(len(serving), 'worker')} on its queue is busy."


def rehearsal(db: Session, job: Job) -> Claim:
    """What a worker would be handed for the job's latest attempt. Nothing is claimed."""
    number = int(job.id, 16)
    for policy, attempt, payload, links, pending in db.rows(
        "SELECT policy, attempt, payload, links, pending FROM taskferry_jobs WHERE id = ?", number
    ):
        if pending:
            raise InvalidOption(f"Job {job.id} cannot run until all its parents have succeeded.")
        claim = Claim(number, job.task, policy, max(attempt, 1), payload, job.queue, links)
        claims.complete(db, [claim])
        return claim
    raise JobNotFound(f"Job {job.id} has been deleted.")


def failures(db: Session, failed: list[int]) -> list[FailureGroup]:
    """Group these failed jobs by task and type of error, the largest group first."""
    rows = db.rows(
        """SELECT task, error_type, id, job.finished_at FROM taskferry_jobs AS job
        JOIN taskferry_attempts ON job_id = id AND number = attempt
        WHERE id {ids} AND job.finished_at IS NOT NULL""",
        db.ids(failed),
    )
    counts = Counter((task, kind) for task, kind, _, _ in rows)
    latest = {(task, kind): (id, at) for task, kind, id, at in sorted(rows, key=lambda row: row[3])}
    jobs = records.jobs(db, [id for id, _ in latest.values()])
    return [
        FailureGroup(
            task=task,
            type=kind,
            message=error.message,
            count=count,
            latest_id=ids.show(id),
            latest_at=moment(at),
        )
        for (task, kind), count in counts.most_common()
        for id, at in [latest[task, kind]]
        if id in jobs and (error := jobs[id].error)
    ]

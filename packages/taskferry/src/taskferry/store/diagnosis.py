"""Why jobs are not running, and why they failed."""

from collections import Counter

from taskferry.model import ids
from taskferry.model.durations import moment
from taskferry.model.job import Job
from taskferry.model.policy import readable_policy
from taskferry.model.reports import FailureGroup
from taskferry.model.state import State
from taskferry.store import queues, records, workers
from taskferry.store.dialect import Session

_MOST_COUNTED = 10_000
_MOST_NAMED = 3


def explain(db: Session, job: Job) -> str:
    """A few plain sentences on where the job stands, and what would move it."""
    number = int(job.id, 16)
    if job.state is State.SUCCEEDED:
        return f"It succeeded at {job.finished_at:%Y-%m-%d %H:%M:%S} UTC."
    if job.state is State.FAILED:
        runs = f"{len(job.attempts)} attempt{'s' * (len(job.attempts) != 1)}"
        return f"It failed after {runs}, with {job.error}\nRequeue it to run it again."
    if job.state is State.CANCELLED:
        return "It was cancelled. Requeue it to run it after all."
    if job.state is State.EXPIRED:
        return "It did not start before its expires= deadline. Requeue it to run it anyway."
    if job.state is State.SKIPPED:
        broken = _parents(
            db, number, "state NOT IN ('succeeded', 'waiting', 'scheduled', 'queued', 'running')"
        )
        cause = broken or "a parent, since deleted, did not succeed"
        return f"It was skipped, because {cause}. Requeueing the step that failed resumes it."
    if job.state is State.RUNNING:
        return _running(db, job, number)
    if job.state is State.WAITING:
        reasons = [f"It is waiting for its parents: {_parents(db, number, 'finished_at IS NULL')}."]
    elif job.state is State.SCHEDULED:
        assert job.run_at is not None
        left = job.run_at.timestamp() - db.now()
        when = f"{job.run_at:%Y-%m-%d %H:%M:%S} UTC" + (f", in {left:,.0f} s" if left > 0 else "")
        why = "backing off before a retry" if job.error else "delayed"
        reasons = [f"It is {why} until {when}."]
        reasons += [f"Its last attempt ended with {job.error}"] if job.error else []
    else:
        reasons = [_queued(db, job, number)]
    if job.queue in queues.paused(db):
        reasons.append(f"Queue {job.queue!r} is paused. Resume it to let its jobs run.")
    serving = [worker for worker in workers.describe(db) if worker.serves(job.queue)]
    if not serving:
        reasons.append(f"No worker is serving queue {job.queue!r}. Start one.")
    elif job.state is State.QUEUED and all(len(w.running) >= w.slots for w in serving):
        reasons.append(f"Every slot of the {len(serving)} worker(s) on its queue is busy.")
    return "\n".join(reasons)


def _parents(db: Session, child: int, condition: str) -> str:
    rows = db.rows(
        f"""SELECT id, task, state FROM taskferry_edges JOIN taskferry_jobs ON id = parent
        WHERE child = ? AND {condition} ORDER BY position LIMIT {_MOST_NAMED + 1}""",
        child,
    )
    named = [f"{ids.show(id)} ({task}) is {state}" for id, task, state in rows[:_MOST_NAMED]]
    return ", ".join(named) + (", and more" if len(rows) > _MOST_NAMED else "")


def _running(db: Session, job: Job, number: int) -> str:
    name = job.attempts[-1].worker
    text = f"It is running on worker {name}, since {job.started_at:%Y-%m-%d %H:%M:%S} UTC."
    if not any(worker.id == name and worker.alive for worker in workers.describe(db)):
        text += "\nThat worker's lease has run out. Any live worker will take the job back."
    if db.value("SELECT cancelling FROM taskferry_jobs WHERE id = ?", number):
        text += "\nIt has been asked to stop."
    return text


def _queued(db: Session, job: Job, number: int) -> str:
    if db.value("SELECT parked FROM taskferry_jobs WHERE id = ?", number):
        running = db.value(
            "SELECT count(*) FROM taskferry_jobs WHERE state = 'running' AND limit_key = ?",
            job.limit_key,
        )
        limit = readable_policy(records.payloads(db, [number])[number][0]).limit
        return f"It is held back by {limit}, under which {running} job(s) are running."
    ahead = sum(
        db.value(
            f"""SELECT count(*) FROM (SELECT 1 FROM taskferry_jobs WHERE state = 'queued'
            AND queue = ? AND parked = 0 AND {condition} LIMIT {_MOST_COUNTED}) AS ahead""",
            job.queue,
            *values,
        )
        for condition, values in (
            ("priority > ?", [job.priority]),
            ("priority = ? AND id < ?", [job.priority, number]),
        )
    )
    count = f"at least {_MOST_COUNTED:,}" if ahead >= _MOST_COUNTED else f"{ahead:,}"
    return f"It is ready, with {count} job(s) ahead of it on queue {job.queue!r}."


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

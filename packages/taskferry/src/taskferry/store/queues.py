"""Queues. One exists for as long as a job names it."""

from taskferry.store.dialect import Session, Topic
from taskferry.store.schema import AT_REST, earliest


def in_state(state: str) -> str:
    """The condition for one of the known states, in the form that reaches its index."""
    return f"state = '{state}'" + ("" if state in ("queued", "running") else f" AND {AT_REST}")


def index_order(state: str) -> str:
    """An ORDER BY that only this state's index gives, which keeps a planner on it."""
    return {"queued": "queue, parked", "running": "worker"}.get(state, "queue, finished_at")


def each_queue(state: str) -> str:
    """A WITH clause that names `found(queue)`, by hopping through the index queue by queue."""
    first = earliest("queue", "taskferry_jobs", in_state(state))
    following = earliest("queue", "taskferry_jobs", f"{in_state(state)} AND queue > hops.queue")
    return f"""WITH RECURSIVE hops (queue) AS (
        SELECT ({first}) UNION ALL SELECT ({following}) FROM hops WHERE hops.queue IS NOT NULL
    ), found AS (SELECT queue FROM hops WHERE queue IS NOT NULL)"""


_OPEN = f"""{each_queue("queued")}
    SELECT queue FROM found WHERE queue NOT IN (SELECT queue FROM taskferry_paused)"""


def with_queued_jobs(db: Session, served: tuple[str, ...] | None) -> list[str]:
    """The queues among `served` that are not paused and have queued jobs, in order."""
    return [queue for (queue,) in db.rows(_OPEN) if served is None or queue in served]


def holding(db: Session, state: str) -> list[str]:
    """The queues with any job in a state other than running."""
    return [queue for (queue,) in db.rows(f"{each_queue(state)} SELECT queue FROM found")]


def paused(db: Session) -> list[str]:
    return [queue for (queue,) in db.rows("SELECT queue FROM taskferry_paused ORDER BY queue")]


def pause(db: Session, queue: str) -> bool:
    return db.run("INSERT INTO taskferry_paused VALUES (?) ON CONFLICT DO NOTHING", queue) > 0


def resume(db: Session, queue: str) -> bool:
    db.wake(Topic.WORK)
    return db.run("DELETE FROM taskferry_paused WHERE queue = ?", queue) > 0


def drained(db: Session, served: tuple[str, ...] | None) -> bool:
    """Whether nothing on these queues is running, due, or waiting for a retry."""
    # One statement, so that a job cannot slip between states from one question to the next.
    busy = db.rows(
        f"""SELECT queue FROM ({_OPEN}) AS ready
        UNION SELECT queue FROM taskferry_jobs WHERE state = 'running'
        UNION SELECT queue FROM (
            SELECT queue FROM taskferry_jobs WHERE state = 'scheduled' AND run_at <= ?
            ORDER BY run_at LIMIT 1000
        ) AS due
        UNION SELECT queue FROM ({each_queue("scheduled")} SELECT queue FROM found WHERE 1 = (
            SELECT 1 FROM taskferry_jobs WHERE {in_state("scheduled")}
            AND queue = found.queue AND finished_at IS NULL AND spent > 0 LIMIT 1
        )) AS retrying""",
        db.now(),
    )
    stopped = paused(db) if busy else []
    return not any(
        queue not in stopped and (served is None or queue in served) for (queue,) in busy
    )

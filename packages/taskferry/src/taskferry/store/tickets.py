"""The count of tickets that an engine holds for each queue, which keeps their number bounded."""

from collections.abc import Collection

from taskferry.store import queues
from taskferry.store.dialect import Session

# Enough to start this many idle engine threads at once. Each redemption makes room for another.
MOST_WAITING = 16
# Tickets that an idle worker has not received after this long are presumed lost.
PATIENCE = 3.0


def shortfall(db: Session, served: Collection[str] | None, idle: Collection[str]) -> dict[str, int]:
    """How many tickets each queue lacks. `idle` are queues known to have a thread free."""
    now = db.now()
    counted = {row[0]: row[1:] for row in db.rows("SELECT * FROM taskferry_tickets")}
    lacking = {}
    for queue in queues.with_queued_jobs(db, None if served is None else tuple(served)):
        ready = db.value(
            f"""SELECT count(*) FROM (SELECT 1 FROM taskferry_jobs
            WHERE state = 'queued' AND queue = ? AND parked = 0 LIMIT {MOST_WAITING}) AS few""",
            queue,
        )
        waiting, moved_at, patience = counted.get(queue, (0, now, PATIENCE))
        if ready > waiting:
            lacking[queue] = ready - waiting
        elif ready and now - moved_at >= (PATIENCE if queue in idle else patience):
            lacking[queue] = 0
    return lacking


def issue(db: Session, served: Collection[str] | None, idle: Collection[str]) -> dict[str, int]:
    """Count the missing tickets as sent, and return how many to send for each queue."""
    db.lock("tickets")
    lacking = shortfall(db, served, idle)
    for queue, count in lacking.items():
        # With none lacking, those counted have been silent too long. One more goes after them,
        # and the wait doubles, in case the workers are merely busy.
        change = "waiting = taskferry_tickets.waiting + excluded.waiting"
        if not count:
            change = "patience = taskferry_tickets.patience * 2"
        db.run(
            f"""INSERT INTO taskferry_tickets VALUES (?, ?, ?, ?)
            ON CONFLICT (queue) DO UPDATE SET moved_at = excluded.moved_at, {change}""",
            queue,
            count,
            db.now(),
            PATIENCE,
        )
    return {queue: count or 1 for queue, count in lacking.items()}


def redeem(db: Session, queue: str, count: int = 1) -> None:
    """Note that tickets are no longer with the engine: they arrived, or could not be sent."""
    db.run(
        """UPDATE taskferry_tickets SET moved_at = ?, patience = ?, waiting = CASE
        WHEN waiting > ? AND patience = ? THEN waiting - ? ELSE 0 END WHERE queue = ?""",
        db.now(),
        PATIENCE,
        count,
        PATIENCE,
        count,
        queue,
    )


def forget(db: Session) -> None:
    """Stop counting on tickets sent so far, which a new worker may never see."""
    db.lock("tickets")
    db.run("DELETE FROM taskferry_tickets")

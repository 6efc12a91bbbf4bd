"""The tickets that an engine holds for each queue, counted to keep their number bounded.

Tickets are numbered. Engines deliver roughly in order, so once one arrives, all before it have
been delivered or lost. Those `sent` and not yet `seen` are the ones still counted on.
"""

from collections.abc import Collection

from taskferry.store import queues
from taskferry.store.dialect import Session

# Enough to start this many idle engine threads at once. Each redemption makes room for another.
MOST_WAITING = 16
# When none arrives for this long, one more follows, in case the rest were lost.
PATIENCE = 3.0
# The workers may be merely busy, so with this many waiting, each extra ticket doubles the wait.
# A worker with a thread to spare has better reason to suspect a loss.
_MOST_IF_IDLE = 4 * MOST_WAITING


def shortfall(
    db: Session, served: Collection[str] | None, idle: Collection[str]
) -> dict[str, range]:
    """The numbers of the tickets that each queue lacks. `idle` queues have a thread free."""
    ready = queues.with_queued_jobs(db, None if served is None else tuple(served))
    if not ready:
        return {}
    now = db.now()
    rows = db.rows("SELECT queue, sent, seen, moved_at FROM taskferry_tickets")
    counted = {row[0]: row[1:] for row in rows}
    lacking = {}
    for queue in ready:
        sent, seen, moved_at = counted.get(queue, (0, 0, now))
        waiting = sent - seen
        count = _few_ready(db, queue) - waiting
        if count <= 0:
            excess = waiting - (_MOST_IF_IDLE if queue in idle else MOST_WAITING)
            count = int(now - moved_at >= PATIENCE * 2 ** max(excess, 0))
        if count:
            lacking[queue] = range(sent + 1, sent + 1 + count)
    return lacking


def _few_ready(db: Session, queue: str) -> int:
    ready: int = db.value(
        f"""SELECT count(*) FROM (SELECT 1 FROM taskferry_jobs
        WHERE state = 'queued' AND queue = ? AND parked = 0 LIMIT {MOST_WAITING}) AS few""",
        queue,
    )
    return ready


def issue(db: Session, served: Collection[str], idle: Collection[str]) -> dict[str, range]:
    """Count the missing tickets as sent, and return their numbers for each queue."""
    db.lock("tickets")
    lacking = shortfall(db, served, idle)
    for queue, numbers in lacking.items():
        db.run(
            """INSERT INTO taskferry_tickets (queue, sent, seen, moved_at) VALUES (?, ?, 0, ?)
            ON CONFLICT (queue) DO UPDATE SET sent = excluded.sent, moved_at = excluded.moved_at""",
            queue,
            numbers[-1],
            db.now(),
        )
    return lacking


def redeem(db: Session, queue: str, number: int) -> None:
    """Stop counting on the tickets up to this one, which arrived or could not be sent."""
    db.run(
        """UPDATE taskferry_tickets SET seen = ?, moved_at = ?
        WHERE queue = ? AND seen < ? AND sent >= ?""",
        number,
        db.now(),
        queue,
        number,
        number,
    )


def forget(db: Session, served: Collection[str] | None) -> None:
    """Stop counting on the tickets sent so far, which a new worker may never see."""
    db.lock("tickets")
    for queue, sent in db.rows("SELECT queue, sent FROM taskferry_tickets WHERE seen < sent"):
        if served is None or queue in served:
            redeem(db, queue, sent)

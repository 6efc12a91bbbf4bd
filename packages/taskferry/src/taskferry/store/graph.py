"""What follows when a job finishes: its children move, and its hook is queued."""

from collections import Counter
from collections.abc import Collection, Sequence

from taskferry.model import ids
from taskferry.model.claim import Link
from taskferry.model.policy import readable_policy
from taskferry.store import limits
from taskferry.store.dialect import Row, Session, Topic

# What `finish` and `follow_success` need to know of each job.
TIES = "id, links, policy, queue, limit_key"

_READY = "CASE WHEN run_at > ? THEN 'scheduled' ELSE 'queued' END"


def follow_success(db: Session, jobs: Sequence[Row]) -> None:
    """Count down the children of jobs that have just succeeded. The rows are `TIES`."""
    counts = _children(db, jobs)
    if counts:
        _adjust(db, "pending = pending - ?", counts)
        _release(db, counts)
    _queue_hooks(db, jobs)
    limits.vacate(db, (job[4] for job in jobs))


def finish(db: Session, jobs: Sequence[Row], state: str) -> None:
    """End locked jobs without success, and skip their descendants. The rows are `TIES`."""
    keys = [job[4] for job in jobs]
    while jobs:
        db.run(
            """UPDATE taskferry_jobs SET state = ?, finished_at = ?, parked = 0, cancelling = 0,
            dedup_key = NULL WHERE id {ids}""",
            state,
            db.now(),
            db.ids(job[0] for job in jobs),
        )
        _queue_hooks(db, jobs)
        counts = _children(db, jobs)
        if not counts:
            break
        _adjust(db, "broken = broken + ?", counts)
        children = db.rows(
            f"SELECT {TIES}, state FROM taskferry_jobs WHERE id {{ids}}", db.ids(counts)
        )
        jobs, state = [child for child in children if child[5] == "waiting"], "skipped"
    limits.vacate(db, keys)


def reopen(db: Session, jobs: Sequence[Row]) -> None:
    """Undo `finish` for locked jobs with no broken parent, and restore their descendants."""
    extra = ", expires_at = NULL, run_at = NULL"
    while jobs:
        own = [job[0] for job in jobs]
        db.run(
            f"""UPDATE taskferry_jobs SET state = 'waiting', finished_at = NULL, worker = NULL,
            spent = 0, losses = 0, progress = NULL {extra} WHERE id {{ids}}""",
            db.ids(own),
        )
        _release(db, own)
        counts = _children(db, jobs)
        if not counts:
            break
        _adjust(db, "broken = broken - ?", counts)
        children = db.rows(
            f"SELECT {TIES}, state, broken FROM taskferry_jobs WHERE id {{ids}}", db.ids(counts)
        )
        jobs, extra = [child for child in children if child[5] == "skipped" and not child[6]], ""


def _children(db: Session, jobs: Sequence[Row]) -> Counter[int]:
    """Lock the children of these jobs, and count how many of the jobs each one waits for."""
    parents = [job[0] for job in jobs if job[1] & Link.CHILDREN]
    if not parents:
        return Counter()
    edges = db.rows(
        "SELECT child, position FROM taskferry_edges WHERE parent {ids}", db.ids(parents)
    )
    counts = Counter(child for child, position in edges if position >= 0)
    # In id order, so that two workers settling different parents cannot deadlock.
    db.rows("SELECT id FROM taskferry_jobs WHERE id {ids} ORDER BY id {for_update}", db.ids(counts))
    return counts


def _adjust(db: Session, change: str, counts: Counter[int]) -> None:
    rows = [(count, child) for child, count in counts.items()]
    db.update(f"UPDATE taskferry_jobs SET {change} WHERE id = ?", (int, int), rows)


def _release(db: Session, jobs: Collection[int]) -> None:
    now = db.now()
    # The concatenation keeps query planners off the index of states, and on the primary key.
    if db.run(
        f"""UPDATE taskferry_jobs SET state = {_READY},
        run_at = CASE WHEN run_at > ? THEN run_at ELSE ? END
        WHERE id {{ids}} AND state || '' = 'waiting' AND pending = 0""",
        now,
        now,
        now,
        db.ids(jobs),
    ):
        db.wake(Topic.WORK)
        db.wake(Topic.NEWS)


def _queue_hooks(db: Session, jobs: Sequence[Row]) -> None:
    hooked = [(job, hook) for job in jobs if job[2] and (hook := readable_policy(job[2]).hook)]
    if not hooked:
        return
    own = ids.take(len(hooked))
    db.insert(
        "taskferry_jobs",
        {"state": "queued", "created_at": db.now(), "links": Link.HOOK, "payload": b""},
        {"id": own, "task": [hook for _, hook in hooked], "queue": [job[3] for job, _ in hooked]},
    )
    db.insert(
        "taskferry_edges", {"position": -1}, {"child": own, "parent": [job[0] for job, _ in hooked]}
    )
    db.wake(Topic.WORK)

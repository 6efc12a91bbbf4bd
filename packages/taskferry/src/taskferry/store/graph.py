"""What follows when a job finishes: its children move, and its hook is queued."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from taskferry.model import ids
from taskferry.model.claim import Link
from taskferry.model.policy import readable_policy
from taskferry.store import limits
from taskferry.store.dialect import Row, Session, Topic

# What `finish` and `follow_success` need to know of each job.
TIES = "id, links, policy, queue, limit_key"

_EDGES = "SELECT child, position FROM taskferry_edges WHERE parent {ids}"


def follow_success(db: Session, jobs: Sequence[Row]) -> None:
    """Count down the children of jobs that have just succeeded. The rows are `TIES`."""
    counts, children = _children(db, jobs, "id, state, pending, run_at")
    ready = {
        id: run_at
        for id, state, pending, run_at in children
        if state == "waiting" and pending == counts[id]
    }
    _adjust(db, "pending = pending - ?", {id: n for id, n in counts.items() if id not in ready})
    _release(db, ready)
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
        counts, children = _children(db, jobs, f"{TIES}, state")
        _adjust(db, "broken = broken + ?", counts)
        jobs, state = [child for child in children if child[5] == "waiting"], "skipped"
    limits.vacate(db, keys)


def reopen(db: Session, jobs: Sequence[Row]) -> None:
    """Undo `finish` for locked jobs with no broken parent, and restore their descendants."""
    if not jobs:
        return
    db.run(
        """UPDATE taskferry_jobs SET state = CASE WHEN pending = 0 THEN 'queued' ELSE 'waiting' END,
        run_at = ?, expires_at = NULL, finished_at = NULL, worker = NULL, spent = 0, losses = 0,
        progress = NULL WHERE id {ids}""",
        db.now(),
        db.ids(job[0] for job in jobs),
    )
    db.wake(Topic.WORK)
    while jobs:
        _withdraw_hooks(db, jobs)
        counts, children = _children(db, jobs, f"{TIES}, state, broken")
        _adjust(db, "broken = broken - ?", counts)
        if jobs := [row for row in children if row[5] == "skipped" and row[6] == counts[row[0]]]:
            db.run(
                "UPDATE taskferry_jobs SET state = 'waiting', finished_at = NULL WHERE id {ids}",
                db.ids(job[0] for job in jobs),
            )


def _children(db: Session, jobs: Sequence[Row], columns: str) -> tuple[Counter[int], Sequence[Row]]:
    """How many of these jobs each of their children waits for, and the children's locked rows."""
    parents = [job[0] for job in jobs if job[1] & Link.CHILDREN]
    if not parents:
        return Counter(), ()
    edges = db.rows(_EDGES, db.ids(parents))
    counts = Counter(child for child, position in edges if position >= 0)
    return counts, _lock(db, counts, columns)


def _lock(db: Session, jobs: Iterable[int], columns: str) -> Sequence[Row]:
    # In id order, so that two workers settling different parents cannot deadlock.
    query = f"SELECT {columns} FROM taskferry_jobs WHERE id {{ids}} ORDER BY id {{for_update}}"
    return db.rows(query, db.ids(jobs))


def _adjust(db: Session, change: str, counts: Mapping[int, int]) -> None:
    if rows := [(count, child) for child, count in counts.items()]:
        db.update(f"UPDATE taskferry_jobs SET {change} WHERE id = ?", (int, int), rows)


def _release(db: Session, run_at: Mapping[int, float | None]) -> None:
    """Let go of jobs whose last parent has succeeded."""
    if not run_at:
        return
    now = db.now()
    early = {id for id, at in run_at.items() if at is not None and at > now}
    if early:
        db.run(
            "UPDATE taskferry_jobs SET state = 'scheduled', pending = 0 WHERE id {ids}",
            db.ids(early),
        )
        db.wake(Topic.NEWS)
    if due := [id for id in run_at if id not in early]:
        db.run(
            "UPDATE taskferry_jobs SET state = 'queued', pending = 0, run_at = ? WHERE id {ids}",
            now,
            db.ids(due),
        )
        db.wake(Topic.WORK)


def _hooked(jobs: Sequence[Row]) -> list[tuple[Row, str]]:
    return [(job, hook) for job in jobs if job[2] and (hook := readable_policy(job[2]).hook)]


def _withdraw_hooks(db: Session, jobs: Sequence[Row]) -> None:
    """A hook reads its job when it starts, so one that starts now would not find it finished."""
    if not (hooked := _hooked(jobs)):
        return
    edges = db.rows(_EDGES, db.ids(job[0] for job, _ in hooked))
    hooks = _lock(db, (child for child, position in edges if position < 0), f"{TIES}, state")
    finish(db, [hook for hook in hooks if hook[5] in ("queued", "scheduled")], "cancelled")


def _queue_hooks(db: Session, jobs: Sequence[Row]) -> None:
    if not (hooked := _hooked(jobs)):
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

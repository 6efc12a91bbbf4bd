"""What operators do to jobs: cancel, requeue and delete.

Each function takes a modest number of ids, and checks again under lock that they still qualify.
"""

from collections.abc import Collection, Sequence
from operator import itemgetter

from taskferry.model import ids
from taskferry.model.claim import Link
from taskferry.model.state import FINISHED, State
from taskferry.store import graph, locks
from taskferry.store.dialect import Row, Session, Topic


def _lock(db: Session, jobs: Collection[int], states: Collection[State]) -> list[Row]:
    """Rows of `TIES`, then state, broken and batch."""
    locks.workflows_of(db, jobs)
    rows = db.rows(
        f"""SELECT {graph.TIES}, state, broken, batch FROM taskferry_jobs WHERE id {{ids}}
        ORDER BY id {{for_update}}""",
        db.ids(jobs),
    )
    return [row for row in rows if row[5] in states]


def cancel(db: Session, jobs: Collection[int], states: Collection[State]) -> int:
    """Cancel waiting jobs and ask running ones to stop. Return how many of either there were."""
    rows = _lock(db, jobs, states)
    if running := [row[0] for row in rows if row[5] == "running"]:
        db.run("UPDATE taskferry_jobs SET cancelling = 1 WHERE id {ids}", db.ids(running))
        db.wake(Topic.NEWS)
    graph.finish(db, [row for row in rows if row[5] != "running"], "cancelled")
    return len(rows)


def requeue(db: Session, jobs: Collection[int], states: Collection[State]) -> int:
    """Give jobs a fresh set of attempts, unless a parent of theirs has not succeeded and cannot."""
    rows = _lock(db, jobs, states)
    free = [row for row in rows if not row[6]]
    # These wait for a parent to be requeued, perhaps by the next line.
    db.run(
        "UPDATE taskferry_jobs SET state = 'skipped', expires_at = NULL WHERE id {ids}",
        db.ids(row[0] for row in rows if row[6]),
    )
    graph.reopen(db, free)
    return len(rows)


def delete(
    db: Session,
    jobs: Collection[int],
    states: Collection[State] = FINISHED,
    unfinished: dict[str, bool] | None = None,
) -> int:
    """Delete finished jobs that nothing still needs, and return how many.

    `unfinished` remembers between calls which workflows are still going.
    """
    rows = _lock(db, jobs, states)
    known = {} if unfinished is None else unfinished
    workflows = {row[7] for row in rows if row[7] and row[7].startswith(ids.WORKFLOW)}
    for workflow in workflows.difference(known):
        known[workflow] = _has_member(db, workflow, "finished_at IS NULL")
    rows = [row for row in rows if not known.get(row[7])]
    doomed = {row[0] for row in rows} - _still_needed(db, rows)
    keys = {"jobs": "id", "payloads": "job_id", "attempts": "job_id", "edges": "child"}
    for table, column in keys.items():
        db.run(f"DELETE FROM taskferry_{table} WHERE {column} {{ids}}", db.ids(doomed))
    for workflow in workflows:
        if not _has_member(db, workflow, "1 = 1"):
            db.run("DELETE FROM taskferry_workflows WHERE id = ?", workflow)
    return len(doomed)


def _has_member(db: Session, workflow: str, condition: str) -> bool:
    members = ids.batch_members(workflow) or range(0)
    # From the end, where the steps that finish last are.
    query = f"""SELECT 1 FROM taskferry_jobs WHERE id >= ? AND id < ? AND batch = ? AND {condition}
        ORDER BY id DESC LIMIT 1"""
    return bool(db.rows(query, members.start, members.stop, workflow))


def _still_needed(db: Session, rows: Sequence[Row]) -> set[int]:
    """Jobs whose outcome a child or a hook would need, if it ran or were requeued."""
    parents = {row[0]: row[5] for row in rows if row[1] & Link.CHILDREN or row[2]}
    if not parents:
        return set()
    going = {row[0] for row in rows}
    edges = db.rows(
        """SELECT parent, child, position, (SELECT state FROM taskferry_jobs WHERE id = child)
        FROM taskferry_edges WHERE parent {ids}""",
        db.ids(parents),
    )
    needed: set[int] = set()
    # Children before their parents.
    for parent, child, position, state in sorted(edges, key=itemgetter(1), reverse=True):
        stays = child not in going or child in needed
        if stays and state != "succeeded" and (position < 0 or parents[parent] == "succeeded"):
            needed.add(parent)
    return needed

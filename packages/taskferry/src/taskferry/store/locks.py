"""The order of locks, which keeps writers from deadlocking where the database has several.

A transaction takes its worker's row, then workflows, then jobs, each in id order, and the limits'
lock last. With its workflow locked, a step's descendants may be locked in any order. Claims and
chores skip locked jobs. A claim that expires a step breaks the order, and `Store` tries again if
that deadlocks.
"""

from collections.abc import Collection

from taskferry.store.dialect import Session


def workflows_of(db: Session, jobs: Collection[int]) -> None:
    if jobs:
        db.rows(
            """SELECT (SELECT 1 FROM taskferry_workflows WHERE id = batch {for_update})
            FROM (SELECT DISTINCT batch FROM taskferry_jobs WHERE id {ids} ORDER BY batch) AS b""",
            db.ids(jobs),
        )


def ahead(db: Session, jobs: Collection[int]) -> None:
    """Lock at once the jobs that several statements are about to change."""
    if len(jobs) > 1:
        db.rows(
            "SELECT 1 FROM taskferry_jobs WHERE id {ids} ORDER BY id {for_update}", db.ids(jobs)
        )

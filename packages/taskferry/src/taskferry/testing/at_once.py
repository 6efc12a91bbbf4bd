"""Running chosen jobs here and now, in a store that real workers may share."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial

from taskferry.client.runtime import Runtime
from taskferry.model import ids
from taskferry.model.claim import Claim
from taskferry.model.state import State
from taskferry.store.dialect import Session
from taskferry.store.workers import Badge
from taskferry.testing.bench import claim_one
from taskferry.testing.takeover import bench_for


def run_jobs(runtime: Runtime, jobs: Iterable[str]) -> None:
    """Run these stored jobs and their hooks on this thread, without waiting for delays or backoff.

    No other job is touched. Afterwards, the exception of the first one that failed is raised.
    """
    if not (own := list(jobs)):
        return
    where = runtime.backends.store_of(own[0], "running a job at once")
    with closing(bench_for(where, where.store)) as bench:
        pick = partial(_pick, [ids.parse(id) or 0 for id in own])
        errors = dict(bench.work(pick, Exception))
    for id, state in zip(own, where.states(own), strict=True):
        if state is State.FAILED and (error := errors.get(id)) is not None:
            raise error


def _pick(own: list[int], db: Session, badge: Badge) -> Claim | None:
    hooks = db.rows(
        "SELECT child FROM taskferry_edges WHERE parent {ids} AND position < 0", db.ids(own)
    )
    ready = db.rows(
        """SELECT id, queue FROM taskferry_jobs WHERE id {ids}
        AND state IN ('queued', 'scheduled') ORDER BY id {skip_locked}""",
        db.ids([*own, *(id for (id,) in hooks)]),
    )
    # Claims go by queue, so each job is lent one of its own. No other transaction ever sees that.
    for id, queue in ready:
        db.run("UPDATE taskferry_jobs SET state = 'queued', queue = ? WHERE id = ?", badge.id, id)
        taken = claim_one(db, badge, badge.id)
        db.run("UPDATE taskferry_jobs SET queue = ? WHERE id = ?", queue, id)
        if taken:
            taken.queue = queue
            return taken
    return None

"""Recording how attempts ended.

Every write names the claim's token, the worker and the attempt, so a superseded claim changes
nothing.
"""

from collections.abc import Iterable, Sequence
from operator import itemgetter

from msgspec.structs import replace

from taskferry.model import ids
from taskferry.model.claim import Amendment, Claim, Incident, Link, Report, Setback
from taskferry.model.failure import Failure
from taskferry.model.job import Outcome
from taskferry.model.policy import MAX_LOSSES, readable_policy
from taskferry.store import graph, limits, locks
from taskferry.store.dialect import Row, Session, Topic

# A job has a worker and no end only while it runs. Leaving the state out of the condition keeps
# query planners on the primary key.
_HELD = "worker = ? AND finished_at IS NULL"

_SUCCEED = f"""UPDATE taskferry_jobs SET state = 'succeeded', cancelling = 0, started_at = ?,
    finished_at = ?, result = ? WHERE id = ? AND attempt = ? AND {_HELD}"""

_CANCELLING, _SPENT, _LOSSES, _ATTEMPT = range(5, 9)


def settle(db: Session, worker: str, report: Report, default_attempts: int) -> list[Incident]:
    """Apply a worker's report, and return the setbacks that it recorded."""
    tied = [
        claim
        for claim, _, _, _ in report.successes
        if claim.links & Link.CHILDREN or (claim.policy and _has_followers(claim.policy))
    ]
    if tied or replace(report, successes=[]):
        claims = report.claims() + [overrun.claim for overrun in report.overruns]
        _lock(db, claims, report.progress)
    if report.progress:
        db.update(
            f"UPDATE taskferry_jobs SET progress = ? WHERE id = ? AND {_HELD}",
            (str, int),
            [(text, id) for id, text in report.progress.items()],
            worker,
        )
    if report.successes:
        _succeed(db, worker, report.successes, tied)
    setbacks = _note_overruns(db, worker, report.overruns, default_attempts) + report.setbacks
    for claim, amendment in report.amended:
        _amend(db, worker, claim, amendment)
    _put_back(db, worker, report.unstarted + [claim for claim, _ in report.amended])
    return _set_back(db, worker, setbacks, default_attempts)


def _lock(db: Session, claims: Sequence[Claim], others: Iterable[int] = ()) -> None:
    locks.workflows_of(db, [claim.id for claim in claims if claim.links & Link.CHILDREN])
    locks.ahead(db, {claim.id for claim in claims}.union(others))


def _held(db: Session, worker: str, claims: Sequence[Claim]) -> dict[int, Row]:
    """Lock the jobs whose claims still stand. Each row is `TIES`, then the columns named above."""
    if not claims:
        return {}
    tokens = {(claim.id, claim.attempt) for claim in claims}
    rows = db.rows(
        f"""SELECT {graph.TIES}, cancelling, spent, losses, attempt FROM taskferry_jobs
        WHERE id {{ids}} AND {_HELD} ORDER BY id {{for_update}}""",
        db.ids(id for id, _ in tokens),
        worker,
    )
    return {row[0]: row for row in rows if (row[0], row[_ATTEMPT]) in tokens}


def _standing(setbacks: Sequence[Setback], held: dict[int, Row]) -> list[Setback]:
    """The last word on each claim that is held."""
    tokens = {(id, row[_ATTEMPT]) for id, row in held.items()}
    last = {(each.claim.id, each.claim.attempt): each for each in setbacks}
    return [each for token, each in last.items() if token in tokens]


def _succeed(
    db: Session,
    worker: str,
    done: Sequence[tuple[Claim, float, float, bytes]],
    tied: Sequence[Claim],
) -> None:
    followed = _held(db, worker, tied)
    rows = [(start, end, result, claim.id, claim.attempt) for claim, start, end, result in done]
    # Where nothing was locked ahead, this is the order of the locks.
    rows.sort(key=itemgetter(3))
    db.update(_SUCCEED, (float, float, bytes, int, int), rows, worker)
    graph.follow_success(db, list(followed.values()))


def _has_followers(policy: str) -> bool:
    rules = readable_policy(policy)
    return bool(rules.hook or rules.limit)


def _note_overruns(
    db: Session, worker: str, overruns: Sequence[Setback], default_attempts: int
) -> list[Setback]:
    """Record timeouts of work that is still going, and return those with no retry to hold back."""
    held = _held(db, worker, [overrun.claim for overrun in overruns])
    standing = _standing(overruns, held)
    _record(db, worker, standing)
    return [
        each
        for each in standing
        if _retry_in(each, held[each.claim.id][_SPENT] + 1, 0, default_attempts) is None
    ]


def _amend(db: Session, worker: str, claim: Claim, amendment: Amendment) -> None:
    limit = readable_policy(amendment.policy).limit
    db.run(
        f"""UPDATE taskferry_jobs SET policy = ?, payload = ?, limit_key = ?
        WHERE id = ? AND attempt = ? AND {_HELD}""",
        amendment.policy,
        amendment.payload,
        limit.key if limit else None,
        claim.id,
        claim.attempt,
        worker,
    )


def _put_back(db: Session, worker: str, claims: Sequence[Claim]) -> None:
    """Return jobs that never started, as if they had not been claimed."""
    held = _held(db, worker, claims)
    if not held:
        return
    db.run(
        """UPDATE taskferry_jobs SET state = 'queued', attempt = attempt - 1, worker = NULL,
        started_at = NULL WHERE id {ids}""",
        db.ids(held),
    )
    graph.finish(db, [row for row in held.values() if row[_CANCELLING]], "cancelled")
    limits.vacate(db, (row[4] for row in held.values()))
    db.wake(Topic.WORK)


def _set_back(
    db: Session, worker: str, setbacks: Sequence[Setback], default_attempts: int
) -> list[Incident]:
    held = _held(db, worker, [setback.claim for setback in setbacks])
    if not held:
        return []
    setbacks = _standing(setbacks, held)
    now = db.now()
    incidents, vacated = [], []
    changes: list[Row] = []
    ended: dict[str, list[Row]] = {"failed": [], "cancelled": []}
    for setback in setbacks:
        claim, row = setback.claim, held[setback.claim.id]
        spent = row[_SPENT] + (setback.outcome in (Outcome.FAILED, Outcome.TIMED_OUT))
        losses = row[_LOSSES] + (setback.outcome is Outcome.LOST)
        cancelled = row[_CANCELLING] or setback.outcome is Outcome.CANCELLED
        wait = None if cancelled else _retry_in(setback, spent, losses, default_attempts)
        if wait is None:
            ended["cancelled" if cancelled else "failed"].append(row)
            changes.append(("running", None, worker, spent, losses, claim.id))
        else:
            state = "scheduled" if wait else "queued"
            changes.append((state, now + wait, None, spent, losses, claim.id))
            vacated.append(row[4])
            db.wake(Topic.NEWS if wait else Topic.WORK)
        about = ids.show(claim.id), claim.task, claim.queue, claim.attempt
        incidents.append(Incident(*about, setback.outcome, setback.failure, wait))
    db.update(
        """UPDATE taskferry_jobs SET state = ?, run_at = coalesce(?, run_at), worker = ?,
        spent = ?, losses = ? WHERE id = ?""",
        (str, float, str, int, int, int),
        changes,
    )
    _record(db, worker, setbacks)
    for state, rows in ended.items():
        graph.finish(db, rows, state)
    limits.vacate(db, vacated)
    return incidents


def _retry_in(setback: Setback, spent: int, losses: int, default_attempts: int) -> float | None:
    policy = readable_policy(setback.claim.policy)
    if setback.outcome in (Outcome.LOST, Outcome.INTERRUPTED):
        return None if policy.runs_once(default_attempts) or losses >= MAX_LOSSES else 0.0
    assert setback.failure is not None
    return policy.retry_in(setback.failure, spent, default_attempts)


def _record(db: Session, worker: str, setbacks: Sequence[Setback]) -> None:
    if not setbacks:
        return
    # An overrun is recorded at its deadline, and again when it is settled.
    tokens = {(each.claim.id, each.claim.attempt) for each in setbacks}
    for job, number in db.rows(
        "SELECT job_id, number FROM taskferry_attempts WHERE job_id {ids}",
        db.ids(job for job, _ in tokens),
    ):
        if (job, number) in tokens:
            db.run("DELETE FROM taskferry_attempts WHERE job_id = ? AND number = ?", job, number)
    errors = [each.failure for each in setbacks]
    db.insert(
        "taskferry_attempts",
        {"worker": worker},
        {
            "job_id": [each.claim.id for each in setbacks],
            "number": [each.claim.attempt for each in setbacks],
            "outcome": [each.outcome.value for each in setbacks],
            "started_at": [each.started_at for each in setbacks],
            "finished_at": [each.finished_at for each in setbacks],
            "error_type": [error.type if error else None for error in errors],
            "error_message": [error.message if error else None for error in errors],
            "traceback": [error.traceback if error else None for error in errors],
        },
    )


def _running_under(db: Session, worker: str) -> Iterable[tuple[Claim, float]]:
    rows = db.rows(
        """SELECT id, task, policy, attempt, queue, links, started_at FROM taskferry_jobs
        WHERE state = 'running' AND worker = ?""",
        worker,
    )
    return [
        (Claim(id, task, policy, attempt, b"", queue, links), started)
        for id, task, policy, attempt, queue, links, started in rows
    ]


def lose(db: Session, worker: str, default_attempts: int, how: str) -> list[Incident]:
    """Take back every job of a worker that is gone."""
    setbacks = [
        Setback(claim, Outcome.LOST, started, db.now(), Failure.lost(how))
        for claim, started in _running_under(db, worker)
    ]
    _lock(db, [setback.claim for setback in setbacks])
    return _set_back(db, worker, setbacks, default_attempts)


def reconcile(db: Session, worker: str, known: Iterable[tuple[int, int]]) -> None:
    """Put back the claims of a commit whose answer never reached the worker.

    `known` are the pairs of id and attempt that the worker does hold.
    """
    # That commit may still be on its way. It holds the worker's row until it lands.
    db.rows("SELECT 1 FROM taskferry_workers WHERE id = ? {for_update}", worker)
    tokens = set(known)
    running = [claim for claim, _ in _running_under(db, worker)]
    _lock(db, running)
    _put_back(db, worker, [claim for claim in running if (claim.id, claim.attempt) not in tokens])

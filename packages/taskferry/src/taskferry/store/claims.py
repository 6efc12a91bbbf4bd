"""Handing jobs to a worker."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from taskferry.model.claim import Claim, Link, Subject
from taskferry.model.policy import DEFAULT_ATTEMPTS, readable_policy
from taskferry.store import graph, limits, queues, records
from taskferry.store.dialect import Row, Session
from taskferry.store.schema import of_payload

# The work in a batch, in seconds. A job expected to take this long is a batch by itself.
BATCH = 0.008

# Larger payloads are read only once their jobs are certain to be taken.
_INLINE_PAYLOAD = 4096
_BYTES_PER_SECOND = 200e6
_MOST_PARKED = 5000
# Each queue costs two statements, so a full batch comes from this many, and the next from others.
_QUEUES_AT_ONCE = 8

_CANDIDATES = f"""SELECT id, task, policy, attempt + 1,
    CASE WHEN length(payload) <= {_INLINE_PAYLOAD} THEN CAST(payload AS {{blob}}) END,
    CASE WHEN links > {Link.CHILDREN} OR losses > 0 OR expires_at IS NOT NULL
        OR payload IS NULL OR length(payload) > {_INLINE_PAYLOAD} THEN -1 ELSE links END
    FROM taskferry_jobs WHERE state = 'queued' AND queue = ? AND parked = 0
    ORDER BY priority DESC, id LIMIT ? {{skip_locked}}"""
_BUT_SUSPECTS = _CANDIDATES.replace("parked = 0", "parked = 0 AND losses = 0")


class Appetite(Struct, frozen=True, kw_only=True):
    """How much a worker can take without hoarding.

    Jobs known to be quick are taken up to `seconds` of work. Any other needs one of the `slots`
    that are free now, or one that is free `soon`. The latter will not do for suspects, nor for jobs
    that may start only once, whose claim is the record of that start.
    """

    slots: int
    soon: int = 0
    seconds: float = 0.0
    # How many jobs that is likely to be.
    count: int
    # Seconds per job, by task.
    costs: Mapping[str, float] = {}
    suspects: int = 1
    # Whether suspects must wait for one that is running, so that other jobs may pass them.
    overtaking: bool = False
    queues: tuple[str, ...] | None = None
    # The queue last claimed from. The turn passes to the next.
    after: str = ""
    default_attempts: int = DEFAULT_ATTEMPTS


class Haul(Struct):
    """`dry`: no job was left behind. `full`: the next one did not fit the appetite."""

    claims: list[Claim]
    dry: bool
    full: bool
    after: str


def claim(db: Session, worker: str, appetite: Appetite) -> Haul:
    """Take the best jobs of each queue in turn, as far as the appetite goes."""
    ready = queues.with_queued_jobs(db, appetite.queues)
    ready.sort(key=lambda queue: queue <= appetite.after)
    picker = _Picker(db, worker, appetite)
    after, dry, least = appetite.after, True, appetite.count // _QUEUES_AT_ONCE
    for turn, queue in enumerate(ready):
        left = appetite.count - len(picker.claims)
        if left <= 0 or picker.full:
            dry = False
            break
        before = len(picker.claims)
        dry &= picker.pick(queue, min(max(-(-left // (len(ready) - turn)), least), left))
        after = queue if len(picker.claims) > before else after
    picker.close()
    return Haul(picker.claims, dry and not picker.passed, picker.full or picker.passed, after)


class _Picker:
    def __init__(self, db: Session, worker: str, appetite: Appetite) -> None:
        self.claims: list[Claim] = []
        self.full = self.passed = False
        self._db = db
        self._worker = worker
        self._appetite = appetite
        self._slots = appetite.slots + appetite.soon
        self._seconds = max(appetite.seconds, self._slots * BATCH)
        self._suspects = appetite.suspects
        self._gate: limits.Gate | None = None
        self._set_aside = 0

    def pick(self, queue: str, share: int) -> bool:
        """Take up to `share` jobs, and return whether that emptied the queue."""
        count = share
        while True:
            rows = self._db.rows(_BUT_SUSPECTS if self.passed else _CANDIDATES, queue, count)
            taken, set_aside = self._sift(queue, rows, share)
            share -= taken
            self._set_aside += set_aside
            if taken + set_aside == len(rows) < count:
                return True
            if not set_aside or not share or self.full or self._set_aside > _MOST_PARKED:
                return False
            count = min(max(count * 4, 16), 1000)

    def _sift(self, queue: str, rows: Sequence[Row], share: int) -> tuple[int, int]:
        """Claim, park or expire the rows in order, until the appetite is met."""
        db, costs, now = self._db, self._appetite.costs, self._db.now()
        unusual = self._details([row[0] for row in rows if row[5] < 0])
        policies = map(readable_policy, {row[2] for row in rows})
        if keys := [each.limit.key for each in policies if each.limit]:
            self._gate = self._gate or limits.Gate(db)
            self._gate.load(keys)
        taken: list[Claim] = []
        parked, expired, passed = [], [], 0
        slots, soon, seconds = self._slots, self._appetite.soon, self._seconds
        for id, task, policy, attempt, payload, links in rows:
            if len(taken) == share:
                break
            cost = costs.get(task, BATCH)
            suspect = once = False
            if links < 0:
                links, losses, expires_at, size = unusual[id]
                if expires_at is not None and expires_at <= now and attempt == 1:
                    expired.append(id)
                    continue
                suspect = losses > 0
                if suspect and self._appetite.overtaking:
                    self.passed, passed = True, 1
                    break
                cost = BATCH if suspect else cost + (size or 0) / _BYTES_PER_SECOND
            limit = None
            if policy or self._appetite.default_attempts == 1:
                rules = readable_policy(policy)
                limit = rules.limit
                once = rules.runs_once(self._appetite.default_attempts)
                cost = BATCH if once else cost
            if seconds <= 0 or (
                cost >= BATCH
                and (slots <= (soon if suspect or once else 0) or suspect > self._suspects)
            ):
                self.full = True
                break
            if limit and self._gate and not self._gate.admit(limit):
                parked.append(id)
                continue
            if cost >= BATCH:
                cost = BATCH
                slots -= 1
                self._suspects -= suspect
            seconds -= cost
            taken.append(Claim(id, task, policy, attempt, payload, queue, links, suspect, cost))
        self._slots, self._seconds = slots, seconds
        if taken:
            db.run(
                """UPDATE taskferry_jobs SET state = 'running', attempt = attempt + 1, worker = ?,
                started_at = ?, dedup_key = NULL WHERE id {ids}""",
                self._worker,
                now,
                db.ids([claim.id for claim in taken]),
            )
            self.claims += taken
        if unusual:
            complete(db, [claim for claim in taken if claim.id in unusual])
        if parked:
            limits.park(db, parked)
        if expired:
            ties = f"SELECT {graph.TIES} FROM taskferry_jobs WHERE id {{ids}}"
            graph.finish(db, db.rows(ties, db.ids(expired)), "expired")
        return len(taken), len(parked) + len(expired) + passed

    def _details(self, jobs: list[int]) -> dict[int, Row]:
        if not jobs:
            return {}
        rows = self._db.rows(
            f"""SELECT id, links, losses, expires_at, {of_payload("length(payload)")}
            FROM taskferry_jobs WHERE id {{ids}}""",
            self._db.ids(jobs),
        )
        return {row[0]: row[1:] for row in rows}

    def close(self) -> None:
        if self._gate:
            self._gate.close()


def complete(db: Session, claims: Sequence[Claim]) -> None:
    """Add what the first look left out: large payloads, parents' results and hooks' subjects."""
    if large := {claim.id: claim for claim in claims if claim.payload is None}:
        for id, (_, payload) in records.payloads(db, large).items():
            large[id].payload = payload
    linked = {claim.id: claim for claim in claims if claim.links & (Link.INPUTS | Link.HOOK)}
    if not linked:
        return
    hooks = []
    for child, parent, result in db.rows(
        """SELECT child, parent, (SELECT result FROM taskferry_jobs WHERE id = parent)
        FROM taskferry_edges WHERE child {ids} ORDER BY child, position""",
        db.ids(linked),
    ):
        claim = linked[child]
        if claim.links & Link.HOOK:
            hooks.append((claim, parent, result))
        elif claim.parents is None:
            claim.parents = [(parent, result)]
        else:
            claim.parents.append((parent, result))
    if hooks:
        subjects = [parent for _, parent, _ in hooks]
        jobs, sealed = records.jobs(db, subjects), records.payloads(db, subjects)
        for claim, parent, result in hooks:
            if parent in jobs:
                claim.subject = Subject(jobs[parent], *sealed[parent], result)

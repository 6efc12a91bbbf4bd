"""Turning due ticks into jobs.

A schedule's row is locked, its jobs written and its next run moved on in one transaction, so each
tick fires once however many workers try.
"""

import logging
from collections import defaultdict
from functools import lru_cache

from msgspec import Struct

from taskferry.model.calendar import Calendar
from taskferry.model.errors import TaskferryError
from taskferry.model.options import Plan
from taskferry.model.text import storable
from taskferry.store.dialect import Row, Session
from taskferry.store.enqueue import enqueue
from taskferry.store.schedule_rows import COLUMNS, Entry, Template
from taskferry.store.schedule_tables import ACTIVE, OUTSTANDING
from taskferry.store.schema import earliest
from taskferry.wire.sealer import Sealer

log = logging.getLogger("taskferry.worker")

NEXT_DUE = earliest("next_run_at", "taskferry_schedules", ACTIVE)

# A tick counts as missed once it is this late, or once the next one is due as well.
_MISSED_AFTER = 60.0
_SCHEDULES_PER_STEP = 200
_TICKS_PER_STEP = 25

_BUSY = f"""SELECT id FROM taskferry_schedules WHERE id {{ids}} AND (SELECT 1 FROM taskferry_jobs
    WHERE schedule = taskferry_schedules.name AND {OUTSTANDING} LIMIT 1) = 1"""
_RECORD = """UPDATE taskferry_schedules SET next_run_at = ?, remaining = ?, runs = ?,
    last_run_at = ?, skipped = ?, last_skipped_at = ?, skip_reason = ?, last_job = ? WHERE id = ?"""
_RECORD_TYPES = (float, int, int, float, int, float, str, int, int)


class _Due(Struct, frozen=True):
    """The ticks to deal with now, and the one after them."""

    ticks: tuple[float, ...]
    following: float | None
    missed: bool = False


class _Batch:
    """The jobs of one step. Those that share a plan are written in one statement."""

    def __init__(self, db: Session) -> None:
        self._db = db
        self._jobs: defaultdict[Plan, list[tuple[str, bytes]]] = defaultdict(list)
        self._keys: set[tuple[str, str | None]] = set()

    def add(self, schedule: str, plan: Plan, body: bytes) -> None:
        self._jobs[plan].append((schedule, body))
        self._keys.add((plan.task, plan.dedup_key))

    def is_duplicate(self, plan: Plan) -> bool:
        key = plan.task, plan.dedup_key
        query = "SELECT 1 FROM taskferry_jobs WHERE task = ? AND dedup_key = ?"
        return key in self._keys or bool(self._db.rows(query, *key))

    def write(self, sealer: Sealer) -> dict[str, int]:
        """Return the id of each schedule's last job."""
        last: dict[str, int] = {}
        for plan, jobs in self._jobs.items():
            names, bodies = zip(*jobs, strict=True)
            own = enqueue(self._db, sealer, plan, bodies, schedules=names)
            last.update(zip(names, own, strict=True))
        return last


def fire_due(db: Session, sealer: Sealer) -> None:
    """Deal with some of the schedules that are due."""
    now = db.now()
    rows = db.rows(
        f"""SELECT {COLUMNS} FROM taskferry_schedules WHERE {ACTIVE} AND next_run_at <= ?
        ORDER BY next_run_at LIMIT {_SCHEDULES_PER_STEP} {{skip_locked}}""",
        now,
    )
    entries = [Entry(*row) for row in rows]
    # Only a statement that begins after the locks are held sees the jobs of their last holder.
    busy = {id for (id,) in db.rows(_BUSY, db.ids(entry.id for entry in entries))}
    batch, progress = _Batch(db), []
    for entry in entries:
        try:
            template = Template(entry, sealer)
            due = _due(template.calendar, entry.catch_up, entry.next_run_at, now)
        except Exception as error:
            _pause(db, entry, error)
        else:
            progress.append((entry, _fire(batch, entry, template, due, entry.id in busy)))
    jobs = batch.write(sealer)
    if changes := [(*row, jobs.get(each.name, each.last_job), each.id) for each, row in progress]:
        db.update(_RECORD, _RECORD_TYPES, changes)


# Schedules that fall due together mostly share their rule.
@lru_cache(maxsize=_SCHEDULES_PER_STEP)
def _due(calendar: Calendar, catch_up: str, first: float, now: float) -> _Due:
    ticks, following = [first], calendar.next_after(first)
    if catch_up == "all":
        while following is not None and following <= now and len(ticks) < _TICKS_PER_STEP:
            ticks.append(following)
            following = calendar.next_after(following)
        return _Due(tuple(ticks), following)
    if following is None or following > now:
        return _Due((first,), following, catch_up == "skip" and now - first > _MISSED_AFTER)
    latest = calendar.latest_until(now) or first
    return _Due((latest,), calendar.next_after(now), catch_up == "skip")


def _fire(batch: _Batch, entry: Entry, template: Template, due: _Due, busy: bool) -> Row:
    """Add the jobs to the batch, and return the parameters of `_RECORD` up to `last_job`."""
    remaining, runs, skipped = entry.remaining, entry.runs, entry.skipped
    last_run, last_skip = entry.last_run_at, (entry.last_skipped_at, entry.skip_reason)
    for tick in due.ticks:
        if remaining is not None and remaining <= 0:
            break
        if reason := _reason_to_skip(batch, entry, template.plan, due, busy):
            skipped, last_skip = skipped + 1, (tick, reason)
            continue
        batch.add(entry.name, template.plan, template.body(tick))
        runs, last_run = runs + 1, tick
        remaining = None if remaining is None else remaining - 1
    following = due.following if remaining is None or remaining > 0 else None
    return following, remaining, runs, last_run, skipped, *last_skip


def _reason_to_skip(batch: _Batch, entry: Entry, plan: Plan, due: _Due, busy: bool) -> str | None:
    if due.missed:
        return "No worker was there in time."
    # With "all", jobs queue behind one another instead. A one-off has no later tick to rely on.
    if busy and not entry.overlap and entry.catch_up != "all" and entry.once_at is None:
        return "The previous job had not finished."
    if plan.dedup_key is not None and batch.is_duplicate(plan):
        return "A job with its dedup_key was already waiting."
    return None


def _pause(db: Session, entry: Entry, error: Exception) -> None:
    reason = str(error) if isinstance(error, TaskferryError) else repr(error)
    db.run(
        "UPDATE taskferry_schedules SET paused = 1, paused_reason = ? WHERE id = ?",
        storable(reason, 1000),
        entry.id,
    )
    log.error("Schedule %r is paused until it is set again or resumed: %s", entry.name, reason)

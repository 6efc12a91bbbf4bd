"""Setting, reading and changing schedules."""

from math import inf, nextafter

import msgspec

from taskferry.model import ids
from taskferry.model.calendar import Calendar
from taskferry.model.errors import InvalidOption, ScheduleNotFound
from taskferry.model.schedule import Schedule
from taskferry.store.dialect import Session, Topic
from taskferry.store.enqueue import enqueue
from taskferry.store.schedule_rows import (
    COLUMNS,
    WITHOUT_PAYLOAD,
    Definition,
    Entry,
    Template,
    describe,
)
from taskferry.wire.sealer import Sealer

# A `start` this recent was meant as "now", so it still gets its tick.
_JUST_NOW = 5.0

_SERIES = ("cron", "every", "once_at", "timezone", "start_at")


def not_found(name: object) -> ScheduleNotFound:
    return ScheduleNotFound(f"There is no schedule {name!r:.300}. List them to see their names.")


def load(db: Session, name: str, lock: str = "") -> Entry:
    for row in db.rows(f"SELECT {COLUMNS} FROM taskferry_schedules WHERE name = ? {lock}", name):
        return Entry(*row)
    raise not_found(name)


def get(db: Session, name: str) -> Schedule:
    rows = db.rows(f"SELECT {WITHOUT_PAYLOAD} FROM taskferry_schedules WHERE name = ?", name)
    if not rows:
        raise not_found(name)
    return describe(rows)[0]


def page(db: Session, after: str, limit: int) -> list[Schedule]:
    query = f"""SELECT {WITHOUT_PAYLOAD} FROM taskferry_schedules WHERE name > ?
        ORDER BY name LIMIT ?"""
    return describe(db.rows(query, after, limit))


def count(db: Session) -> int:
    return int(db.value("SELECT count(*) FROM taskferry_schedules"))


def put(db: Session, definition: Definition) -> Schedule:
    """Insert or update. Only a new rule or a new `repeats` disturbs how far a schedule has got."""
    wanted = msgspec.structs.asdict(definition)
    calendar, now = definition.calendar(), db.now()
    try:
        old = load(db, definition.name, "{for_update}")
    except ScheduleNotFound:
        wanted |= {"remaining": definition.repeats, "next_run_at": _first_tick(calendar, now)}
        db.insert("taskferry_schedules", wanted | {"created_at": now}, {"id": ids.take(1)})
        db.wake(Topic.NEWS)
        return get(db, definition.name)
    changes = {key: value for key, value in wanted.items() if value != getattr(old, key)}
    if changes.keys() & _SERIES and not (old.once_at and old.once_at == definition.once_at):
        changes |= {"remaining": definition.repeats, "next_run_at": _first_tick(calendar, now)}
    elif "repeats" in changes:
        changes["remaining"] = definition.repeats
        if old.next_run_at is None:
            changes["next_run_at"] = calendar.next_after(now)
    if old.paused_reason is not None:
        # A worker paused it for a fault, which this write mends.
        changes |= {"paused": 0, "paused_reason": None} | _mended_counts(old, definition)
    return _change(db, old, changes)


def _mended_counts(old: Entry, definition: Definition) -> dict[str, object]:
    fresh: dict[str, object] = {"remaining": definition.repeats, "runs": 0, "skipped": 0}
    fresh |= {"last_run_at": None, "last_job": None, "last_skipped_at": None, "created_at": 0.0}
    return {k: v for k, v in fresh.items() if not isinstance(getattr(old, k), int | float | None)}


def _first_tick(calendar: Calendar, now: float) -> float | None:
    if calendar.at is not None:
        return calendar.at
    if calendar.start is not None and 0 <= now - calendar.start <= _JUST_NOW:
        return calendar.next_after(nextafter(calendar.start, -inf))
    return calendar.next_after(now)


def pause(db: Session, name: str) -> Schedule:
    return _change(db, load(db, name, "{for_update}"), {"paused": 1, "paused_reason": None})


def resume(db: Session, name: str, sealer: Sealer) -> Schedule:
    """Ticks that passed during a deliberate pause are dropped, but a one-off still runs."""
    entry, now = load(db, name, "{for_update}"), db.now()
    changes: dict[str, object] = {"paused": 0, "paused_reason": None}
    if entry.paused_reason is not None:
        # Raises if the fault is still there.
        Template(entry, sealer)
    elif entry.paused and entry.once_at is None and (entry.next_run_at or inf) < now:
        changes["next_run_at"] = entry.calendar().next_after(now)
    return _change(db, entry, changes)


def reschedule(db: Session, name: str, next_run: float) -> Schedule:
    entry = load(db, name, "{for_update}")
    if entry.remaining == 0:
        raise InvalidOption(
            f"Schedule {name!r} has used all its repeats. Set it again with another repeats=."
        )
    return _change(db, entry, {"next_run_at": next_run})


def delete(db: Session, name: str) -> None:
    if not db.run("DELETE FROM taskferry_schedules WHERE name = ?", name):
        raise not_found(name)


def run_now(db: Session, name: str, sealer: Sealer) -> int:
    """Write one extra job, and return its id."""
    entry, now = load(db, name, "{for_update}"), db.now()
    template = Template(entry, sealer)
    plan = msgspec.structs.replace(template.plan, delay=0.0)
    (job,) = enqueue(db, sealer, plan, [template.body(now)], schedules=[name])
    _change(db, entry, {"last_run_at": now, "last_job": job})
    return job


def upcoming(db: Session, name: str, count: int, after: float | None) -> list[float]:
    entry = load(db, name)
    calendar = entry.calendar()
    if after is not None:
        tick = calendar.next_after(after)
    else:
        tick = None if entry.paused else entry.next_run_at
        count = count if entry.remaining is None else min(count, entry.remaining)
    # An overdue tick stands for all that have been missed, unless each will get a job.
    floor = db.now() if after is None and entry.catch_up != "all" else -inf
    ticks: list[float] = []
    while tick is not None and len(ticks) < count:
        ticks.append(tick)
        tick = calendar.next_after(max(tick, floor))
    return ticks


def _change(db: Session, entry: Entry, changes: dict[str, object]) -> Schedule:
    if changes:
        assignments = ", ".join(f"{column} = ?" for column in changes)
        db.run(
            f"UPDATE taskferry_schedules SET {assignments} WHERE id = ?",
            *changes.values(),
            entry.id,
        )
        db.wake(Topic.NEWS)
    return get(db, entry.name)

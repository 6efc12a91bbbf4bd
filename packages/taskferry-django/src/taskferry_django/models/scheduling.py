"""Turning a `Schedule` instance into calls on `runtime.schedules`."""

import json
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.utils import timezone
from taskferry import InvalidOption, ScheduleNotFound, TaskferryError
from taskferry.model.durations import timestamp
from taskferry.model.names import task_name
from taskferry.model.schedule import Schedule as Record

from taskferry_django.calls import NOTES, Call
from taskferry_django.conf import current, setting
from taskferry_django.finished import dotted
from taskferry_django.jobs import IntendedDate
from taskferry_django.models.literals import read_args, read_kwargs
from taskferry_django.times import aware, project_time

if TYPE_CHECKING:
    from taskferry_django.models.schedules import Schedule

# In the core's own spelling, which is how a row is known to be of each type.
INTERVALS = {
    "H": "3600s",
    "D": "1d",
    "W": "7d",
    "BW": "14d",
    "M": "1mo",
    "BM": "2mo",
    "Q": "3mo",
    "Y": "12mo",
}
SEALED = ("args", "kwargs", "intended_date_kwarg")

_TIMING = ("schedule_type", "minutes", "cron", "next_run")
_CALL = ("name", "func", "hook", "cluster")
_DEFINITION = (*_CALL, *_TIMING, "repeats")
_RULE = ("cron", "every", "at", "timezone", "start")


def present() -> datetime:
    """The time on the store's clock, which decides what is due and which the test kit moves."""
    stores = current().backends.stored
    seconds = stores[0].store.dialect.clock() if stores else time.time()
    # Rounding up, even by a microsecond, would leave a new schedule not yet due.
    return project_time(datetime.fromtimestamp(int(seconds), UTC))


def _original(schedule: "Schedule") -> Record | None:
    """The schedule that this one was read from, which a copy with no `pk` also has."""
    if "name" in schedule.get_deferred_fields():
        schedule.refresh_from_db(fields=["name"])
    name = schedule.as_read.get("name")
    return current().schedules.get(name) if name else None


def stored(schedule: "Schedule", part: str) -> Any:
    """One of `SEALED`, as it is in the store."""
    if (record := _original(schedule)) is None:
        return None
    if part == "args":
        return record.args
    dates = [name for name, value in record.kwargs.items() if type(value) is IntendedDate]
    if part == "kwargs":
        return {name: value for name, value in record.kwargs.items() if name not in dates}
    return next(iter(dates), None)


def matches(schedule: "Schedule", parts: dict[str, Any]) -> bool:
    """Whether these of `SEALED` are as given, however the text spells them."""
    wanted = dict(parts)
    if "args" in parts:
        wanted["args"] = read_args(parts["args"])
    if "kwargs" in parts:
        wanted["kwargs"] = read_kwargs(parts["kwargs"])
    # A damaged schedule must not spoil the search for another.
    with suppress(TaskferryError):
        if kwargs := wanted.get("kwargs"):
            # Options among them were stored apart.
            args = stored(schedule, "args")
            wanted["kwargs"] = Call.read(schedule.func, args, kwargs).kwargs
        return all((stored(schedule, p) or None) == (value or None) for p, value in wanted.items())
    return False


def write(schedule: "Schedule") -> int:
    """Store the schedule, within the caller's transaction, and return its id."""
    _convert(schedule)
    schedules = current().schedules
    rows = type(schedule)._base_manager.using(setting().database)
    row = None if schedule.pk is None else _catch_up(schedule, rows)
    name = (schedule.name or "").strip()
    name = name or f"{dotted(task_name(schedule.func))[:240]}-{secrets.token_hex(4)}"
    if rows.filter(name=name).exclude(id=schedule.pk).exists():
        raise IntegrityError(f"A schedule named {name!r} already exists. Choose another name.")
    old = schedules.get(str(row.name)) if row else None

    def changed(field: str) -> bool:
        return row is None or getattr(schedule, field) != schedule.as_read.get(field)

    if old and schedule.paused and not (schedule.edits or any(map(changed, _DEFINITION))):
        # This needs no arguments, so it works even where they can no longer be read.
        if changed("paused"):
            schedules.pause(name)
        return int(schedule.pk)

    now: dict[str, Any] = {
        field: getattr(schedule if changed(field) else row, field)
        for field in (*_TIMING, "repeats", "paused")
    }
    if type(repeats := now["repeats"]) is not int:
        raise InvalidOption(f"repeats={repeats!r} must be a whole number, or -1 for no end.")
    if row and now["schedule_type"] == "H" and now["minutes"] and changed("minutes"):
        # Every 60 minutes reads back as hourly, and its minutes must stay open to change.
        now["schedule_type"] = "H" if schedule.type_chosen else "I"
    retimed = any(map(changed, _TIMING))
    next_run = _aware(now["next_run"] or present())
    rule = {key: getattr(old, key) for key in _RULE} if old and not retimed else {}
    rule = rule or _rule(now, next_run, old)
    total = old.repeats if old and not changed("repeats") else repeats if repeats > 0 else None
    source = old or _original(schedule)
    call = _call(schedule, name, source)
    task, options = call.native()
    if source:
        options |= {"catch_up": source.catch_up, "overlap": source.overlap}
        # A damaged schedule must still be open to mending.
        with suppress(TaskferryError):
            options["headers"] = source.headers
    headers = options.get("headers", {})
    notes = json.loads(headers.get(NOTES, "{}"))
    if "save" in call.options:
        notes.pop("save", None)
    options["headers"] = headers | {NOTES: json.dumps(notes | call.notes())}
    schedules.set(name, task, *call.args, kwargs=call.kwargs, repeats=total, **rule, **options)

    mine = rows.filter(name=name)
    if renamed := old is not None and old.name != name:
        # The signature covers the name, so that was a new row.
        schedules.delete(old.name)
        mine.update(id=schedule.pk)
    # django-q2 counts the runs that are left. A spent one-off stays spent under a new name.
    spent = renamed and not retimed and now["next_run"] is None
    mine.update(remaining=0 if spent else repeats if repeats >= 0 else None)
    if repeats and not spent:
        moved = old is not None and changed("next_run") and now["next_run"] is not None
        if moved or (renamed and not retimed) or (retimed and rule.get("every")):
            schedules.reschedule(name, next_run)
        elif changed("repeats") and mine.filter(next_run=None).exists():
            for tick in schedules.upcoming(name, 1, _aware(present())):
                schedules.reschedule(name, tick)
    if now["paused"] or (old and changed("next_run") and now["next_run"] is None):
        schedules.pause(name)
    elif old and old.paused:
        schedules.resume(name)
    return int(mine.values_list("id", flat=True).get())


def _catch_up(schedule: "Schedule", rows: Any) -> Any:
    """Lock the schedule's row, and take what others have changed there and this one has not."""
    if (row := rows.select_for_update().filter(id=schedule.pk).first()) is None:
        raise ScheduleNotFound(
            f"No schedule has the id {schedule.pk}: it has been deleted, or never existed. "
            "Create it without an id."
        )
    for field in _CALL:
        if getattr(schedule, field) == schedule.as_read.get(field):
            setattr(schedule, field, getattr(row, field))
        schedule.as_read[field] = getattr(row, field)
    return row


def _convert(schedule: "Schedule") -> None:
    """Take what any model would, such as "5" for a number. `write` explains what is left."""
    for name in ("name", "minutes", "repeats", "next_run"):
        field: Any = schedule._meta.get_field(name)
        with suppress(ValidationError, TypeError):
            setattr(schedule, name, field.to_python(getattr(schedule, name)))


def _aware(moment: Any) -> datetime:
    moment = aware(moment) if isinstance(moment, datetime) else moment
    return datetime.fromtimestamp(timestamp(moment, "next_run"), timezone.get_default_timezone())


def _rule(fields: dict[str, Any], start: datetime, old: Record | None) -> dict[str, Any]:
    kind, minutes = str(fields["schedule_type"]).strip().upper(), fields["minutes"]
    zone = {"timezone": old.timezone if old else settings.TIME_ZONE or "UTC"}
    if kind == "O":
        return {"at": start, **zone}
    if kind == "C":
        if not fields["cron"]:
            raise InvalidOption("A schedule of the Cron type needs cron, such as '15 7 * * MON'.")
        return {"cron": fields["cron"], "start": None if old else start, **zone}
    if kind == "I":
        if minutes is not None and (type(minutes) is not int or minutes < 1):
            raise InvalidOption(f"minutes={minutes!r} must be a whole number, 1 or more.")
        return {"every": 60 * (minutes or 1), "start": start, **zone}
    if every := INTERVALS.get(kind) or (not kind and old and old.every):
        return {"every": every, "start": start, **zone}
    raise InvalidOption(
        f"schedule_type={fields['schedule_type']!r} is unknown. Use one such as Schedule.DAILY."
    )


def _call(schedule: "Schedule", name: str, old: Record | None) -> Call:
    edits = schedule.edits
    args, kwargs, date = (edits[p] if p in edits else stored(schedule, p) for p in SEALED)
    if "kwargs" in edits:
        call = Call.read(schedule.func, read_args(args), read_kwargs(kwargs))
    else:
        call = Call(schedule.func, read_args(args), read_kwargs(kwargs), {})
    if date:
        call.kwargs[date.strip()] = IntendedDate()
    kept: dict[str, Any] = {"group": name}
    if old:
        kept = old.options | {"priority": old.priority or None}
        kept |= {"group": name} if kept.get("group") == old.name else {}
    call.options = (
        kept | {"hook": schedule.hook or None, "queue": schedule.cluster or None} | call.options
    )
    return call

"""A schedule's row, and how it turns into jobs and into a record."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, Self

import msgspec
from msgspec import Struct

from taskferry.model import ids
from taskferry.model.calendar import Calendar
from taskferry.model.durations import moment
from taskferry.model.errors import DecodeError, TaskferryError
from taskferry.model.options import Plan
from taskferry.model.policy import parse_policy, readable_policy
from taskferry.model.schedule import CATCH_UP, Schedule
from taskferry.run.context import SCHEDULED_FOR
from taskferry.store.dialect import Row
from taskferry.wire import frames
from taskferry.wire.sealer import Sealer

# A stored call ends with a header of this value. Each tick overwrites it with text of the same
# length, so firing decodes nothing, and needs none of the modules that the arguments come from.
_BLANK_TICK = "0001-01-01T00:00:00.000000+00:00"
_OWN_COLUMNS = ("task", "queue", "priority", "policy")

_calendar = lru_cache(maxsize=16384)(Calendar.from_columns)


class Definition(Struct, frozen=True):
    """The columns that `set` decides. The signature covers the name, task, policy and call."""

    name: str
    task: str
    queue: str
    priority: int
    cron: str | None
    every: str | None
    once_at: float | None
    timezone: str
    start_at: float | None
    catch_up: str
    overlap: int
    repeats: int | None
    policy: str
    options: str
    payload: bytes

    @classmethod
    def of(
        cls,
        sealer: Sealer,
        name: str,
        plan: Plan,
        body: bytes,
        calendar: Calendar,
        catch_up: str,
        overlap: bool,
        repeats: int | None,
    ) -> Self:
        """`body` must have been packed with headers from `with_blank_tick`."""
        fields = msgspec.structs.asdict(plan)
        task, queue, priority, policy = map(fields.pop, _OWN_COLUMNS)
        options = msgspec.json.encode({k: v for k, v in fields.items() if v is not None}).decode()
        payload = sealer.sign(body, "schedule", name, task, policy)
        timing = *calendar.columns(), catch_up, int(overlap), repeats
        return cls(name, task, queue, priority, *timing, policy, options, payload)

    def calendar(self) -> Calendar:
        return _calendar((self.cron, self.every, self.once_at, self.timezone, self.start_at))

    def plan(self) -> Plan:
        options = msgspec.json.decode(self.options, type=dict)
        return msgspec.convert(options | {key: getattr(self, key) for key in _OWN_COLUMNS}, Plan)

    def body(self, sealer: Sealer) -> bytes:
        return sealer.verify(self.payload, "schedule", self.name, self.task, self.policy)


class Entry(Definition, frozen=True):
    """A whole row, unchecked: anyone may have written to it."""

    id: int
    remaining: int | None
    next_run_at: float | None
    paused: int
    paused_reason: str | None
    runs: int
    last_run_at: float | None
    last_job: int | None
    skipped: int
    last_skipped_at: float | None
    skip_reason: str | None
    created_at: float


_FIELDS = ", ".join(Entry.__struct_fields__)
# An edit by hand can leave SQLite holding text that is not UTF-8, which would fail the whole query.
COLUMNS = _FIELDS.replace("payload", "CAST(payload AS {blob})")
WITHOUT_PAYLOAD = _FIELDS.replace("payload", "NULL")


def with_blank_tick(headers: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in headers.items() if k != SCHEDULED_FOR} | {SCHEDULED_FOR: _BLANK_TICK}


class Template:
    """What a schedule's jobs are made from. Making one checks the whole row."""

    def __init__(self, entry: Entry, sealer: Sealer) -> None:
        try:
            msgspec.convert(msgspec.structs.asdict(entry), Entry, builtin_types=[bytes])
            self.plan = entry.plan()
        except msgspec.DecodeError as error:
            raise DecodeError(f"The schedule's row cannot be read: {error}.") from None
        if entry.catch_up not in CATCH_UP:
            raise DecodeError(f"The schedule's catch_up is not one of {', '.join(CATCH_UP)}.")
        self.calendar = entry.calendar()
        body = entry.body(sealer)
        parse_policy(entry.policy)
        self._compressed = body[:2] == frames.COMPRESSED
        kind, call = frames.split(body)
        self._head, blank, self._tail = (kind + call).rpartition(_BLANK_TICK.encode())
        if kind not in frames.CALLS or not blank:
            raise DecodeError("The schedule's arguments are damaged.")

    def body(self, tick: float) -> bytes:
        body = self._head + moment(tick).isoformat(timespec="microseconds").encode() + self._tail
        return frames.compress(body) if self._compressed else body


def describe(rows: Sequence[Row]) -> list[Schedule]:
    """Records of these rows. A damaged row must still be listed, so that it can be mended."""
    return [_record(Entry(*row)) for row in rows]


def _record(entry: Entry) -> Schedule:
    try:
        description = _in_words(entry.calendar())
    except TaskferryError as error:
        description = f"Unreadable: {error}"
    return Schedule(
        name=entry.name,
        task=entry.task,
        queue=entry.queue,
        priority=entry.priority,
        options=_options(entry),
        description=description,
        cron=entry.cron,
        every=entry.every,
        at=_moment(entry.once_at),
        timezone=entry.timezone,
        start=_moment(entry.start_at),
        catch_up=entry.catch_up,
        overlap=bool(entry.overlap),
        repeats=entry.repeats,
        remaining=entry.remaining,
        next_run=None if entry.paused else moment(entry.next_run_at),
        paused=bool(entry.paused),
        paused_reason=entry.paused_reason,
        runs=entry.runs,
        last_run=_moment(entry.last_run_at),
        last_job=ids.show(entry.last_job) if isinstance(entry.last_job, int) else None,
        skipped=entry.skipped,
        last_skipped=_moment(entry.last_skipped_at),
        skip_reason=entry.skip_reason,
        created_at=_moment(entry.created_at),
    )


def _options(entry: Entry) -> dict[str, Any]:
    try:
        plan = entry.plan()
    except (msgspec.DecodeError, TypeError):
        return {}
    options = msgspec.structs.asdict(readable_policy(plan.policy)) | {
        "delay": plan.delay or None,
        "expires": _moment(plan.expires_at) or plan.expires_in,
        "dedup_key": plan.dedup_key,
        "group": plan.group,
        "label": plan.label,
    }
    return {key: value for key, value in options.items() if value is not None}


_in_words = lru_cache(maxsize=16384)(Calendar.describe)


def _moment(stamp: Any) -> datetime | None:
    try:
        when: datetime | None = moment(stamp)
    except (TypeError, ValueError, OverflowError, OSError):
        return None
    return when

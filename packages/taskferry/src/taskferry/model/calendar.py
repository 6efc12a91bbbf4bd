"""When a schedule ticks: cron rules, intervals and single moments, right through clock changes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from math import ceil, floor
from typing import TYPE_CHECKING, Self

from taskferry.model import durations
from taskferry.model.errors import InvalidOption, suggestion

if TYPE_CHECKING:
    from cronsim import CronSim

# cron, every, at, timezone, start
Columns = tuple[str | None, str | None, float | None, str, float | None]

SHORTEST = 0.001

_DAY = 86400
# Midnight on a Monday that begins a year, so that intervals without `start` fall on round times.
_ORIGIN = datetime(2001, 1, 1)
# Ticks keep clear of the years where datetime overflows.
_FIRST = datetime(2, 1, 1, tzinfo=UTC).timestamp()
_LAST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CALENDAR_UNITS = {
    spelling: length
    for length, spellings in {
        ("d", 1): "d day days",
        ("d", 7): "w week weeks",
        ("mo", 1): "mo mos month months",
        ("mo", 12): "y yr yrs year years",
    }.items()
    for spelling in spellings.split()
}
# The longest that each stored unit of `every` can last.
_SECONDS = {"s": 1, "d": _DAY, "mo": 31 * _DAY}
_WORDS = {
    "s": {3600: "hour", 60: "minute", 1: "second"},
    "d": {7: "week", 1: "day"},
    "mo": {12: "year", 1: "month"},
}


@dataclass(frozen=True, init=False)
class Calendar:
    """The ticks of one schedule, as seconds since the epoch. Two spellings of a rule are equal.

    `every` in seconds, minutes or hours is elapsed time. So is any number or timedelta:
    `timedelta(days=1)` equals `timedelta(hours=24)`, and means 24 hours. Text in days, weeks,
    months or years keeps its wall-clock time in `timezone`.

    Nothing ticks before `start`, which is also an interval's first tick. Without it, intervals
    fall on round local times: the hour, midnight, Monday, the first of the month.

    A local time that the clocks repeat ticks the first time, and one that they skip ticks as they
    jump. A cron rule for every hour of the day just follows the clock, so it never falls silent.
    """

    cron: str | None
    every: str | None
    at: float | None
    timezone: str
    start: float | None

    def __init__(
        self,
        *,
        cron: str | None = None,
        every: durations.Duration | None = None,
        at: datetime | str | None = None,
        timezone: str | tzinfo = "UTC",
        start: datetime | str | None = None,
    ) -> None:
        if sum(rule is not None for rule in (cron, every, at)) != 1:
            raise InvalidOption("A schedule needs exactly one of cron=, every= and at=.")
        if at is not None and start is not None:
            raise InvalidOption("at= runs once, so start= has no meaning beside it. Remove one.")
        vars(self).update(
            cron=None if cron is None else _read_cron(cron),
            every=None if every is None else _read_every(every),
            at=None if at is None else durations.timestamp(at, "at"),
            timezone=_read_zone(timezone),
            start=None if start is None else durations.timestamp(start, "start"),
        )

    def columns(self) -> Columns:
        """The fields, in order, as text and floats for a database row."""
        return astuple(self)

    @classmethod
    def from_columns(cls, columns: Columns) -> Self:
        """The reverse of `columns`. A row that has gone bad raises `InvalidOption`."""
        cron, every, at, timezone, start = columns
        try:
            once, first = durations.moment(at), durations.moment(start)
        except (TypeError, ValueError, OverflowError, OSError):
            raise InvalidOption(f"at={at!r} or start={start!r} is not a timestamp.") from None
        return cls(cron=cron, every=every, at=once, timezone=timezone, start=first)

    def next_after(self, timestamp: float) -> float | None:
        """The first tick strictly later than `timestamp`, if there is one."""
        if self.cron is not None:
            return self._next_cron(self.cron, timestamp)
        if self.every is not None:
            return self._interval_neighbours(self.every, timestamp)[1]
        return self.at if self.at is not None and self.at > timestamp else None

    def latest_until(self, timestamp: float) -> float | None:
        """The last tick at or before `timestamp`, if there is one."""
        if self.cron is not None:
            return self._latest_cron(timestamp)
        if self.every is not None:
            return self._interval_neighbours(self.every, timestamp)[0]
        return self.at if self.at is not None and self.at <= timestamp else None

    def describe(self) -> str:
        """The rule in words, such as "Every 2 weeks (Europe/Paris)"."""
        if self.cron is not None:
            text = _matches(self.cron, _ORIGIN).explain()
        elif self.every is not None:
            count, unit = _split(self.every)
            size = next((size for size in _WORDS[unit] if count % size == 0), 1)
            word = _WORDS[unit][size]
            text = f"Every {word}" if count == size else f"Every {count / size:.12g} {word}s"
        else:
            text = "Once"
        for preposition, stamp in (("at", self.at), ("from", self.start)):
            if stamp is not None:
                local = datetime.fromtimestamp(stamp, _zone(self.timezone))
                text += f" {preposition} {local:%Y-%m-%d %H:%M:%S}"
        return f"{text} ({self.timezone})"

    def _next_cron(self, cron: str, after: float) -> float | None:
        if self.start is not None:
            after = max(after, ceil(self.start) - 1)
        zone = _zone(self.timezone)
        local = datetime.fromtimestamp(floor(after), zone)
        # If the clocks are about to go back, earlier local times are still to come.
        wall = local.replace(tzinfo=None) - timedelta(
            seconds=local.replace(fold=1).timestamp() - local.timestamp()
        )
        matches = _matches(cron, wall)
        hourly = len(matches.hours) == 24
        found: list[float] = []
        for match in matches:
            if match.year == 9999:
                break
            ticks = _occurrences(match, zone) if hourly else [_instant(match, zone)]
            found += [tick for tick in ticks if tick > after]
            if ticks and ticks[0] > after:
                break
        return min(found, default=None)

    def _latest_cron(self, until: float) -> float | None:
        # Searching with `next_after` keeps the two directions in agreement at every clock change.
        def nothing_since(second: int) -> bool:
            tick = self.next_after(second)
            return tick is None or tick > until

        now, reach = floor(until), 60
        while nothing_since(now - reach):
            reach *= 8
            if now - reach < _FIRST:
                return None
        seconds = range(now - reach, now + 1)
        return float(seconds[bisect_left(seconds, True, key=nothing_since)])

    def _interval_neighbours(self, every: str, stamp: float) -> tuple[float | None, float | None]:
        """The ticks on either side of `stamp`. Each is worked out from the anchor: none drifts."""
        count, unit = _split(every)
        zone = _zone(self.timezone)
        anchor = _instant(_ORIGIN, zone) if self.start is None else self.start
        wall = datetime.fromtimestamp(anchor, zone).replace(tzinfo=None)

        def tick(index: int) -> float:
            if unit == "s" or index == 0:
                return anchor + index * count
            if unit == "d":
                return _instant(wall + timedelta(days=index * count), zone)
            return _instant(_add_months(wall, index * int(count)), zone)

        step = count * _SECONDS[unit]
        first = ceil((_FIRST - anchor) / step) if self.start is None else 0
        indexes = range(first, floor((_LAST - anchor) / step) + 1)
        passed = bisect_right(indexes, stamp, key=tick)
        return (
            tick(indexes[passed - 1]) if passed else None,
            tick(indexes[passed]) if passed < len(indexes) else None,
        )


def _read_cron(value: object) -> str:
    from cronsim import CronSimError

    text = re.sub(r" ?, ?", ",", " ".join(str(value).split()))
    if text.startswith("@"):
        if text.lower() not in _ALIASES:
            raise InvalidOption(f"cron={value!r} is not known. {suggestion(text, _ALIASES)}")
        return _ALIASES[text.lower()]
    if len(text.split()) != 5:
        raise InvalidOption(
            f"cron={value!r} needs five fields (minute, hour, day of month, month, day of week), "
            "such as '15 7 * * MON-FRI'. For seconds, use every=."
        )
    try:
        next(_matches(text, _ORIGIN))
    except (CronSimError, ValueError, StopIteration) as error:
        raise InvalidOption(
            f"cron={value!r} can never run: {str(error).lower() or 'no date matches'}. The fields "
            "are minute 0-59, hour 0-23, a day that the month has, month 1-12 and day of week 0-7."
        ) from None
    return text.upper()


def _matches(cron: str, wall: datetime) -> "CronSim":
    """The naive local times after `wall` that match, knowing nothing of clock changes."""
    from cronsim import CronSim

    return CronSim(cron, wall)


def _read_every(value: object) -> str:
    """An interval as a count of one stored unit: "90s", "14d" or "12mo"."""
    text = value.strip() if isinstance(value, str) else ""
    if any(word in _CALENDAR_UNITS for word in re.findall("[a-z]+", text.lower())):
        whole = re.fullmatch(r"(\d{1,9})\s*([a-z]+)", text.lower())
        if whole is None:
            raise InvalidOption(
                f"every={value!r} is not a whole number of days, weeks, months or years. Use one "
                "unit: '10d' or '18mo' keeps its time of day, and '36h' is elapsed time."
            )
        unit, size = _CALENDAR_UNITS[whole[2]]
        count: float = int(whole[1]) * size
    else:
        unit, count = "s", round(durations.seconds(value, "every"), 9)
    if not SHORTEST <= count <= (1200 if unit == "mo" else durations.LONGEST / _SECONDS[unit]):
        raise InvalidOption(f"every={value!r} must be between a millisecond and 100 years.")
    return f"{count!r}".removesuffix(".0") + unit


def _split(every: str) -> tuple[float, str]:
    unit = every.lstrip("0123456789.")
    return float(every.removesuffix(unit)), unit


def _read_zone(value: object) -> str:
    name = "_".join(str(value).lower().split()).replace("_/", "/").replace("/_", "/")
    if name in ("utc", "z"):
        return "UTC"
    names = _zone_names()
    if name not in names:
        import difflib

        close = [full for key, full in names.items() if key.endswith(f"/{name}")]
        close += [names[key] for key in difflib.get_close_matches(name[:64], names, n=1)]
        raise InvalidOption(
            f"timezone={value!r} is not a time zone known here. "
            f"Give an IANA name, such as {close[0] if close else 'Europe/Paris'!r}."
        )
    return names[name]


@cache
def _zone_names() -> dict[str, str]:
    from zoneinfo import available_timezones

    # "localtime" would mean something different on each worker.
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}


@cache
def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    return UTC if name == "UTC" else ZoneInfo(name)


def _readings(wall: datetime, zone: tzinfo) -> Iterator[float]:
    """`wall` under the offsets before and after a clock change. In a gap they come out reversed."""
    return (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))


def _occurrences(wall: datetime, zone: tzinfo) -> list[float]:
    """Each moment when the clocks show `wall`: none, one or two."""
    before, after = _readings(wall, zone)
    return sorted({before, after}) if before <= after else []


def _instant(wall: datetime, zone: tzinfo) -> float:
    """The first moment when the clocks show `wall`, or jump past it."""
    before, after = _readings(wall, zone)
    if before <= after:
        return before
    gap = range(floor(after), ceil(before) + 1)
    jump = bisect_left(
        gap, wall, key=lambda s: datetime.fromtimestamp(s, zone).replace(tzinfo=None)
    )
    return float(gap[jump])


def _add_months(wall: datetime, months: int) -> datetime:
    from calendar import monthrange

    year, month = divmod(wall.year * 12 + wall.month - 1 + months, 12)
    return wall.replace(year, month + 1, min(wall.day, monthrange(year, month + 1)[1]))

"""Durations and moments as users write them."""

import math
import re
from datetime import UTC, datetime, timedelta
from typing import overload

from taskferry.model.errors import InvalidOption

Duration = float | timedelta | str

LONGEST = 100 * 366 * 86400.0

_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
        604800.0: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_SPANS = ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s"))
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_PART = rf"({_NUMBER})\s*([a-z]+)[\s,]*"


def seconds(value: object, name: str) -> float:
    """Read a number of seconds, a timedelta, or text such as "90s" or "1h 30m"."""
    if isinstance(value, timedelta):
        amount = value.total_seconds()
    elif isinstance(value, str):
        if re.fullmatch(rf"{_NUMBER}\s*M", value.strip()):
            raise InvalidOption(
                f"{name}={value!r} could mean minutes or months. Write 'min' for minutes."
            )
        amount = _parse(value.strip().lower())
    elif isinstance(value, int | float) and not isinstance(value, bool):
        amount = value
    else:
        amount = math.nan
    if not 0 <= amount <= LONGEST:
        raise InvalidOption(
            f"{name}={value!r} is not a duration between zero and 100 years. Give seconds, "
            "a timedelta, or text such as '90s', '5m', '1h 30m' or '7d'."
        )
    return float(amount)


def _parse(text: str) -> float:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_PART})+", text):
        return math.nan
    return sum(float(count) * _UNITS.get(unit, math.nan) for count, unit in re.findall(_PART, text))


def span(seconds: float) -> str:
    """A length of time in its two largest units, in a form that `seconds` reads."""
    for large, large_unit, small, small_unit in _SPANS:
        whole, rest = divmod(round(seconds), large)
        if whole:
            return f"{whole}{large_unit}" + (f" {rest // small}{small_unit}" * (rest >= small))
    if seconds >= 1:
        return f"{round(seconds, 1 if seconds < 10 else 0):g}s"
    return f"{round(seconds * 1000, 1 if seconds < 0.01 else 0):g}ms"


def timestamp(value: object, name: str) -> float:
    """Read an aware datetime, or ISO 8601 text with an offset, as seconds since the epoch."""
    moment = value
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(re.sub(r"\s*UTC$", "Z", value.strip().upper()))
        except ValueError:
            moment = None
    if not isinstance(moment, datetime):
        raise InvalidOption(
            f"{name}={value!r} is not a moment. Give an aware datetime, "
            "or text such as '2030-01-31T09:00:00+01:00'."
        )
    if moment.utcoffset() is None:
        raise InvalidOption(
            f"{name}={value!r} has no time zone of its own, so it could mean several moments. "
            "Add one, such as a trailing 'Z' or '+01:00', or tzinfo=datetime.UTC."
        )
    if not 1 < moment.year < 9999:
        raise InvalidOption(f"{name}={value!r} is outside the years 2 to 9998.")
    return moment.timestamp()


@overload
def moment(stamp: float) -> datetime: ...
@overload
def moment(stamp: None) -> None: ...
def moment(stamp: float | None) -> datetime | None:
    """The reverse of `timestamp`, in UTC."""
    return None if stamp is None else datetime.fromtimestamp(stamp, UTC)

"""Numbers, dates and truth values as people write them. Of two readings, neither is chosen."""

import math
import re
from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct

from taskferry.model.durations import seconds
from taskferry.model.errors import InvalidOption

NUMBERS = (int, float, Decimal)
DATES = (date, datetime)
SCALARS = (*NUMBERS, *DATES, time, timedelta, bool, bytes)

_TRUTHS = dict.fromkeys(["true", "yes", "y", "t", "on", "1"], True) | dict.fromkeys(
    ["false", "no", "n", "f", "off", "0"], False
)
_PATTERNS = {
    mark: re.compile(
        rf"""([+\u2212-]?) ( [1-9]\d{{0,2}} (?:[{other}\s'\u2019]\d{{3}})+ | \d+ | (?=[{mark}]\d) )
        (?:[{mark}](\d*))? (e[+-]?\d{{1,3}})?""",
        re.VERBOSE | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y"),
    *("%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
_CLOCK = re.compile(r",? (\d\d?:\d\d(?::\d\d)?(?:\s?[ap]m)?)$", re.IGNORECASE)


class Spelling(Struct, frozen=True):
    """Each character that might be the decimal mark, and each format that dates might have.

    ISO 8601 is read too, unless the user has named a format.
    """

    marks: str = "."
    date_formats: tuple[str, ...] = _DATE_FORMATS
    iso: bool = True


def spelling_of(
    cells: Collection[str], kind: Any, usual_mark: str, mark: str | None, date_format: str | None
) -> Spelling:
    """How a column is written: as the user has stated, or else as its cells bear out."""
    if kind in NUMBERS:
        return Spelling(mark or _likely_marks(cells, usual_mark))
    if kind in DATES:
        formats = (date_format,) if date_format else _likely_formats(cells)
        return Spelling(date_formats=formats, iso=not date_format)
    return Spelling()


def _number(text: str, mark: str) -> Decimal | None:
    """The number, if `mark` is the decimal mark and any other one groups thousands."""
    parts = _PATTERNS[mark].fullmatch(text.strip())
    if not parts:
        return None
    sign, whole, fraction, exponent = parts.groups("")
    digits = whole if whole.isdecimal() else re.sub(r"\D", "", whole)
    return Decimal(f"{sign}{digits or 0}.{fraction}{exponent}".replace("\u2212", "-"))


def _likely_marks(cells: Collection[str], usual: str) -> str:
    """The decimal mark that reads most of a column. In a tie it is `usual`, unless in doubt."""
    marked = {cell.strip() for cell in cells if "." in cell or "," in cell}
    point, comma = (sum(map(bool, map(_PATTERNS[mark].fullmatch, marked))) for mark in ".,")
    if point != comma:
        return "." if point > comma else ","
    return ".," if any("," in cell for cell in marked) else usual


def _likely_formats(cells: Collection[str]) -> tuple[str, ...]:
    """The date formats that read most of a column. One 31/01/2030 settles 01/02/2030."""
    others = {cell for cell in set(cells) if not _date(cell, None)}
    read = {form: sum(bool(_date(cell, form)) for cell in others) for form in _DATE_FORMATS}
    return tuple(form for form, count in read.items() if 0 < count == max(read.values()))


def read_scalar(text: str, kind: Any, spelling: Spelling) -> Any:
    """Text as one of the `SCALARS`, or a ValueError."""
    if kind in NUMBERS:
        return _read_number(text, kind, spelling.marks)
    if kind in DATES:
        return _read_date(text, kind, spelling)
    if kind is time:
        return _read_time(text)
    if kind is timedelta:
        return _read_duration(text)
    if kind is bytes:
        return text.encode(errors="surrogateescape")
    if (truth := _TRUTHS.get(text.strip().lower())) is None:
        raise ValueError(f"{text!r:.80} is neither true nor false.")
    return truth


def _read_number(text: str, kind: Any, marks: str) -> Any:
    digits = text.replace(".", "", 1) if marks == "." and kind is not int else text
    if digits.isdecimal() and len(digits) < 100:
        return kind(text)
    readings = {found for mark in marks if (found := _number(text, mark)) is not None}
    if len(readings) > 1:
        options = " or ".join(str(each) for each in sorted(readings))
        raise ValueError(f"{text!r:.80} could be {options}. Give --decimal point or comma.")
    if not readings:
        raise ValueError(f"{text!r:.80} is not a number. Write one like 1234{marks[0]}5 or 12.")
    (value,) = readings
    if kind is int and value != int(value):
        raise ValueError(f"{text!r:.80} is not a whole number.")
    if kind is int and "e" in text.lower() and int(value.as_tuple().exponent) > 4:
        raise ValueError(f"{text!r:.80} looks rounded by a spreadsheet. Write every digit.")
    if kind is float and not math.isfinite(value):
        raise ValueError(f"{text!r:.80} is too large for a float.")
    return kind(value)


def _date(text: str, form: str | None) -> datetime | None:
    text = text.strip()
    try:
        if not form:
            return datetime.fromisoformat(text.upper())
        if "%M" not in form and (clock := _CLOCK.search(text)):
            day = datetime.strptime(text[: clock.start()], form)
            return datetime.combine(day, _read_time(clock[1]))
        return datetime.strptime(text, form)
    except (ValueError, re.error):
        return None


def _read_time(text: str) -> time:
    bare = "".join(text.upper().split())
    try:
        if bare.endswith(("AM", "PM")):
            form = ":".join(["%I", "%M", "%S"][: bare.count(":") + 1])
            return datetime.strptime(bare, f"{form}%p").time()
        # Without a colon, ISO 8601 would read 09.30 as a fraction of a second after nine.
        if ":" in bare:
            return time.fromisoformat(f"0{bare}" if bare[1:2] == ":" else bare)
    except ValueError:
        pass
    raise ValueError(f"{text!r:.80} is not a time of day like 09:30.")


def _read_duration(text: str) -> timedelta:
    try:
        if text.strip().upper().lstrip("-").startswith("P"):
            return msgspec.convert(text.strip(), timedelta)
        return timedelta(seconds=seconds(text, "duration"))
    except (InvalidOption, msgspec.ValidationError):
        raise ValueError(f"{text!r:.80} is not a duration like 90s, 5min or 1h 30m.") from None


def _read_date(text: str, kind: Any, spelling: Spelling) -> date:
    if not (spelling.iso and (found := _date(text, None))):
        readings = {day: form for form in spelling.date_formats if (day := _date(text, form))}
        if len(readings) > 1:
            days = " or ".join(str(day.date()) for day in readings)
            remedy = " or ".join(readings.values())
            raise ValueError(
                f"{text!r:.80} could be {days}. Write it so, or give a file --date-format {remedy}."
            )
        if not readings:
            usual = "2030-01-31, or like those around it. A file can have a --date-format"
            wanted = usual if spelling.iso else spelling.date_formats[0]
            raise ValueError(f"{text!r:.80} is not a date like {wanted}.")
        (found,) = readings
    if kind is datetime:
        return found
    if found.time() != datetime.min.time():
        raise ValueError(f"{text!r:.80} has a time of day, but the task takes a date.")
    return found.date()

"""Numbers, dates and truth values as people write them. Of two readings, neither is chosen."""

import math
import re
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct

NUMBERS = (int, float, Decimal)

_TRUTHS = dict.fromkeys(["true", "yes", "y", "t", "on", "1"], True) | dict.fromkeys(
    ["false", "no", "n", "f", "off", "0"], False
)
_PATTERNS = {
    mark: re.compile(
        rf"""([+-]?) ( [1-9]\d{{0,2}} (?:[{other}\s'\u2019]\d{{3}})+ | \d+ | (?=[{mark}]\d) )
        (?:[{mark}](\d*))? (e[+-]?\d{{1,3}})?""",
        re.VERBOSE | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}


class Spelling(Struct, frozen=True):
    """`marks` has each character that might be the decimal mark."""

    marks: str = "."
    date_format: str | None = None


def number(text: str, mark: str) -> Decimal | None:
    """The number, if `mark` is the decimal mark and any other one groups thousands."""
    parts = _PATTERNS[mark].fullmatch(text.strip().replace("\u2212", "-"))
    if not parts:
        return None
    sign, whole, fraction, exponent = parts.groups("")
    digits = whole if whole.isdecimal() else re.sub(r"\D", "", whole)
    return Decimal(f"{sign}{digits or 0}.{fraction}{exponent}")


def likely_marks(cells: Sequence[str], usual: str) -> str:
    """The decimal mark that reads most of a column. In a tie it is `usual`, unless in doubt."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    point, comma = (sum(number(cell, mark) is not None for cell in marked) for mark in ".,")
    if point != comma:
        return "." if point > comma else ","
    return ".," if any("," in cell for cell in marked) else usual


def read_scalar(text: str, kind: Any, spelling: Spelling) -> Any:
    """The value, or None if `kind` is not one of the types here. Bad text is a ValueError."""
    if kind in NUMBERS:
        return _read_number(text, kind, spelling.marks)
    if kind is bool:
        if (truth := _TRUTHS.get(text.strip().lower())) is None:
            raise ValueError(f"{text!r:.80} is neither true nor false.")
        return truth
    if kind in (date, datetime):
        return _read_date(text.strip(), kind, spelling.date_format)
    return text.encode() if kind is bytes else None


def _read_number(text: str, kind: Any, marks: str) -> Any:
    readings = {found for mark in marks if (found := number(text, mark)) is not None}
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


def _read_date(text: str, kind: Any, form: str | None) -> date:
    try:
        found = datetime.strptime(text, form) if form else datetime.fromisoformat(text.upper())
    except (ValueError, re.error):
        wanted = form or "2030-01-31. For a file, --date-format names another form"
        raise ValueError(f"{text!r:.80} is not a date like {wanted}.") from None
    if kind is datetime:
        return found
    if found.time() != datetime.min.time():
        raise ValueError(f"{text!r:.80} has a time of day, but the task takes a date.")
    return found.date()

"""CSV: the header names a task's parameters, and each row below it is a call."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from taskferry.cli.files import Rows, Source
from taskferry.cli.parameters import Call, Parameters, without_none
from taskferry.cli.spelling import NUMBERS
from taskferry.model.errors import InvalidArguments, suggestion

Line = tuple[int, list[str]]

_TYPES: dict[str, Any] = {
    each.__name__.lower(): each for each in (str, int, float, Decimal, bool, date, datetime)
} | {"json": Any}
_DELIMITERS = ",;\t|"
_TOP_LINES = 20
_LONGEST_CELL = 2**25
_WHOLE = re.compile(r"[+\u2212-]?[0-9]+")
_NUMBER = re.compile(r"[+\u2212-]?(?=[.,]?[0-9])[0-9]*([.,][0-9]+)?([eE][+-]?[0-9]+)?")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
# Postcodes and phone numbers, which would lose something as numbers.
_CODE = re.compile(r"0[0-9]+|\+[0-9]{7,}")


def read_sheet(text: str, source: Source, parameters: Parameters, shared: Call, rows: Rows) -> None:
    """Fill `rows` with a call or a problem for each row."""
    stated = re.match(r"sep=(.)\n", text, re.IGNORECASE)
    text = text[stated.end() - 1 :] if stated else text
    delimiter = _delimiter(source.delimiter or (stated and stated[1]), text, parameters)
    lines = _lines(text, delimiter, rows)
    start = _header_index(lines, parameters)
    for number, cells in lines[:start]:
        rows.remarks.append(f"Skipped line {number}, above the header: {' '.join(cells)!r:.60}")
    if not lines:
        return
    (top, headings), body = lines[start], lines[start + 1 :]
    if len(headings) > 1:
        # Files that were joined end to end repeat their header.
        body = [line for line in body if line[1] != headings]
    names = _names(top, headings, body, source, parameters, rows)
    if parameters.target and not rows.problems:
        try:
            parameters.target.check_arguments(len(shared[0]), {*shared[1], *names.values()})
        except InvalidArguments as error:
            rows.refuse(top, error)
    rows.raise_problems()
    body = [line for line in body if _fits(line, headings, names, parameters, rows)]
    rows.calls = {number: ([], {}) for number, _ in body}
    types = _stated_types(source, parameters, list(names.values()))
    for at, name in names.items():
        column = {number: cells[at] if at < len(cells) else "" for number, cells in body}
        kind = types.get(name, parameters.kind(name))
        if kind is Any and name not in types:
            kind = _evident_type(name, column, bool(source.decimal) or delimiter != ",", rows)
        # Where semicolons divide the cells, 1.234 may well be over a thousand.
        read = source.reader(column.values(), kind, ".," if delimiter == ";" else ".")
        _read_column(name, column, kind, read, parameters, rows)
    if body and not rows.problems:
        _refuse_totals(body[-1], rows)
    if not parameters.target:
        rows.remarks.append(f"Line {top} named the parameters: {', '.join(names.values())}.")
    for number, _ in rows.problems:
        rows.calls.pop(number, None)


def _delimiter(given: str | None, text: str, parameters: Parameters) -> str:
    if given:
        given = "\t" if given.lower() in ("tab", "\\t") else given
        if len(given) != 1 or given in '"\r\n':
            raise InvalidArguments(f"--delimiter {given!r} must be one character, or 'tab'.")
        return given
    top = [line for line in text.split("\n", _TOP_LINES)[:_TOP_LINES] if line.strip()]

    def fitness(delimiter: str) -> tuple[int, int]:
        split = [[cell.strip(' "') for cell in line.split(delimiter)] for line in top]
        known = (sum(parameters.match(cell) is not None for cell in cells) for cells in split)
        return max(known, default=0), len(split[0]) if split else 0

    return max(_DELIMITERS, key=fitness)


def _lines(text: str, delimiter: str, rows: Rows) -> list[Line]:
    """The rows that hold anything, each with the line on which it starts."""
    csv.field_size_limit(_LONGEST_CELL)
    # Space after a closing quote would be an error. Whole cells match, so none is altered inside.
    edge = re.escape(delimiter)
    text = re.sub(rf'(?m)(?<![^{edge}\n])( *"(?:[^"]++|"")*+")(?: +(?={edge}|$))?', r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    lines, number = [], 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                lines.append((number, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        rows.refuse(number, f"{error}. Check its quotes.")
        rows.raise_problems()
    return lines


def _header_index(lines: Sequence[Line], parameters: Parameters) -> int:
    """The first row that names a parameter, if only titles and comments come before it."""
    for index, (_, cells) in enumerate(lines[:_TOP_LINES]):
        if not cells[0].startswith("#") and any(map(parameters.match, cells)):
            # In a file of one column, a title could not be told from a row.
            return index if sum(map(bool, cells)) > 1 else 0
        if sum(map(bool, cells)) > 1 and not cells[0].startswith("#"):
            break
    return 0


def _names(
    top: int,
    headings: Sequence[str],
    body: Sequence[Line],
    source: Source,
    parameters: Parameters,
    rows: Rows,
) -> dict[int, str]:
    """The parameter that each column fills."""
    names: dict[int, str] = {}
    ignored = {name.strip().casefold() for name in source.ignore}
    for at, heading in enumerate(headings):
        if ignored & {heading.casefold(), str(at + 1)}:
            continue
        name = parameters.match(heading) or heading
        leave_out = f"To leave the column out, add --ignore {at + 1}."
        if not heading:
            if any(at < len(cells) and cells[at] for _, cells in body):
                rows.refuse(top, f"column {at + 1} has values but no name. {leave_out}")
        elif name in names.values():
            rows.refuse(top, f"two columns are named {name!r}. {leave_out}")
        elif name in parameters.named or (parameters.takes_any_name and name.isidentifier()):
            names[at] = name
        else:
            hint = (
                suggestion(name, parameters.named)
                if parameters.named
                else "The file must start with their names."
            )
            problem = f"the header has {heading!r:.60}, which is not a parameter of the task."
            rows.refuse(top, f"{problem} {hint} {leave_out}")
    return names


def _fits(
    line: Line, headings: Sequence[str], names: dict[int, str], parameters: Parameters, rows: Rows
) -> bool:
    number, cells = line
    if len(cells) == len(headings):
        return True
    absent = (name for at, name in names.items() if at >= len(cells))
    if any(cells[len(headings) :]) or not all(map(parameters.has_default, absent)):
        hint = " Quote any cell that holds the delimiter." * (len(cells) > len(headings))
        rows.refuse(number, f"it has {len(cells)} cell(s), and the header {len(headings)}.{hint}")
        return False
    return True


def _refuse_totals(last: Line, rows: Rows) -> None:
    number, cells = last
    if not any(map(_TOTAL.fullmatch, cells)):
        return
    *above, totals = (kwargs for _, kwargs in rows.calls.values())
    for name, total in totals.items():
        parts = [row.get(name) or 0 for row in above]
        numeric = above and all(type(each) in NUMBERS for each in (total, *parts))
        if numeric and math.isclose(total, sum(map(float, parts)), rel_tol=1e-4):
            rows.refuse(number, f"it adds up the {name} above, so it is not a job. Delete it.")
            return


def _stated_types(source: Source, parameters: Parameters, names: Sequence[str]) -> dict[str, Any]:
    types = {}
    for column, kind in source.types.items():
        if (name := parameters.match(column) or column) not in names:
            raise InvalidArguments(f"--type: no column is {column!r}. {suggestion(column, names)}")
        if (kind := kind.strip().lower()) not in _TYPES:
            raise InvalidArguments(f"--type: {kind!r} is not a type. {suggestion(kind, _TYPES)}")
        types[name] = _TYPES[kind]
    return types


def _evident_type(name: str, column: dict[int, str], commas: bool, rows: Rows) -> Any:
    """The type of a whole column that nothing declares. `commas` may be decimal marks."""
    cells = {number: cell for number, cell in column.items() if cell}
    if not cells or any(map(_CODE.fullmatch, cells.values())):
        return str
    if all(cell.lower() in ("true", "false") for cell in cells.values()):
        return bool | None
    odd = {number: cell for number, cell in cells.items() if not _NUMBER.fullmatch(cell)}
    if len(odd) * 2 > len(cells):
        return str
    odd = odd or {number: cell for number, cell in cells.items() if "," in cell and not commas}
    if odd:
        number = min(odd)
        rows.refuse(
            number,
            f"{name}: it is unclear whether this column is numbers, since it has "
            f"{odd[number]!r:.60}. Give --type {name}=float or --type {name}=str.",
        )
        return str
    return int | None if all(map(_WHOLE.fullmatch, cells.values())) else float | None


def _read_column(
    name: str,
    column: dict[int, str],
    kind: Any,
    read: Callable[[str], Any],
    parameters: Parameters,
    rows: Rows,
) -> None:
    bare, optional = without_none(kind), parameters.has_default(name)
    for number, cell in column.items():
        try:
            if cell:
                rows.calls[number][1][name] = read(cell)
            elif optional:
                continue
            elif bare is not kind or kind in (str, Any):
                rows.calls[number][1][name] = "" if kind is str else None
            else:
                raise ValueError("the cell is empty, and the task has no default for it.")
        except ValueError as error:
            rows.refuse(number, f"{name}: {error}")

"""`submit --from`: a file of rows becomes calls, or else a list of what is wrong on which line."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from taskferry.cli.parameters import (
    Call,
    Parameters,
    describe,
    from_json,
    read_json,
    text_reader,
    without_none,
)
from taskferry.cli.spelling import DATES, spelling_of
from taskferry.model.errors import InvalidArguments

_MOST_SHOWN = 20
_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json"}


class Source(Struct, frozen=True, kw_only=True):
    """A file, and what the user has said about it."""

    path: str
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    types: Mapping[str, str] = {}
    ignore: tuple[str, ...] = ()

    def reader(self, cells: Collection[str], kind: Any, usual_mark: str) -> Callable[[str], Any]:
        """Reads any of `cells`, which are all for one parameter, and so spelled alike."""
        bare = without_none(kind)
        read = text_reader(
            kind, spelling_of(cells, bare, usual_mark, self.decimal, self.date_format)
        )
        return cache(read) if bare in DATES else read


class Rows:
    """Calls and problems, each under its place in the file: a line, or an item of a JSON array."""

    def __init__(self, source: Source) -> None:
        self.name = "standard input" if source.path == "-" else source.path
        self.unit = "line"
        self.calls: dict[int, Call] = {}
        self.problems: list[tuple[int, str]] = []
        self.remarks: list[str] = []

    def refuse(self, place: int, problem: object) -> None:
        self.problems.append((place, str(problem)))

    def raise_problems(self) -> None:
        if not self.problems:
            return
        first = sorted(self.problems)[:_MOST_SHOWN]
        lines = [f"  {self.unit} {place}: {problem}" for place, problem in first]
        if more := len(self.problems) - len(first):
            lines.append(f"  and {more:,} more")
        raise InvalidArguments("\n".join([f"Nothing was submitted from {self.name}.", *lines]))


def read_rows(source: Source, parameters: Parameters, shared: Call) -> Rows:
    """Every row as a call, after the `shared` arguments. Any bad row refuses them all."""
    rows = Rows(source)
    text = _text(source, rows.name)
    form = source.format or _SUFFIXES.get(Path(source.path).suffix.lower())
    if form == "csv" or (form is None and not text.lstrip().startswith(("{", "["))):
        from taskferry.cli.sheets import read_sheet

        read_sheet(text, source, parameters, shared, rows)
    elif source.delimiter or source.types:
        raise InvalidArguments("--delimiter and --type are for CSV.")
    else:
        _read_values(_json_values(text, form, rows), source, parameters, len(shared[0]), rows)
    _complete(rows, parameters, shared)
    rows.raise_problems()
    if not rows.calls:
        raise InvalidArguments(f"There are no rows in {rows.name}, so nothing was submitted.")
    return rows


def _text(source: Source, name: str) -> str:
    try:
        with click.open_file(source.path, encoding=source.encoding or "utf-8-sig") as file:
            return str(file.read())
    except OSError as error:
        raise InvalidArguments(f"Cannot read {name}: {error.strerror}.") from None
    except LookupError:
        raise InvalidArguments(f"--encoding {source.encoding!r} is not an encoding.") from None
    except UnicodeError as error:
        raise InvalidArguments(
            f"Cannot read {name}: {error}. Save it as UTF-8 text, or name its --encoding."
        ) from None


def _json_values(text: str, form: str | None, rows: Rows) -> dict[int, Any]:
    first, _, rest = text.strip().partition("\n")
    try:
        opening = read_json(first)
    except ValueError:
        # A value that runs over several lines is the only one in its file.
        if rest and (first.rstrip() in ("[", "{") or form == "json"):
            return _json_items(text, rows)
    else:
        # Elsewhere, a lone array of plain values is the arguments of one job.
        lone = isinstance(opening, list) and not rest and form != "jsonl"
        if lone and (form or all(isinstance(item, dict) for item in opening)):
            return _json_items(text, rows)
    values = {}
    # Not splitlines(), which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line := line.strip():
                values[number] = read_json(line)
        except ValueError as error:
            rows.refuse(number, error)
    return values


def _json_items(text: str, rows: Rows) -> dict[int, Any]:
    try:
        whole = read_json(text)
    except ValueError as error:
        raise InvalidArguments(f"Nothing was submitted from {rows.name}: {error}") from None
    rows.unit = "item"
    return dict(enumerate(whole if isinstance(whole, list) else [whole], 1))


def _read_values(
    values: dict[int, Any], source: Source, parameters: Parameters, first: int, rows: Rows
) -> None:
    """An object holds keyword arguments, an array positional ones, and anything else is one."""
    columns: dict[str | int, dict[int, Any]] = defaultdict(dict)
    for place, value in values.items():
        rows.calls[place] = [], {}
        items = value if isinstance(value, list) else [value]
        for key, item in value.items() if isinstance(value, dict) else enumerate(items, first):
            if key not in source.ignore:
                columns[key][place] = item
    for key, column in columns.items():
        kind = parameters.kind(key)
        read = source.reader([each for each in column.values() if type(each) is str], kind, ".")
        for place, item in column.items():
            try:
                item = from_json(item, kind, read)
            except ValueError as error:
                rows.refuse(place, f"{describe(key)}: {error}")
            if isinstance(key, int):
                rows.calls[place][0].append(item)
            else:
                rows.calls[place][1][key] = item


def _complete(rows: Rows, parameters: Parameters, shared: Call) -> None:
    for place, (args, kwargs) in rows.calls.items():
        if shared[1] and (twice := kwargs.keys() & shared[1].keys()):
            rows.refuse(place, f"{min(twice)} is also given with --param.")
        args[:0] = shared[0]
        kwargs.update(shared[1])
        try:
            if parameters.target:
                parameters.target.check_arguments(len(args), kwargs)
        except InvalidArguments as error:
            rows.refuse(place, error)

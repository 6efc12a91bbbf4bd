"""`submit --from`: a file of rows becomes calls, or else a list of what is wrong on which line."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from taskferry.cli.parameters import Call, Parameters, describe, fit, read_json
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
    elif source.delimiter or source.decimal or source.date_format or source.types:
        raise InvalidArguments("--delimiter, --decimal, --date-format and --type are for CSV.")
    else:
        for place, value in _json_values(text, form, rows).items():
            try:
                rows.calls[place] = _json_call(value, source, parameters, len(shared[0]))
            except ValueError as error:
                rows.refuse(place, error)
    _complete(rows, parameters, shared)
    rows.raise_problems()
    if not rows.calls:
        raise InvalidArguments(f"There are no rows in {rows.name}, so nothing was submitted.")
    return rows


def _text(source: Source, name: str) -> str:
    try:
        data = sys.stdin.buffer.read() if source.path == "-" else Path(source.path).read_bytes()
        text = data.decode(source.encoding or "utf-8")
    except OSError as error:
        raise InvalidArguments(f"Cannot read {name}: {error.strerror}.") from None
    except LookupError:
        raise InvalidArguments(f"--encoding {source.encoding!r} is not an encoding.") from None
    except UnicodeError as error:
        raise InvalidArguments(
            f"Cannot read {name}: {error}. Save it as UTF-8 text, or name its --encoding."
        ) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _json_values(text: str, form: str | None, rows: Rows) -> dict[int, Any]:
    if form != "jsonl":
        try:
            whole = read_json(text)
        except ValueError:
            whole = None
        if isinstance(whole, list) and (form or all(isinstance(row, dict) for row in whole)):
            rows.unit = "item"
            return dict(enumerate(whole, 1))
    values = {}
    # Not splitlines(), which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line := line.strip():
                values[number] = read_json(line)
        except ValueError as error:
            rows.refuse(number, error)
    return values


def _json_call(value: Any, source: Source, parameters: Parameters, first: int) -> Call:
    def typed(key: str | int, item: Any) -> Any:
        try:
            return fit(item, parameters.kind(key))
        except ValueError as error:
            raise ValueError(f"{describe(key)}: {error}") from None

    if isinstance(value, dict):
        return [], {k: typed(k, item) for k, item in value.items() if k not in source.ignore}
    items = value if isinstance(value, list) else [value]
    return [typed(at, item) for at, item in enumerate(items, first)], {}


def _complete(rows: Rows, parameters: Parameters, shared: Call) -> None:
    for place, (args, kwargs) in rows.calls.items():
        if twice := kwargs.keys() & shared[1].keys():
            rows.refuse(place, f"{min(twice)} is also given with --param.")
        args[:0] = shared[0]
        kwargs.update(shared[1])
        try:
            if parameters.target:
                parameters.target.check_arguments(len(args), kwargs)
        except InvalidArguments as error:
            rows.refuse(place, error)

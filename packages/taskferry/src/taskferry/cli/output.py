"""Printing. Everything passes through `plain`, and only a terminal gets colour or cut lines."""

import json
import math
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

import click
import msgspec

from taskferry.cli.escaping import one_line, plain
from taskferry.model.durations import span
from taskferry.model.job import Outcome
from taskferry.model.state import State
from taskferry.model.text import redact

_COLOURS = {
    "running": "cyan",
    "succeeded": "green",
    "failed": "red",
    "timed_out": "red",
    "lost": "red",
    "expired": "yellow",
    "skipped": "yellow",
    "cancelled": "yellow",
}
_NARROWEST = 20

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def say(text: object) -> None:
    """Print what was asked for."""
    click.echo(plain(text))


def note(text: object) -> None:
    """Print a remark, where it stays out of a pipe."""
    click.echo(plain(text), err=True)


def say_json(value: object) -> None:
    """One line in a pipe. It is all ASCII, so a terminal has nothing to obey."""
    click.echo(json.dumps(jsonable(value), indent=2 if sys.stdout.isatty() else None))


def say_value(value: object, as_json: bool) -> None:
    """Print a job's result: text as it is, and anything else as JSON."""
    if isinstance(value, str) and not as_json:
        say(value)
    else:
        say_json(value)


def say_id(id: str, as_json: bool) -> None:
    say_value({"id": id} if as_json else id, as_json)


def jsonable(value: object) -> object:
    """The nearest that JSON has to any value."""
    if isinstance(value, Mapping):
        return {_key(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, int) and value.bit_length() > 10_000:
        # Python refuses to write so many decimal digits.
        return hex(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return jsonable(msgspec.to_builtins(value, enc_hook=str))


def _key(key: object) -> str:
    return simple if isinstance(simple := jsonable(key), str) else json.dumps(simple)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, for `click.echo`. In a terminal, the last one is cut to fit."""
    from rich.cells import cell_len, set_cell_size

    values: list[Sequence[object]] = [[header.upper() for header in headers], *rows]
    texts = [[cell(value) for value in row] for row in values]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    numeric = [any(type(value) is int for value in column) for column in zip(*values, strict=True)]
    if sys.stdout.isatty() and not numeric[-1]:
        room = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths[:-1])
        widths[-1] = min(widths[-1], max(room, _NARROWEST))
    lines = []
    for row, row_texts in zip(values, texts, strict=True):
        cells = []
        for value, text, width, right in zip(row, row_texts, widths, numeric, strict=True):
            if cell_len(text) > width:
                text = set_cell_size(text, width - 1) + "…"
            gap = " " * (width - cell_len(text))
            text = _coloured(value, text)
            cells.append(gap + text if right else text + gap)
        lines.append("  ".join(cells).rstrip())
    return "\n".join([click.style(lines[0], bold=True), *lines[1:]])


def fields(pairs: Mapping[str, object]) -> str:
    """One name and value a line, for `click.echo`. Those that are None are left out."""
    width = max(map(len, pairs)) + 1
    return "\n".join(
        f"{name + ':':{width}} {_coloured(value, cell(value))}"
        for name, value in pairs.items()
        if value is not None
    )


def cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    if type(value) is int:
        return f"{value:,}"
    return "-" if value is None else one_line(redact(str(value)))


def _coloured(value: object, text: str) -> str:
    colour = _COLOURS.get(value) if isinstance(value, State | Outcome) else None
    return click.style(text, fg=colour) if colour else text


def ago(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return f"{span(max(round((datetime.now(UTC) - moment).total_seconds()), 1))} ago"


def megabytes(size: int | None) -> str | None:
    return None if size is None else f"{size / 2**20:,.0f} MB"

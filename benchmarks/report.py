"""Results as Markdown."""

from collections.abc import Callable, Iterable

from benchmarks.results import Result, Results, Side
from benchmarks.rows import STORES
from benchmarks.sections import SECTIONS


def in_order(results: Results, section: str) -> dict[str, Result]:
    found = results.get(section, {})
    return {row.name: found[row.name] for row in SECTIONS[section] if row.name in found}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def amount(value: float, unit: str) -> str:
    return number(value) + (unit if unit in ("x", "%", "/s") else f" {unit}")


def time_each(side: Side) -> str:
    micros = 1e6 / side.median
    return amount(micros, "µs") if micros < 1000 else amount(micros / 1000, "ms")


def grid(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    headings = list(headings)
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def by_store(
    results: dict[str, Result],
    shared: dict[str, Callable[[Result], str]],
    headings: list[str],
    cells: Callable[[Result], list[str]],
) -> str:
    """One line for each kind of work, with the stores side by side."""
    lines: dict[str, dict[str, Result]] = {}
    for name, result in results.items():
        store, _, work = name.partition(" ")
        if store in STORES:
            lines.setdefault(work, {})[store] = result
        else:
            lines[name] = dict.fromkeys(STORES, result)

    def line(work: str, found: dict[str, Result]) -> Iterable[str]:
        yield work
        yield from (cell(next(iter(found.values()))) for cell in shared.values())
        for result in map(found.get, STORES):
            filled = [] if result is None else ["failed"] if result.failed else cells(result)
            yield from filled + [""] * (1 + len(headings) - len(filled))

    columns = [each for title in STORES.values() for each in (title, *headings)]
    return grid(["Work", *shared, *columns], (line(*each) for each in lines.items()))


def table(results: dict[str, Result]) -> str:
    def line(name: str, result: Result) -> Iterable[str]:
        yield name
        for side in result.sides:
            yield amount(side.median, result.unit) if side.samples else "failed"
            yield f"{side.spread:.0%}" if side.samples else ""
        yield "" if result.failed else amount(result.value, "x")
        yield amount(result.target, "x") if result.target else ""
        holds = result.target and (not result.failed and result.value >= result.target)
        yield "" if holds is None else "yes" if holds else "**no**"

    headings = ["Work", "Taskferry", "Spread", "Peer", "Spread", "Ratio", "Target", "Holds"]
    notes = {each.sides[1].name: each.sides[1].note for each in results.values()}
    return "\n\n".join(
        [
            grid(headings, (line(*each) for each in results.items())),
            "Figures are medians. Spread is the range of the rounds as a share of their median.",
            "\n".join(f"- **{name}:** {note}" for name, note in notes.items()),
        ]
    )


def scale(results: dict[str, Result]) -> str:
    def unit(result: Result) -> str:
        return "x" if len(result.sides) > 1 else result.unit

    def cells(result: Result) -> list[str]:
        figure, parts = amount(result.value, unit(result)), result.sides[0].samples[0]
        if isinstance(parts, dict) and len(parts) > 1:
            figure += f" (`{max(parts, key=parts.get)}`)"
        return [figure, "yes" if result.value <= result.target else "**no**"]

    limit = {"At most": lambda result: amount(result.target, unit(result))}
    return by_store(results, limit, ["Holds"], cells)


def wide(results: dict[str, Result]) -> str:
    def cells(result: Result) -> list[str]:
        growth = amount(result.value, "x")
        marked = growth if result.value <= result.target else f"**{growth}**"
        return [*map(time_each, result.sides), marked]

    size = {"Jobs": lambda result: f"{result.sides[0].count:,}"}
    return (
        by_store(results, size, ["At 10x", "Growth"], cells)
        + "\n\nGrowth is the time per item with ten times the jobs, as a multiple: 1x is linear."
    )


def soak(results: dict[str, Result]) -> str:
    def readings(result: Result) -> str:
        if result.failed:
            return "failed"
        rows = result.sides[0].samples[0]
        # The store fills during the first.
        second, last = rows[1], rows[-1]
        change = [amount(last[key] / second[key], "x") if second[key] else "" for key in last]
        lines = [map(number, row.values()) for row in rows]
        return grid(last, [*lines, ["Last against second", *change[1:]]])

    return "\n\n".join(f"{STORES[store]}:\n\n{readings(each)}" for store, each in results.items())


PARTS = {
    "table": ("Beside the peers", table),
    "scale": ("Scale and memory", scale),
    "wide": ("Interfaces and loads", wide),
    "soak": ("Soak", soak),
}


def markdown(results: Results) -> str:
    return "\n\n".join(
        f"## {title}\n\n{write(rows)}"
        for section, (title, write) in PARTS.items()
        if (rows := in_order(results, section))
    )

"""Medians, spread and ratios, as data and as a table."""

import statistics
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.table import Row


@dataclass(frozen=True)
class Summary:
    """One contender's figures for a row. Spread is the range as a share of the median."""

    name: str
    jobs: int
    samples: list[float]
    median: float | None
    spread: float | None
    note: str


@dataclass(frozen=True)
class Comparison:
    """`ratio` is how many times faster Taskferry is, for rates and for delays alike."""

    row: str
    unit: str
    taskferry: Summary
    peer: Summary
    ratio: float | None
    target: float | None
    holds: bool | None


def summarise(name: str, jobs: int, samples: list[float], note: str) -> Summary:
    if not samples:
        return Summary(name, jobs, samples, None, None, note)
    median = statistics.median(samples)
    return Summary(name, jobs, samples, median, (max(samples) - min(samples)) / median, note)


def compare(row: Row, ours: Summary, peer: Summary) -> Comparison:
    is_delay = row.figure == "wake"
    ratio = holds = None
    if ours.median and peer.median:
        ratio = peer.median / ours.median if is_delay else ours.median / peer.median
        holds = None if row.target is None else ratio >= row.target
    unit = "ms" if is_delay else "jobs/s"
    return Comparison(row.name, unit, ours, peer, ratio, row.target, holds)


def figure(summary: Summary, unit: str) -> list[str]:
    if summary.median is None:
        return ["failed", ""]
    median = f"{summary.median:.1f} ms" if unit == "ms" else f"{summary.median:,.0f}/s"
    return [median, f"{summary.spread:.0%}"]


def show(comparisons: list[Comparison]) -> None:
    table = Table(box=box.MARKDOWN)
    for heading in ("Row", "Taskferry", "Spread", "Peer", "Median", "Spread", "Ratio", "Target"):
        table.add_column(heading, justify="left" if heading in ("Row", "Peer") else "right")
    table.add_column("Holds")
    for each in comparisons:
        table.add_row(
            each.row,
            *figure(each.taskferry, each.unit),
            each.peer.name,
            *figure(each.peer, each.unit),
            "" if each.ratio is None else f"{each.ratio:.2f}x",
            "" if each.target is None else f"{each.target:g}x",
            {True: "yes", False: "NO", None: ""}[each.holds],
        )
    Console(width=140).print(table)
    print("Spread is the range of the rounds as a share of their median.\n")
    for name, note in {each.peer.name: each.peer.note for each in comparisons}.items():
        print(f"- {name}: {note}")

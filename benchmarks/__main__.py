"""Measure Taskferry, beside its peers and alone, and print Markdown that says which targets hold.

A filter is a section (table, scale, wide, soak or all), then any words that a row's name must
have: 'wide postgres cli'. Without a section it means the table: 'sqlite drain huey'.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from benchmarks import chart, report, results
from benchmarks.measure import Bench, TrialFailed
from benchmarks.results import Result, Results, Side
from benchmarks.rows import Row, Trial
from benchmarks.sections import SECTIONS

FEWEST_JOBS = 2
# The seconds after which a trial at full scale is given up.
TIMEOUT = 150


def read_arguments() -> tuple[dict[str, list[Row]], argparse.Namespace]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", help="the rows to run (default: table)")
    add("--rounds", type=int, help="measurements of each (default: 3 for the table, otherwise 1)")
    add("--scale", type=float, default=1, help="multiply the job counts by this")
    add("--minutes", type=float, default=10, help="the length of each soak (default: 10)")
    add("--json", type=Path, metavar="FILE", help="save each row here, beside those it holds")
    add("--chart", type=Path, metavar="FILE", help="draw the table's ratios as SVG")
    add("--report", action="store_true", help="run nothing, and report all that --json holds")
    add("--list", action="store_true", help="run nothing, and name the rows")
    options = parser.parse_intermixed_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (0 < options.scale <= 1000 and 0 < options.minutes <= 1440):
        parser.error("--scale must be above 0 and at most 1000, and --minutes at most 1440")
    for path in filter(None, [options.json, options.chart]):
        if not path.parent.is_dir() or path.is_dir():
            parser.error(f"{path} must name a file in a folder that exists")
    try:
        saved = options.json and results.load(options.json)
    except msgspec.DecodeError as error:
        parser.error(f"{options.json} does not hold benchmark results ({error}). Name another file")
    if options.report and not saved:
        parser.error("--report needs --json with the file of an earlier run")

    wanted = set()
    for text in options.filters or ["table"]:
        if not (found := set(matching(text))):
            parser.error(f"no row matches {text!r}. 'all --list' names them")
        wanted |= found
    chosen = {name: [r for r in rows if (name, r) in wanted] for name, rows in SECTIONS.items()}
    return {name: rows for name, rows in chosen.items() if rows}, options


def matching(text: str) -> Iterator[tuple[str, Row]]:
    words = text.lower().split()
    section = words.pop(0) if words and words[0] in [*SECTIONS, "all"] else "table"
    for name in SECTIONS if section == "all" else [section]:
        rows = SECTIONS[name]
        exact = [row for row in rows if row.name.lower().split() == words]
        for row in exact or [row for row in rows if all(w in row.name.lower() for w in words)]:
            yield name, row


def run(section: str, rows: list[Row], options: argparse.Namespace) -> Iterator[dict[str, Result]]:
    """Yield the results so far after each trial. One that fails in any round has no figures."""
    rounds = 1 if section == "soak" else options.rounds or (3 if section == "table" else 1)
    duration = max(round(60 * options.minutes), 1) if section == "soak" else 0
    figures: dict[Trial, list[dict[str, object]]] = {}

    def count(trial: Trial) -> int:
        return duration or max(FEWEST_JOBS, round(trial.count * options.scale))

    def side(row: Row, trial: Trial) -> Side:
        samples = [each[row.figure] for each in figures[trial]]
        return Side(trial.contender.name, trial.contender.note, count(trial), samples)

    trials = list(dict.fromkeys(trial for row in rows for trial in row.trials))
    with Bench() as bench:
        for number in range(rounds):
            # Alternate the order, so that neither side always follows the other.
            for trial in reversed(trials) if number % 2 else trials:
                if number and not figures[trial]:
                    continue
                who, began = trial.contender, time.monotonic()
                label = f"{who.module} {who.variant} {who.server or ''} {trial.probe} {trial.load}"
                print(
                    f"[{number + 1}/{rounds}]",
                    *label.split(),
                    count(trial),
                    end=" ",
                    file=sys.stderr,
                    flush=True,
                )
                try:
                    timeout = duration + TIMEOUT * max(options.scale, 1)
                    found = bench.measure(replace(trial, count=count(trial)), timeout)
                    figures.setdefault(trial, []).append(found)
                    print(f"({time.monotonic() - began:.1f} s)", file=sys.stderr)
                except TrialFailed as error:
                    figures[trial] = []
                    print(f"failed:\n{error}", file=sys.stderr)
                yield {
                    row.name: Result(row.unit, row.target, [side(row, t) for t in row.trials])
                    for row in rows
                    if all(each in figures for each in row.trials)
                }


def main() -> int:
    chosen, options = read_arguments()
    if options.list:
        print(*(f"{name} {row.name}" for name, rows in chosen.items() for row in rows), sep="\n")
        return 0
    measured: Results = {}
    for section, rows in {} if options.report else chosen.items():
        for so_far in run(section, rows, options):
            measured[section] = so_far
            if options.json:
                results.save(options.json, measured)
    everything = results.load(options.json) if options.json else measured
    print(report.markdown(everything if options.report else measured))
    if options.chart:
        options.chart.write_text(chart.svg(everything))
    return any(result.failed for rows in measured.values() for result in rows.values())


if __name__ == "__main__":
    sys.exit(main())

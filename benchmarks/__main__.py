"""Measure Taskferry beside its peers, in turns, and say whether each speed target holds."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.measure import TrialFailed, job_count, measure
from benchmarks.report import Summary, compare, show, summarise
from benchmarks.table import ROWS, Row, Trial

Results = dict[Trial, list[dict[str, float]]]


def read_arguments() -> tuple[list[Row], argparse.Namespace]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "filters", nargs="*", help="run rows with every word of any filter, such as 'sqlite drain'"
    )
    parser.add_argument("--rounds", type=int, default=3, help="measurements of each (default 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiply the job counts by this")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    options = parser.parse_intermixed_args()
    if options.rounds < 1 or not 0 < options.scale <= 1000:
        parser.error("--rounds must be at least 1, and --scale above 0 and at most 1000")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    wanted = [text.lower().split() for text in options.filters or [""]]
    rows = [row for row in ROWS if any(all(w in row.name for w in words) for words in wanted)]
    if not rows:
        parser.error("no row matches. Rows: " + "; ".join(dict.fromkeys(r.name for r in ROWS)))
    return rows, options


def run(rows: list[Row], rounds: int, scale: float) -> Results:
    """Each trial's figures by round. One that fails in any round has none."""
    results: Results = {trial: [] for row in rows for trial in (row.ours, row.peer)}
    for number in range(rounds):
        # Alternate the order, so that neither side always follows the other.
        for trial in reversed(results) if number % 2 else results:
            if number and not results[trial]:
                continue
            who = trial.contender
            label = " ".join(filter(None, [who.module, who.variant, who.server, trial.load]))
            print(f"[{number + 1}/{rounds}] {label}", file=sys.stderr)
            try:
                results[trial].append(measure(trial, scale))
            except TrialFailed as error:
                results[trial].clear()
                print(error, file=sys.stderr)
    return results


def main() -> int:
    rows, options = read_arguments()
    results = run(rows, options.rounds, options.scale)

    def summary(row: Row, trial: Trial) -> Summary:
        samples = [figures[row.figure] for figures in results[trial]]
        who = trial.contender
        return summarise(who.name, job_count(trial, options.scale), samples, who.note)

    comparisons = [compare(row, summary(row, row.ours), summary(row, row.peer)) for row in rows]
    show(comparisons)
    if options.json:
        options.json.write_text(json.dumps([asdict(each) for each in comparisons], indent=2))
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())

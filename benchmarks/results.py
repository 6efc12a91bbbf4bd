"""The figures of each row, and the JSON file that gathers them over several runs."""

import os
import statistics
from pathlib import Path
from typing import Any

import msgspec


class Side(msgspec.Struct):
    """One trial's figure in each round. Where that is a figure for each page, the worst counts."""

    name: str
    note: str
    count: int
    samples: list[Any]

    @property
    def values(self) -> list[float]:
        return [max(each.values()) if isinstance(each, dict) else each for each in self.samples]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def spread(self) -> float:
        """The range of the rounds, as a share of their median."""
        return (max(self.values) - min(self.values)) / self.median


class Result(msgspec.Struct):
    unit: str
    target: float | None
    sides: list[Side]

    @property
    def failed(self) -> bool:
        return not all(side.samples for side in self.sides)

    @property
    def value(self) -> float:
        """The figure of one side, or how many times faster the first of two is."""
        if len(self.sides) == 1:
            return self.sides[0].median
        # Round by round, since a machine's speed drifts.
        pairs = zip(*(side.values for side in self.sides), strict=False)
        return statistics.median(a / b if self.unit == "/s" else b / a for a, b in pairs)


# By section, then by row.
Results = dict[str, dict[str, Result]]


def load(path: Path) -> Results:
    return msgspec.json.decode(path.read_bytes(), type=Results) if path.exists() else {}


def save(path: Path, results: Results) -> None:
    """Put these rows in the file, and leave its others as they are."""
    merged = load(path)
    for section, rows in results.items():
        merged.setdefault(section, {}).update(rows)
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(merged)) + b"\n")
    draft.replace(path)

"""The geometry of the charts. Coordinates are percentages, so that they fit any width."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

# Each has a round half too, for the middle grid line.
_COUNTS = [
    2,
    4,
    6,
    8,
    *(step * 10**e for e in range(12) for step in (10, 12, 16, 20, 30, 40, 60, 80)),
]
_SECONDS = [
    *(step * 10.0**power for power in range(-3, 0) for step in (2, 4, 10)),
    *(step * unit for unit in (1, 60) for step in (2, 4, 10, 20, 40, 60)),
    *(step * 3600 for step in (2, 4, 8, 12, 24)),
    *(step * 86400 for step in _COUNTS),
]


@dataclass(frozen=True)
class Line:
    """SVG paths for a series. A gap in the data is a gap in the line."""

    stroke: str
    area: str


def count_ceiling(values: Sequence[int]) -> float:
    """The top of an axis for these counts."""
    return _ceiling(values, _COUNTS)


def time_ceiling(values: Sequence[float | None]) -> float:
    """The top of an axis for these seconds."""
    return _ceiling([value or 0 for value in values], _SECONDS)


def _ceiling(values: Sequence[float], rounds: Sequence[float]) -> float:
    highest = max(values)
    return next((top for top in rounds if top >= highest), highest)


def line(values: Sequence[float | None], top: float) -> Line:
    stroke, area = "", ""
    for missing, run in groupby(enumerate(values), lambda point: point[1] is None):
        if missing:
            continue
        points = [
            (f"{(at + 0.5) * 100 / len(values):.2f}", f"{100 - (value or 0) * 100 / top:.2f}")
            for at, value in run
        ]
        path = "M" + "L".join(map(",".join, points))
        # With round caps, "h0" makes a lone point a dot.
        stroke += f"{path}h0"
        area += f"{path}V100H{points[0][0]}Z"
    return Line(stroke, area)

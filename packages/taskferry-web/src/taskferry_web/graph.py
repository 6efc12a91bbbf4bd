"""Laying a workflow out from left to right, with each step to the right of its parents."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Protocol

from taskferry import State

WIDTH, HEIGHT = 184, 54
_COLUMN_GAP, _ROW_GAP, _LANE, _MARGIN = 52, 18, 6, 20
# More steps of one task than this, side by side, are drawn as one box.
_MOST_ALIKE = 6
_FAILURES_KEPT_APART = 3
_MOST_BOXES = 120


class Step(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def task(self) -> str: ...
    @property
    def state(self) -> State: ...
    @property
    def parents(self) -> Sequence[str]: ...


@dataclass(eq=False)
class Box:
    """One or more steps. With none, it holds a lane open for edges that cross its column."""

    column: int
    steps: list[Step] = field(default_factory=list)
    parents: list["Box"] = field(default_factory=list)
    onward: "Box | None" = None
    y: float = 0

    @property
    def x(self) -> int:
        return _MARGIN + self.column * (WIDTH + _COLUMN_GAP)

    @property
    def height(self) -> int:
        return HEIGHT if self.steps else _LANE

    @property
    def middle(self) -> float:
        return self.y + self.height / 2

    @property
    def counts(self) -> Counter[State]:
        return Counter(step.state for step in self.steps)


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    edges: list[str]
    width: float
    height: float

    @property
    def steps(self) -> int:
        return sum(len(box.steps) for box in self.boxes)


def draw(steps: Sequence[Step]) -> Drawing:
    """`steps` has parents before their children."""
    boxes = _fold(steps)[:_MOST_BOXES]
    columns: dict[int, list[Box]] = defaultdict(list)
    home = {step.id: box for box in boxes for step in box.steps}
    for box in boxes:
        columns[box.column].append(box)
        parents = (home[id] for step in box.steps for id in step.parents if id in home)
        box.parents = [_reach(each, box.column - 1, columns) for each in dict.fromkeys(parents)]
    tallest = max(map(_height, columns.values()), default=0)
    for _, column in sorted(columns.items()):
        # Near its parents, which keeps edges from crossing.
        column.sort(key=lambda box: fmean([parent.middle for parent in box.parents] or [0]))
        y = _MARGIN + (tallest - _height(column)) / 2
        for box in column:
            box.y, y = y, y + box.height + _ROW_GAP
    edges = [
        _edge(each, box) for boxes in columns.values() for box in boxes for each in box.parents
    ]
    right = max((box.x + WIDTH for box in boxes), default=0)
    return Drawing(boxes, edges, right + _MARGIN, tallest + 2 * _MARGIN)


def _fold(steps: Sequence[Step]) -> list[Box]:
    depth: dict[str, int] = {}
    alike: dict[tuple[int, str], list[Step]] = defaultdict(list)
    for step in steps:
        depth[step.id] = 1 + max((depth.get(id, -1) for id in step.parents), default=-1)
        alike[depth[step.id], step.task].append(step)
    boxes = []
    for (column, _), group in sorted(alike.items(), key=lambda item: item[0][0]):
        apart = group
        if len(group) > _MOST_ALIKE:
            apart = [step for step in group if step.state is State.FAILED][:_FAILURES_KEPT_APART]
            boxes.append(Box(column, [step for step in group if step not in apart]))
        boxes += [Box(column, [step]) for step in apart]
    return boxes


def _reach(box: Box, column: int, columns: dict[int, list[Box]]) -> Box:
    """The box itself or, if it stands further left, its lane through this column."""
    while box.column < column:
        if box.onward is None:
            box.onward = Box(box.column + 1, parents=[box])
            columns[box.column + 1].append(box.onward)
        box = box.onward
    return box


def _height(column: Sequence[Box]) -> int:
    return sum(box.height + _ROW_GAP for box in column) - _ROW_GAP


def _edge(parent: Box, child: Box) -> str:
    start, bend = parent.x + WIDTH, child.x - _COLUMN_GAP / 2
    curve = f"C{bend},{parent.middle} {bend},{child.middle} {child.x},{child.middle}"
    arrow_or_lane = "m-6,-4l6,4l-6,4" if child.steps else f"h{WIDTH}"
    return f"M{start},{parent.middle}{curve}{arrow_or_lane}"

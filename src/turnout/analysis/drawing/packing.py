"""Stacks items that span columns, so that none overlap and each is level with the items that it is joined to."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

# The first pass knows only what lies to the left. Later ones move first tasks next to what they lead to.
_PASSES = 3


@dataclass(eq=False)
class Item:
    """A box, lane or group in the columns from `first` to `last`. Its height includes the space around it."""

    first: int
    last: int
    height: float
    top: float = 0.0
    # How far the middle of what it holds is below its own middle.
    lean: float = 0.0
    before: list["Tie"] = field(default_factory=list)
    after: list["Tie"] = field(default_factory=list)

    @property
    def bottom(self) -> float:
        return self.top + self.height


class Tie(NamedTuple):
    """The line between two items is level if the top of this one is `shift` below the other's."""

    other: Item
    shift: float


def tie(left: Item, leaves_at: float, right: Item, enters_at: float) -> None:
    right.before.append(Tie(left, leaves_at - enters_at))
    left.after.append(Tie(right, enters_at - leaves_at))


def pack(items: Sequence[Item]) -> float:
    """Sets the top of each, from 0 down, and returns the height of them all."""
    columns: dict[int, list[Item]] = defaultdict(list)
    for item in items:
        columns[item.first].append(item)
    for number in range(_PASSES):
        passing: list[Item] = []
        for column in sorted(columns):
            passing = [item for item in passing if item.last >= column]
            targets = {item: _target_top(item, looks_ahead=number > 0) for item in columns[column]}
            _place(targets, sorted(passing, key=lambda item: item.top))
            passing += columns[column]
    highest = min((item.top for item in items), default=0)
    for item in items:
        item.top -= highest
    return max((item.bottom for item in items), default=0)


def _target_top(item: Item, *, looks_ahead: bool) -> float:
    """The top at which the item would be level with those that it is joined to."""
    ties = [each for each in item.before if each.other.first < item.first] or (item.after if looks_ahead else [])
    if ties:
        return fmean(each.other.top + each.shift for each in ties)
    # What is joined to nothing keeps its place, and so the order of the file.
    return item.top if looks_ahead else -item.height / 2


def _place(targets: dict[Item, float], obstacles: Sequence[Item]) -> None:
    edges = [-math.inf, *(edge for item in obstacles for edge in (item.top, item.bottom)), math.inf]
    gaps = [_Gap(top, bottom) for top, bottom in zip(edges[::2], edges[1::2], strict=True) if bottom - top >= 1]
    for item in sorted(targets, key=lambda item: round(targets[item] + item.height / 2 + item.lean)):
        roomy = (gap for gap in gaps if gap.room >= item.height)
        min(roomy, key=lambda gap: gap.distance(targets[item], item.height)).add(item)
    for gap in gaps:
        gap.settle(targets)


class _Gap:
    def __init__(self, top: float, bottom: float) -> None:
        self._top, self._bottom = top, bottom
        self._items: list[Item] = []
        self.room = bottom - top

    def distance(self, top: float, height: float) -> float:
        return max(self._top - top, top + height - self._bottom, 0)

    def add(self, item: Item) -> None:
        self._items.append(item)
        self.room -= item.height

    def settle(self, targets: dict[Item, float]) -> None:
        """Places the items in order, as close to their targets as they fit."""
        stacked, height = [], 0.0
        for item in self._items:
            stacked.append(height)
            height += item.height
        slack = _rising(targets[item] - above for item, above in zip(self._items, stacked, strict=True))
        for item, above, start in zip(self._items, stacked, slack, strict=True):
            item.top = above + max(self._top, min(start, self._bottom - height))


def _rising(values: Iterable[float]) -> list[float]:
    """The closest sequence that never falls: neighbours that are out of order share their mean."""
    pools: list[tuple[float, int]] = []
    for total in values:
        count = 1
        while pools and pools[-1][0] / pools[-1][1] > total / count:
            earlier, more = pools.pop()
            total, count = total + earlier, count + more
        pools.append((total, count))
    return [total / count for total, count in pools for _ in range(count)]

"""Where the boxes of an outline go: in columns from left to right, with each open group a rectangle of its own.

An arrow that passes over columns has a lane through them, which is stacked like a box. So no arrow runs under a box.
"""

import itertools
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

from turnout.analysis.drawing import packing
from turnout.analysis.drawing.outline import Arrow, Box, Outline
from turnout.analysis.drawing.packing import Item

BOX_HEIGHT = 44
LONGEST_TITLE, LONGEST_LABEL = 36, 24
_ROW, _LANE, _COLUMN_GAP, _MARGIN = BOX_HEIGHT + 16, 12, 52, 20
_WIDEST_GAP = 280
_GROUP_HEAD, _GROUP_FOOT, _GROUP_SIDE, _GROUP_GAP = 22, 4, 12, 7
# The widths of a character, in the fixed-width type of titles and of notes.
TITLE_CHARACTER, _NOTE_CHARACTER = 7.8, 6.6

Point = tuple[int, int]


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Layout(NamedTuple):
    width: int
    height: int
    # These two are in the order of the outline.
    boxes: list[Rectangle]
    # An arrow curves from its first point to the second, runs straight to the third, curves again, and so on.
    arrows: list[list[Point]]
    groups: dict[str, Rectangle]
    # The most arrows that leave or enter one box.
    fan: int


class _Placed(NamedTuple):
    item: Item
    # The groups that contain it, outermost first.
    path: tuple[str, ...]


@lru_cache(maxsize=32)
def lay_out(outline: Outline) -> Layout:
    return _LayoutBuilder(outline).layout()


def _columns(outline: Outline) -> list[int]:
    """Assigns each box a column. Folding groups can create a cycle, and one of its arrows then runs backwards."""
    count = len(outline.boxes)
    targets: list[list[int]] = [[] for _ in range(count)]
    waiting = [0] * count
    for arrow in outline.arrows:
        targets[arrow.source].append(arrow.target)
        waiting[arrow.target] += 1
    sources = [box for box in range(count) if not waiting[box]]
    columns, ready, done, unforced = [0] * count, list(sources), set[int](), iter(range(count))
    while len(done) < count:
        box = ready.pop() if ready else next(each for each in unforced if each not in done)
        done.add(box)
        for target in (each for each in targets[box] if each not in done):
            columns[target] = max(columns[target], columns[box] + 1)
            waiting[target] -= 1
            ready += [] if waiting[target] else [target]
    for box in sources:
        columns[box] = min((columns[target] for target in targets[box]), default=1) - 1
    return columns


def _width(box: Box) -> float:
    title = min(len(box.title), LONGEST_TITLE) * TITLE_CHARACTER + 16 * box.is_group
    # The second line also has a duration or counts, which must fit without the picture changing as a run goes on.
    status = 14 if box.is_group or box.is_mapped else 7
    return 46 + max(title, (len(box.note) + 3 * bool(box.note) + status) * _NOTE_CHARACTER)


class _LayoutBuilder:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._paths: dict[str | None, tuple[str, ...]] = {None: ()}
        for group, parent in outline.groups:
            self._paths[group] = (*self._paths[parent], group)
        self._held: dict[str | None, list[Item]] = defaultdict(list)
        self._groups: dict[str, Item] = {}
        self._boxes = [self._add_box(*each) for each in zip(outline.boxes, _columns(outline), strict=True)]
        self._routes = [self._route(arrow) for arrow in outline.arrows]
        leaving = Counter(arrow.source for arrow in outline.arrows)
        entering = Counter(arrow.target for arrow in outline.arrows)
        self._fans = [max(leaving[box], entering[box]) for box in range(len(self._boxes))]

    def layout(self) -> Layout:
        height = self._stack()
        lefts, widths = self._across()
        depth = max(map(len, self._paths.values()))

        def middle(placed: _Placed) -> int:
            return round(_MARGIN + self._middle_within(placed, 0))

        def sides(item: Item) -> tuple[int, int]:
            return lefts[item.first], lefts[item.last] + widths[item.last]

        boxes = [
            Rectangle(lefts[box.item.first], middle(box) - BOX_HEIGHT // 2, widths[box.item.first], BOX_HEIGHT)
            for box in self._boxes
        ]
        arrows = [[(x, middle(stop)) for stop in route for x in sides(stop.item)][1:-1] for route in self._routes]
        groups = {}
        for group, item in self._groups.items():
            path, (left, right) = self._paths[group], sides(item)
            side = _GROUP_SIDE * (depth - len(path) + 1)
            top = middle(_Placed(item, path[:-1])) - round(item.height / 2) + _GROUP_GAP
            groups[group] = Rectangle(left - side, top, right - left + 2 * side, round(item.height) - 2 * _GROUP_GAP)
        width = (lefts[-1] + widths[-1] + lefts[0]) if lefts else 2 * _MARGIN
        return Layout(width, round(height) + 2 * _MARGIN, boxes, arrows, groups, max(self._fans, default=0))

    def _add_box(self, box: Box, column: int) -> _Placed:
        path = self._paths[box.group]
        for group in path:
            if group not in self._groups:
                self._groups[group] = self._add(column, column, 0, self._paths[group][:-1]).item
            around = self._groups[group]
            around.first, around.last = min(around.first, column), max(around.last, column)
        return self._add(column, column, _ROW, path)

    def _add(self, first: int, last: int, height: float, path: tuple[str, ...]) -> _Placed:
        self._held[path[-1] if path else None].append(item := Item(first, last, height))
        return _Placed(item, path)

    def _route(self, arrow: Arrow) -> list[_Placed]:
        """The arrow's two boxes and, between them, a lane in each group that it passes through."""
        source, target = self._boxes[arrow.source], self._boxes[arrow.target]
        shared = _shared(source.path, target.path)
        lanes, column, end = [], source.item.last + 1, target.item.first - 1
        stretches = [
            (source.path[:n], self._groups[source.path[n - 1]].last) for n in range(len(source.path), shared, -1)
        ]
        stretches += [
            (target.path[:n], self._groups[target.path[n]].first - 1) for n in range(shared, len(target.path))
        ]
        for path, last in [*stretches, (target.path, end)]:
            if column <= (last := min(last, end)):
                lanes.append(self._add(column, last, _LANE, path))
                column = last + 1
        return [source, *lanes, target]

    def _stack(self) -> float:
        """Stacks each group's items, innermost first, since they give its height. Returns the total height."""
        ties: dict[str | None, list[tuple[_Placed, _Placed]]] = defaultdict(list)
        for route in self._routes:
            for left, right in itertools.pairwise(route):
                shared = _shared(left.path, right.path)
                ties[left.path[shared - 1] if shared else None].append((left, right))
        height = 0.0
        for group, path in sorted(self._paths.items(), key=lambda each: -len(each[1])):
            for left, right in ties[group]:
                packing.tie(*self._seen_from(left, len(path)), *self._seen_from(right, len(path)))
            height = packing.pack(self._held[group])
            if group:
                self._groups[group].height = height + _GROUP_HEAD + _GROUP_FOOT + 2 * _GROUP_GAP
                self._groups[group].lean = (_GROUP_HEAD - _GROUP_FOOT) / 2
        return height

    def _seen_from(self, placed: _Placed, depth: int) -> tuple[Item, float]:
        """The item, or the group that contains it, at that depth, and how far below its top the item's middle is."""
        if len(placed.path) == depth:
            return placed.item, placed.item.height / 2
        return self._groups[placed.path[depth]], _GROUP_GAP + _GROUP_HEAD + self._middle_within(placed, depth + 1)

    def _middle_within(self, placed: _Placed, depth: int) -> float:
        above = sum(self._groups[group].top + _GROUP_GAP + _GROUP_HEAD for group in placed.path[depth:])
        return above + placed.item.top + placed.item.height / 2

    def _across(self) -> tuple[list[int], list[int]]:
        """The left side and the width of each column."""
        count = max((box.item.first + 1 for box in self._boxes), default=0)
        side = _GROUP_SIDE * max(map(len, self._paths.values()))
        widths, gaps = [0] * count, [_COLUMN_GAP] * count
        for placed, fan in zip(self._boxes, self._fans, strict=True):
            # The arrows of a wide fan need room to part.
            for column in range(max(0, placed.item.first - 1), placed.item.first + 1):
                gaps[column] = max(gaps[column], min(fan * _LANE, _WIDEST_GAP))
        for box, placed in zip(self._outline.boxes, self._boxes, strict=True):
            widths[placed.item.first] = max(widths[placed.item.first], round(_width(box)))
        for arrow in self._outline.arrows:
            if arrow.label:
                column = self._boxes[arrow.target].item.first - 1
                gaps[column] = max(gaps[column], round(min(len(arrow.label), LONGEST_LABEL) * _NOTE_CHARACTER) + 40)
        for column in {item.first - 1 for item in self._groups.values()}:
            gaps[column] += side
        for column in {item.last for item in self._groups.values()}:
            gaps[column] += side
        steps = (width + gap for width, gap in zip(widths, gaps, strict=True))
        return list(itertools.accumulate(steps, initial=_MARGIN + side))[:count], widths


def _shared(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    """The number of groups that two paths have in common. Once they differ, they never match again."""
    return sum(mine == theirs for mine, theirs in zip(one, other, strict=False))

"""A graph as SVG: the same for the web pages and for `turnout graph`."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from importlib import resources

from turnout.analysis.drawing import display_state
from turnout.analysis.drawing.display_state import DisplayState
from turnout.analysis.drawing.glyphs import GLYPHS
from turnout.analysis.drawing.layout import LONGEST_LABEL, LONGEST_TITLE, TITLE_CHARACTER, Point, Rectangle, lay_out
from turnout.analysis.drawing.outline import Arrow, Box, Outline, outline, short_name
from turnout.analysis.summary import duration
from turnout.core.graph import Graph
from turnout.core.states import TaskState

_NOT_REACHED = (TaskState.PENDING, TaskState.SKIPPED, TaskState.UPSTREAM_FAILED)
_MOST_COUNTS = 3
# More bold arrows than this at one box would merge into a black bar.
_MOST_BOLD = 12


@dataclass(frozen=True)
class View:
    """How to draw a graph. With no `states`, the DAG is drawn without a run."""

    states: Mapping[str, DisplayState] | None = None
    folded: Collection[str] = ()
    selected: str | None = None
    # The tasks to highlight: the selected one, and those that caused its state.
    lit: Collection[str] = field(default_factory=set)
    link_to_task: Callable[[str], str] | None = None
    # Where a click on a group leads, to fold or unfold it.
    link_to_fold: Callable[[str], str] | None = None


def stylesheet() -> str:
    return resources.files(__package__).joinpath("drawing.css").read_text("utf-8")


def as_file(graph: Graph) -> str:
    return draw(graph, View(), style=stylesheet())


def draw(graph: Graph, view: View, *, style: str = "") -> str:
    return draw_outline(outline(graph, view.folded), graph.dag_id, view, style=style)


def draw_outline(shown: Outline, name: str, view: View, *, style: str = "") -> str:
    layout, notes = lay_out(shown), dict(shown.notes)
    titles = {group: short_name(group, parent) for group, parent in shown.groups}
    size = f'width="{layout.width}" height="{layout.height}" viewBox="0 0 {layout.width} {layout.height}"'
    arrows = zip(shown.arrows, layout.arrows, strict=True)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="drawing{" tracing" * (len(view.lit) > 1)}" {size} '
        f'role="group" aria-label="The graph of {escape(name)}">',
        f"<style>{style}</style>" if style else "",
        "<defs>",
        *(f'<path id="g-{name}" fill-rule="evenodd" d="{path}"/>' for name, path in GLYPHS.items() if view.states),
        "</defs>",
        *(_group(group, titles[group], notes.get(group, ""), place, view) for group, place in layout.groups.items()),
        f'<g class="arrows{" crowded" * (layout.fan > _MOST_BOLD)}" fill="none" stroke="#8a94a3">',
        *(_arrow(arrow, points, view) for arrow, points in arrows),
        "</g>",
        *(_label(arrow, points) for arrow, points in zip(shown.arrows, layout.arrows, strict=True)),
        '<g class="boxes">',
        *(_box(box, place, view) for box, place in zip(shown.boxes, layout.boxes, strict=True)),
        "</g></svg>",
    ]
    return "".join(parts)


def _group(group: str, title: str, note: str, place: Rectangle, view: View) -> str:
    x, y, width, height = place
    fits = int((width - 30) / TITLE_CHARACTER)
    # In a narrow group, the note is only in the tooltip.
    rule = f' <tspan class="rule">{escape(note)}</tspan>' if note and len(title) + len(note) < fits else ""
    name = f'<text x="{x + 10}" y="{y + 17}">{"▾ " * bool(view.link_to_fold)}{_text(title, fits)}{rule}</text>'
    if view.link_to_fold:
        name = f'<a href="{escape(view.link_to_fold(group))}"><title>Fold {escape(group)}</title>{name}</a>'
    frame = f'<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="10" fill="none"/>'
    return f'<g class="group">{f"<title>{escape(note)}</title>" if note else ""}{frame}{name}</g>'


def _arrow(arrow: Arrow, points: list[Point], view: View) -> str:
    path = [f"M{points[0][0]} {points[0][1]}"]
    for (x, y), (to_x, to_y) in zip(points[::2], points[1::2], strict=True):
        bend = (to_x - x) // 2 if to_x > x else 60
        path += [f"H{x}"] * (len(path) > 1)
        path.append(f"H{to_x}" if y == to_y else f"C{x + bend} {y} {to_x - bend - 6} {to_y} {to_x - 6} {to_y}h6")
    kinds = [_arrow_class(arrow, view.states)] if view.states is not None else []
    kinds += ["lit"] * any(upstream in view.lit and task in view.lit for upstream, task in arrow.edges)
    named = f' class="{" ".join(kinds)}"' if kinds else ""
    # Dashes would break up the head.
    head = "" if kinds == ["passed"] else "m-6-4l5 4-5 4"
    return f'<path{named} d="{"".join(path)}{head}"/>'


def _arrow_class(arrow: Arrow, known: Mapping[str, DisplayState]) -> str:
    """The CSS class that shows whether the run took this arrow."""
    states = [[known[end].state if end in known else TaskState.PENDING for end in edge] for edge in arrow.edges]
    if any(before.finished and before not in _NOT_REACHED and after not in _NOT_REACHED for before, after in states):
        return "taken"
    return "passed" if all(TaskState.SKIPPED in ends for ends in states) else "open"


def _label(arrow: Arrow, points: list[Point]) -> str:
    """An optional arrow has it at its start, since at a join it could belong to any of the arrows."""
    (x, y), kind = (points[0], "label start") if arrow.is_optional else (points[-1], "label")
    x += 6 if arrow.is_optional else -12
    return f'<text class="{kind}" x="{x}" y="{y - 7}">{_text(arrow.label, LONGEST_LABEL)}</text>' if arrow.label else ""


def _box(box: Box, place: Rectangle, view: View) -> str:
    known = view.states or {}
    display = display_state.together(known[each] for each in box.task_ids if each in known) if view.states else None
    is_selected = not box.is_group and box.id == view.selected
    kinds = [display.state.value] if display else []
    kinds += ["lit"] * any(each in view.lit for each in box.task_ids) + ["selected"] * is_selected
    link = view.link_to_fold if box.is_group else view.link_to_task
    tag, target = ("a", f' href="{escape(link(box.id))}" data-id="{escape(box.id)}"') if link else ("g", "")
    opening = f'<{tag} class="{" ".join(["box", *kinds])}"{target} transform="translate({place.x} {place.y})">'
    hint = escape(f"{box.id}: {display.in_words()}" if display else box.id)
    return f"{opening}<title>{hint}</title>{''.join(_inside(box, place, display))}</{tag}>"


def _inside(box: Box, place: Rectangle, display: DisplayState | None) -> Iterator[str]:
    is_many, left = box.is_group or box.is_mapped, 34 if display else 14
    shape = f'width="{place.width}" height="{place.height}" rx="8" fill="#fff"'
    yield f'<rect x="4" y="4" {shape}/>' * is_many + f"<rect {shape}/>"
    if display:
        yield f'<use href="#g-{display.state}" x="10" y="14"/>'
    rule = f'<tspan class="rule">{escape(box.note)}</tspan>' if box.note else ""
    has_counts = bool(display and is_many and display.counts.total() > 1)
    second = " · ".join(filter(None, [rule, "" if has_counts else _status(box, display)]))
    title = _text(box.title, LONGEST_TITLE) + " ▸" * box.is_group
    yield f'<text x="{left}" y="{19 if second or has_counts else 27}">{title}</text>'
    if second:
        yield f'<text class="note" x="{left}" y="35">{second}</text>'
    if display and has_counts:
        yield from _counts(display, left + round((len(box.note) + 1) * 6.6) * bool(box.note))


def _status(box: Box, display: DisplayState | None) -> str:
    if display and display.seconds is not None:
        return duration(display.seconds)
    if box.is_group:
        return f"{len(box.task_ids):,} task{'s' * (len(box.task_ids) > 1)}"
    return "mapped" * box.is_mapped


def _counts(display: DisplayState, x: int) -> Iterator[str]:
    for state, count in display.tally()[:_MOST_COUNTS]:
        yield f'<use class="{state}" href="#g-{state}" transform="translate({x} 26)scale(.65)"/>'
        yield f'<text class="note" x="{x + 13}" y="35">{count}</text>'
        x += 18 + round(len(str(count)) * 6.6)


def _text(text: str, most: int) -> str:
    """Escapes the text, and shortens it in the middle, since long ids tend to differ at their ends."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return escape(text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}")

"""What there is to draw once some groups are folded: boxes, the open groups around them, and arrows."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from turnout.core.graph import Graph, GroupSpec, Role, TaskSpec
from turnout.core.rules import TriggerRule
from turnout.core.topology import groups_around

# A larger DAG is first shown with its groups folded.
_MOST_UNFOLDED = 60


class Box(NamedTuple):
    """A task or a folded group."""

    id: str
    title: str
    # A short remark, such as a trigger rule that is not the default.
    note: str
    group: str | None
    task_ids: tuple[str, ...]
    is_group: bool = False
    is_mapped: bool = False


class Arrow(NamedTuple):
    """An arrow between two boxes, which are given by their positions in the outline."""

    source: int
    target: int
    label: str
    # The dependencies between tasks that it stands for.
    edges: tuple[tuple[str, str], ...]
    is_optional: bool = False


class Outline(NamedTuple):
    boxes: tuple[Box, ...]
    # Each open group, with the one that holds it.
    groups: tuple[tuple[str, str | None], ...]
    arrows: tuple[Arrow, ...]
    # Each group, with its retries and its timeout in words.
    notes: tuple[tuple[str, str], ...] = ()


def folded_at_first(graph: Graph) -> set[str]:
    return {group.group_id for group in graph.groups} if len(graph.tasks) > _MOST_UNFOLDED else set()


def short_name(name: str, group: str | None) -> str:
    return name.removeprefix(f"{group}.") if group else name


def note_on(task: TaskSpec) -> str:
    if task.role is not Role.WORK:
        return task.role.value
    return "" if task.rule is TriggerRule.ALL_SUCCESS else task.rule.value


def limits_of(group: GroupSpec) -> str:
    retries = f"{group.retry.times:,} {'retry' if group.retry.times == 1 else 'retries'}"
    return ", ".join([retries] * bool(group.retry.times) + ([f"timeout {group.timeout:g} s"] if group.timeout else []))


def edge_labels(graph: Graph) -> dict[tuple[str, str], str]:
    labels = {(label.upstream, label.downstream): label.text for label in graph.labels}
    for edge in ((parent, task.task_id) for task in graph.tasks for parent in task.optional):
        labels[edge] = f"{labels[edge]} (optional)" if edge in labels else "optional"
    return labels


def outline(graph: Graph, folded: Collection[str] = ()) -> Outline:
    paths = groups_around(graph)
    members: dict[tuple[str, bool], list[TaskSpec]] = defaultdict(list)
    for task in graph.tasks:
        fold = next((group for group in paths[task.group] if group in folded), None)
        members[fold or task.task_id, fold is not None].append(task)
    notes = {group.group_id: limits_of(group) for group in graph.groups}
    boxes = [
        _folded(name, tasks, paths[name], notes[name]) if fold else _task(tasks[0])
        for (name, fold), tasks in members.items()
    ]
    place = {task_id: number for number, box in enumerate(boxes) for task_id in box.task_ids}
    joined: dict[tuple[int, int], list[tuple[str, str]]] = defaultdict(list)
    for task in graph.tasks:
        for upstream in task.upstream:
            if place[upstream] != place[task.task_id]:
                joined[place[upstream], place[task.task_id]].append((upstream, task.task_id))
    labels = edge_labels(graph)
    optional = {(parent, task.task_id) for task in graph.tasks for parent in task.optional}
    arrows = []
    for ends, edges in joined.items():
        # An arrow of a folded group is optional only if all that it stands for are.
        edge = next((each for each in edges if each not in optional), edges[0])
        arrows.append(Arrow(*ends, labels.get(edge, ""), tuple(edges), edge in optional))
    opened = {group: _parent(paths[group]) for box in boxes for group in paths[box.group]}
    return Outline(tuple(boxes), tuple(opened.items()), tuple(arrows), tuple(notes.items()))


def _task(task: TaskSpec) -> Box:
    title = short_name(task.task_id, task.group)
    return Box(task.task_id, title, note_on(task), task.group, (task.task_id,), is_mapped=bool(task.expansion))


def _folded(group: str, tasks: list[TaskSpec], path: tuple[str, ...], note: str) -> Box:
    task_ids = tuple(task.task_id for task in tasks)
    return Box(group, short_name(group, _parent(path)), note, _parent(path), task_ids, is_group=True)


def _parent(path: tuple[str, ...]) -> str | None:
    return path[-2] if len(path) > 1 else None

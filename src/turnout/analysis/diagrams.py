"""A graph drawn as text, DOT or Mermaid."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from turnout.analysis.drawing.outline import edge_labels, limits_of
from turnout.core.graph import Graph, GroupSpec, Role, TaskSpec
from turnout.core.rules import TriggerRule

_FILLS = {"success": "#c8e6c9", "failed": "#ffcdd2", "upstream_failed": "#ffe0b2", "skipped": "#f8bbd0"}


def as_data(graph: Graph) -> dict[str, object]:
    tasks = [
        {"task_id": task.task_id, "trigger_rule": task.rule.value, "upstream": sorted(task.upstream)}
        | ({"optional": sorted(task.optional)} if task.optional else {})
        for task in graph.tasks
    ]
    return {"dag_id": graph.dag_id, "tasks": tasks}


def as_text(graph: Graph) -> str:
    width = max((len(task.task_id) for task in graph.tasks), default=0)
    lines = [graph.dag_id]
    for task in graph.tasks:
        upstream = [f"optional({each})" if each in task.optional else each for each in task.upstream]
        after = f" after {', '.join(upstream)}" if upstream else ""
        lines.append(f"  {task.task_id:{width}}  {task.operator}{after}" + (f" ({n})" if (n := _notes(task)) else ""))
    lines += [f"  The group {each.group_id}: {limits}" for each in graph.groups if (limits := limits_of(each))]
    return "\n".join(lines)


def as_dot(graph: Graph, states: Mapping[str, str] | None = None) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    def node(task: TaskSpec) -> str:
        state = (states or {}).get(task.task_id, "")
        label = "\n".join(filter(None, [task.task_id, _notes(task), state]))
        return f"{quoted(task.task_id)} [label={quoted(label)}, fillcolor={quoted(_FILLS.get(state, 'white'))}]"

    def opening(group: GroupSpec) -> str:
        return f"subgraph {quoted(f'cluster_{group.group_id}')} {{ label={quoted(_title(group))}"

    lines = ["rankdir=LR", 'node [shape=box, style="rounded,filled"]']
    lines += _nested(graph, node, opening, "}")
    for upstream, downstream, label in _edges(graph):
        lines.append(f"{quoted(upstream)} -> {quoted(downstream)}" + (f" [label={quoted(label)}]" if label else ""))
    return "\n".join([f"digraph {quoted(graph.dag_id)} {{", *(f"  {line}" for line in lines), "}"])


def as_mermaid(graph: Graph) -> str:
    def quoted(*lines: str) -> str:
        plain = ("".join(c if c.isalnum() or c in " _.,-" else f"#{ord(c)};" for c in line) for line in lines if line)
        return f'"{"<br>".join(plain)}"'

    # Ids such as `end` or `a.b` would break Mermaid, so nodes are numbered.
    tasks = {task.task_id: f"t{number}" for number, task in enumerate(graph.tasks)}
    groups = {group.group_id: f"g{number}" for number, group in enumerate(graph.groups)}

    def node(task: TaskSpec) -> str:
        return f"{tasks[task.task_id]}[{quoted(task.task_id, _notes(task))}]"

    lines = list(_nested(graph, node, lambda each: f"subgraph {groups[each.group_id]}[{quoted(_title(each))}]", "end"))
    for upstream, downstream, label in _edges(graph):
        lines.append(f"{tasks[upstream]} -->{f'|{quoted(label)}|' if label else ''} {tasks[downstream]}")
    return "\n".join(["flowchart LR", f"  %% {graph.dag_id}", *(f"  {line}" for line in lines)])


def _notes(task: TaskSpec) -> str:
    has_own_rule = task.rule not in (TriggerRule.ALL_SUCCESS, TriggerRule.ALL_DONE_SETUP_SUCCESS)
    notes = [has_own_rule and task.rule, task.role is not Role.WORK and task.role, task.expansion and "mapped"]
    notes.append(f"total_timeout {task.total_timeout:g} s" if task.total_timeout else None)
    return ", ".join(str(note) for note in notes if note)


def _title(group: GroupSpec) -> str:
    return ", ".join(filter(None, [group.group_id, limits_of(group)]))


def _edges(graph: Graph) -> Iterator[tuple[str, str, str | None]]:
    labels = edge_labels(graph)
    for task in graph.tasks:
        for upstream in task.upstream:
            yield upstream, task.task_id, labels.get((upstream, task.task_id))


def _nested(
    graph: Graph, node: Callable[[TaskSpec], str], opening: Callable[[GroupSpec], str], closing: str
) -> Iterator[str]:
    tasks, groups = defaultdict[str | None, list[TaskSpec]](list), defaultdict[str | None, list[GroupSpec]](list)
    for task in graph.tasks:
        tasks[task.group].append(task)
    for group in graph.groups:
        groups[group.parent].append(group)

    def members(group_id: str | None) -> Iterator[str]:
        yield from map(node, tasks[group_id])
        for child in groups[group_id]:
            yield opening(child)
            yield from (f"  {line}" for line in members(child.group_id))
            yield closing

    return members(None)

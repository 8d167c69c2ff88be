"""Walks over a graph. None of them recurses, so depth is no limit."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from turnout.core.graph import Graph, GroupSpec, Role, TaskSpec
from turnout.core.lengths import sources

Edges = Mapping[str, Collection[str]]


class Cycle(Exception):
    def __init__(self, path: list[str]) -> None:
        super().__init__(" >> ".join([*path, path[0]]))
        self.path = path


def sort(upstream: Edges) -> list[str]:
    """Sorts the tasks topologically, and otherwise in the order given."""
    downstream = invert(upstream)
    waiting_for = {task: len(parents) for task, parents in upstream.items()}
    order = [task for task, count in waiting_for.items() if not count]
    for task in order:
        for child in downstream[task]:
            waiting_for[child] -= 1
            if not waiting_for[child]:
                order.append(child)
    if len(order) < len(upstream):
        raise Cycle(_find_cycle(upstream, stuck=[task for task, count in waiting_for.items() if count]))
    return order


def _find_cycle(upstream: Edges, stuck: list[str]) -> list[str]:
    # Every stuck task has a stuck parent, so a walk upwards among them must reach a task twice.
    rank = {task: position for position, task in enumerate(stuck)}
    walked: dict[str, int] = {}
    task = stuck[0]
    while task not in walked:
        walked[task] = len(walked)
        task = min((parent for parent in upstream[task] if parent in rank), key=rank.__getitem__)
    return [task, *list(walked)[: walked[task] : -1]]


def invert(edges: Edges) -> dict[str, list[str]]:
    inverse: dict[str, list[str]] = {task: [] for task in edges}
    for task, others in edges.items():
        for other in others:
            inverse[other].append(task)
    return inverse


def groups_around(graph: Graph) -> dict[str | None, tuple[str, ...]]:
    """For each group, the groups that contain it and the group itself, outermost first."""
    parents = {group.group_id: group.parent for group in graph.groups}
    paths: dict[str | None, tuple[str, ...]] = {None: ()}
    for group_id in parents:
        path = [group_id]
        while parent := parents.get(path[-1]):
            path.append(parent)
        paths[group_id] = tuple(reversed(path))
    return paths


class Topology:
    """A graph with its look-up tables."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.tasks: dict[str, TaskSpec] = {task.task_id: task for task in graph.tasks}
        self.position = {task_id: position for position, task_id in enumerate(self.tasks)}
        self.upstream = {task.task_id: task.upstream for task in graph.tasks}
        self.downstream = invert(self.upstream)

    def descendants(self, starts: Iterable[str], *, up_to: str | None = None) -> set[str]:
        """`up_to` ends the walk at that task's position in the order, so that it need not cover the whole graph."""
        return self._reach(starts, self.downstream, range(self.position[up_to] + 1 if up_to else len(self.tasks)))

    def ancestors(self, starts: Iterable[str], *, down_to: str | None = None) -> set[str]:
        return self._reach(starts, self.upstream, range(self.position[down_to] if down_to else 0, len(self.tasks)))

    def _reach(self, starts: Iterable[str], edges: Edges, window: range) -> set[str]:
        found: set[str] = set()
        frontier = deque(starts)
        while frontier:
            for task in edges[frontier.popleft()]:
                if task not in found and self.position[task] in window:
                    found.add(task)
                    frontier.append(task)
        return found

    def in_order(self, task_ids: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(task_ids, key=self.position.__getitem__))

    @cached_property
    def map_sources(self) -> frozenset[str]:
        """The tasks whose output something is mapped over."""
        return frozenset(source for length in self.graph.expansions.values() for source in sources(length))

    @cached_property
    def groups_of(self) -> dict[str, tuple[GroupSpec, ...]]:
        """For each task in a group that has retries or a timeout, those groups, outermost first."""
        limited = {group.group_id: group for group in self.graph.groups if group.retry.times or group.timeout}
        if not limited:
            return {}
        paths = {
            group: tuple(limited[each] for each in path if each in limited)
            for group, path in groups_around(self.graph).items()
        }
        return {task.task_id: paths[task.group] for task in self.graph.tasks if paths[task.group]}

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """The tasks of each group that has retries or a timeout."""
        found: dict[str, list[str]] = {}
        for task_id, groups in self.groups_of.items():
            for group in groups:
                found.setdefault(group.group_id, []).append(task_id)
        return found

    def retried_without(self, task_id: str, other: str) -> GroupSpec | None:
        """The outermost group that may run a task again without the other task."""
        shared = self.groups_of.get(other, ())
        return next((each for each in self.groups_of.get(task_id, ()) if each.retry.times and each not in shared), None)

    @cached_property
    def required_by(self) -> Edges:
        """`downstream` without the optional edges."""
        if not self.has_optional_edges:
            return self.downstream
        return invert({task.task_id: task.required for task in self.graph.tasks})

    @cached_property
    def has_optional_edges(self) -> bool:
        return any(task.optional for task in self.graph.tasks)

    @cached_property
    def optional(self) -> frozenset[str]:
        """The tasks whose outcome does not count for the run: one is optional somewhere, and required by no work."""
        named = {parent for task in self.graph.tasks for parent in task.optional}
        return frozenset(
            task for task in named if all(self.tasks[each].role is Role.TEARDOWN for each in self.required_by[task])
        )

    def only_waiting_for(self, task_id: str) -> set[str]:
        """The tasks below this one for which it is optional, or to which every path has an optional edge."""
        if not self.has_optional_edges:
            return set()
        needing = self._reach([task_id], self.required_by, range(len(self.tasks)))
        return self.descendants([task_id]) - needing | {*self.downstream[task_id]} - {*self.required_by[task_id]}

    @cached_property
    def leaves(self) -> tuple[str, ...]:
        """The tasks that decide the run's state. A teardown counts only with on_failure_fail_dagrun."""
        counted = {task.task_id for task in self.graph.tasks if task.role is not Role.TEARDOWN or task.fails_run}
        counted = counted or set(self.tasks)
        last = (task for task in self.tasks if task in counted and counted.isdisjoint(self.downstream[task]))
        return tuple(task for task in last if task not in self.optional)

"""Which sensors and waiting triggers must end before which others can, across all DAGs."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from turnout.analysis.checks.races import early_starts
from turnout.core.graph import Awaited, Graph, TaskSpec
from turnout.core.rules import TriggerRule
from turnout.core.topology import Topology

# A task is followed at this many dates, since a DAG that waits for its own past leads to ever earlier ones.
_MOST_DATES = 4


class Wait(NamedTuple):
    dag_id: str
    task_id: str
    other_dag_id: str
    awaited: Awaited
    is_trigger: bool


class Waits:
    def __init__(self, graphs: Mapping[str, Graph]) -> None:
        self._of_dags = {dag_id: _waits_in(graph) for dag_id, graph in graphs.items()}
        topology = cache(lambda dag_id: Topology(graphs[dag_id]))

        @cache
        def needed(dag_id: str, task_ids: tuple[str, ...], group: str | None) -> list[Wait]:
            if not (waits := self._of_dags.get(dag_id)):
                return []
            named = [task.task_id for task in graphs[dag_id].tasks_in(group)] if group else task_ids
            before = _must_end_for(topology(dag_id), named) if group or task_ids else waits.keys()
            return [wait for task_id, wait in waits.items() if task_id in before]

        every = [wait for waits in self._of_dags.values() for wait in waits.values()]
        self._any_looks_ahead = any((wait.awaited.earlier_by or 0) < 0 for wait in every)
        self._needs = _without_heads(
            {wait: needed(wait.other_dag_id, wait.awaited.task_ids, wait.awaited.group) for wait in every}
        )

    def cycles(self, dag_id: str) -> list[list[Wait]]:
        """For each of the DAG's tasks that waits for itself, the shortest chain of waits that begins with it."""
        found = (
            self._cycle(wait, lambda each: each.awaited.earlier_by)
            # Each trigger starts a new run, whatever its date.
            or self._cycle(wait, lambda each: 0.0 if each.is_trigger else None)
            for wait in self._of_dags.get(dag_id, {}).values()
            if wait in self._needs
        )
        return list(filter(None, found))

    def _cycle(self, start: Wait, step: Callable[[Wait], float | None]) -> list[Wait] | None:
        """`step` is how far back in time a wait leads. Only a chain that returns to the same date is a cycle."""
        queue: list[tuple[Wait, float]] = [(start, 0.0)]
        came_from: dict[tuple[Wait, float], tuple[Wait, float]] = {}
        visits: Counter[Wait] = Counter()
        for here in queue:
            # Only a wait for a later date leads back from an earlier one.
            if (earlier_by := step(here[0])) is None or (earlier_by > 0 and not self._any_looks_ahead):
                continue
            for there in ((wait, here[1] + earlier_by) for wait in self._needs[here[0]]):
                if there == queue[0]:
                    chain = [here]
                    while chain[-1] in came_from:
                        chain.append(came_from[chain[-1]])
                    return [wait for wait, _ in reversed(chain)]
                if there not in came_from and visits[there[0]] < _MOST_DATES:
                    visits[there[0]] += 1
                    came_from[there] = here
                    queue.append(there)
        return None


def _waits_in(graph: Graph) -> dict[str, Wait]:
    return {
        task.task_id: Wait(graph.dag_id, task.task_id, other, task.awaits, is_trigger=not task.senses)
        for task in graph.tasks
        if task.awaits and task.awaits.until_end and (other := task.senses or task.triggers)
    }


def _must_end_for(topology: Topology, task_ids: Iterable[str]) -> set[str]:
    """These tasks, and those that must have ended before they can run."""
    found = {each for each in task_ids if each in topology.tasks}
    queue = list(found)
    for task_id in queue:
        new = [each for each in _awaited_upstream(topology.tasks[task_id]) if each not in found]
        found.update(new)
        queue += new
    return found


def _awaited_upstream(task: TaskSpec) -> tuple[str, ...]:
    has_choice = len(task.required) > 1 and early_starts(task.rule)
    return task.optional if has_choice or task.rule is TriggerRule.ALWAYS else task.upstream


def _without_heads(needs: dict[Wait, list[Wait]]) -> dict[Wait, list[Wait]]:
    """Drops the waits that nothing waits for, again and again. Nothing is left of a project that has no cycle."""
    needed_by = Counter(each for others in needs.values() for each in others)
    dropped = [wait for wait in needs if not needed_by[wait]]
    for wait in dropped:
        for each in needs.pop(wait):
            needed_by[each] -= 1
            if not needed_by[each]:
                dropped.append(each)
    return needs

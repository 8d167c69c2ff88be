"""Replaying one DAG's recorded runs, each with the graph that fits the tasks that it had."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from turnout.analysis.replay import Choice, Ending, Replayed, replay
from turnout.core import lengths, values
from turnout.core.graph import Graph, TaskSpec
from turnout.core.states import FINISHED, UNMAPPED, TaskKey, TaskState
from turnout.core.topology import Topology
from turnout.operations.migrate import stored_values
from turnout.operations.migrate.recorded import RunWithTasks, StoredChoice, Task

_STATES: Mapping[str | None, TaskState] = {state.value: state for state in (*FINISHED, TaskState.REMOVED)}
# Most runs of a DAG end in one of a few ways.
_REMEMBERED = 32
_LARGEST_REMEMBERED_RUN = 2000
_LONGEST_RETURNED = 200


class Shape(NamedTuple):
    """How a run's tasks differ from those of the DAG as it is now."""

    lacks: tuple[str, ...] = ()
    # With the operator of each.
    extra: tuple[tuple[str, str], ...] = ()
    # Tasks that have indexes in the run, and are not mapped now.
    mapped: tuple[str, ...] = ()


class RunReplay(NamedTuple):
    shape: Shape
    topology: Topology
    endings: Mapping[TaskKey, Ending]
    result: Replayed


def state_of(task: Task) -> TaskState:
    """In a run that has ended, a task that has not is as good as not started."""
    return _STATES.get(task.state, TaskState.PENDING)


class Replayer:
    def __init__(self, graph: Graph, major: int) -> None:
        self._graph, self._major = graph, major
        self._specs = {spec.task_id: spec for spec in graph.tasks}
        self._topology = lru_cache(_REMEMBERED)(lambda shape: Topology(self._fitted(shape)))
        self._remembered = lru_cache(_REMEMBERED)(lambda shape, endings: replay(self._topology(shape), endings))

    def replay(self, recorded: RunWithTasks) -> RunReplay:
        run, tasks = recorded.run, [task for task in recorded.tasks if task.state != "removed"]
        topology = self._topology(shape := self._shape(tasks))
        lasted = (run.ended_at or 0) - (run.started_at or 0)
        timed_out = run.state == "failed" and self._graph.timeout is not None and lasted >= self._graph.timeout
        deadline = (run.started_at or 0) + (self._graph.timeout or 0) if timed_out else None
        tasks.sort(key=lambda task: task.ended_at or run.ended_at or 0)
        endings = {each.key: each for task in tasks for each in [self._ending(topology, recorded, task, deadline)]}
        # Where nothing has failed, the order seldom matters, and most runs are like one before.
        if run.state == "success" and len(tasks) <= _LARGEST_REMEMBERED_RUN and not any(map(_has_failed, tasks)):
            result = self._remembered(shape, tuple(endings[key] for key in sorted(endings)))
            if not result.differences:
                return RunReplay(shape, topology, endings, result)
        return RunReplay(shape, topology, endings, replay(topology, list(endings.values()), timed_out=timed_out))

    def _shape(self, tasks: list[Task]) -> Shape:
        operators = {task.task_id: task.operator or "" for task in tasks}
        indexed = {task.task_id for task in tasks if task.map_index != UNMAPPED}
        return Shape(
            tuple(sorted(self._specs.keys() - operators.keys())),
            tuple(sorted((task_id, operators[task_id]) for task_id in operators.keys() - self._specs.keys())),
            tuple(sorted(each for each in indexed if each not in self._specs or not self._specs[each].expansion)),
        )

    def _fitted(self, shape: Shape) -> Graph:
        """Airflow 2 keeps no old graphs, so a task that the DAG has lost stands alone, with its state."""
        graph, lacks = self._graph, set(shape.lacks)
        if shape == Shape():
            return graph
        specs = [*(spec for spec in graph.tasks if spec.task_id not in lacks), *map(_alone, shape.extra)]
        # What these were mapped over is not known.
        unknown = [*shape.mapped, *(name for name, it in graph.expansions.items() if lacks & {*lengths.sources(it)})]
        return replace(
            graph,
            tasks=tuple(
                replace(
                    spec,
                    upstream=tuple(each for each in spec.upstream if each not in lacks),
                    expansion=spec.task_id if spec.task_id in shape.mapped else spec.expansion,
                )
                for spec in specs
            ),
            labels=tuple(label for label in graph.labels if lacks.isdisjoint((label.upstream, label.downstream))),
            expansions=graph.expansions | dict.fromkeys(unknown, lengths.Fixed(1)),
        )

    def _ending(self, topology: Topology, recorded: RunWithTasks, task: Task, deadline: float | None) -> Ending:
        key, state = task.key, state_of(task)
        if state is not TaskState.SUCCESS:
            is_cut_off = deadline is not None and (task.ended_at or deadline) >= deadline
            return Ending(key, state, state is TaskState.FAILED or (_skipped_itself(task) and not is_cut_off))
        choice = self._choice(stored, task) if (stored := recorded.choices.get(key)) else None
        if not choice and task.operator and ("Branch" in task.operator or "ShortCircuit" in task.operator):
            choice = _inferred_choice(topology, task, recorded.tasks)
        return Ending(key, state, True, (task.items or 0) if task.task_id in topology.map_sources else 0, choice)

    def _choice(self, stored: StoredChoice, task: Task) -> Choice | None:
        choice, returned = self._plain(stored.choice), self._plain(stored.returned)
        if not isinstance(choice, dict):
            return None
        if (followed := choice.get("followed")) is not None:
            shown = (followed[0] if len(followed) == 1 else followed or None) if returned is None else returned
            return Choice("branch", repr(shown)[:_LONGEST_RETURNED], tuple(sorted(followed)))
        skipped = tuple(sorted(choice.get("skipped", ())))
        if "ShortCircuit" in (task.operator or ""):
            return Choice("short_circuit", "a false value", skipped)
        return Choice("skip", "", skipped)

    def _plain(self, stored: str | None) -> Any:
        try:
            return values.plain(stored_values.xcom(stored, self._major))
        except stored_values.Unreadable:
            return None


def _alone(extra: tuple[str, str]) -> TaskSpec:
    return TaskSpec(task_id=extra[0], operator=extra[1])


def _has_failed(task: Task) -> bool:
    return task.state == "failed"


def _skipped_itself(task: Task) -> bool:
    """A task that is skipped by a rule or a branch begins and ends in the same instant."""
    return task.state == "skipped" and bool(task.try_number) and (task.started_at or 0) < (task.ended_at or 0)


def _inferred_choice(topology: Topology, decider: Task, tasks: Iterable[Task]) -> Choice | None:
    """Its XCom has been deleted, or is pickled. It chose to skip what was skipped while it ran."""
    start, end = decider.started_at or 0, decider.ended_at or 0
    meanwhile = {task.task_id for task in tasks if task.state == "skipped" and start <= (task.ended_at or 0) <= end}
    skipped = meanwhile and meanwhile & topology.descendants([decider.task_id])
    return Choice("skip", "", tuple(sorted(skipped))) if skipped else None

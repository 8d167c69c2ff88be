"""Replaying one DAG's recorded runs, each with the graph that fits the tasks that it had."""

from collections.abc import Mapping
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
        is_usual = run.state == "success" and len(tasks) <= _LARGEST_REMEMBERED_RUN and not any(map(_has_failed, tasks))
        result = self._result(shape, endings, is_usual, timed_out)
        if result.differences and (completed := _with_deleted_xcoms(topology, endings, tasks)) != endings:
            other = self._result(shape, completed, is_usual, timed_out)
            if not set(result.differences) <= set(other.differences):
                return RunReplay(shape, topology, completed, other)
        return RunReplay(shape, topology, endings, result)

    def _result(self, shape: Shape, endings: Mapping[TaskKey, Ending], is_usual: bool, timed_out: bool) -> Replayed:
        # Where nothing has failed, the order seldom matters, and most runs are like one before.
        if is_usual and not (result := self._remembered(shape, tuple(map(endings.get, sorted(endings))))).differences:
            return result
        return replay(self._topology(shape), list(endings.values()), timed_out=timed_out)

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
        return Ending(key, state, True, (task.items or 0) if task.task_id in topology.map_sources else 0, choice)

    def _choice(self, stored: StoredChoice, task: Task) -> Choice | None:
        choice, returned = self._plain(stored.choice), self._plain(stored.returned)
        if not isinstance(choice, dict):
            return None
        if (followed := choice.get("followed")) is not None:
            shown = (followed[0] if len(followed) == 1 else followed or None) if returned is None else returned
            return Choice("branch", repr(shown)[:_LONGEST_RETURNED], tuple(sorted(map(str, followed))))
        skipped = tuple(sorted(map(str, choice.get("skipped") or ())))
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


def _with_deleted_xcoms(
    topology: Topology, endings: Mapping[TaskKey, Ending], tasks: list[Task]
) -> dict[TaskKey, Ending]:
    """Fills in from the states what the XComs would have said, had they not been deleted or pickled."""
    skipped = [task for task in tasks if task.state == "skipped" and not endings[task.key].ran]
    expansions = {topology.tasks[key.task_id].expansion for key in endings if key.map_index != UNMAPPED}
    sources = {source for name in expansions if name for source in lengths.sources(topology.graph.expansions[name])}
    sources -= {key.task_id for key, ending in endings.items() if ending.items or key.map_index == UNMAPPED}
    completed = dict(endings)
    for task in (each for each in tasks if each.state == "success"):
        ending, start, end = endings[task.key], task.started_at or 0, task.ended_at or 0
        # A task has skipped those below it that were skipped while it ran.
        meanwhile = {each.task_id for each in skipped if start <= (each.ended_at or -1) <= end}
        if meanwhile and not ending.choice and (below := meanwhile & topology.descendants([task.task_id])):
            ending = ending._replace(choice=Choice("skip", "", tuple(sorted(below))))
        completed[task.key] = ending._replace(items=1) if task.task_id in sources else ending
    return completed

"""A recorded run through the engine's own state machine, with each task ending as the record says."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from turnout.core import events, reasons, skips
from turnout.core.events import TaskInstanceRecord
from turnout.core.machine.run import RunStateMachine
from turnout.core.machine.task_table import TaskTable
from turnout.core.reasons import Reason
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.core.topology import Topology

# The states that a task can get without running.
_GIVEN_BY_RULE = {TaskState.SKIPPED, TaskState.UPSTREAM_FAILED}
_FAILURE = events.Failed(reasons.Raised("an error", ""), may_retry=False)
_SKIP = events.Skipped(reasons.SkippedItself(""))
# The recorded run has shown that its lists were not too long.
_NO_LIMIT = 2**31


class Choice(NamedTuple):
    """`tasks` are those that a branch followed, or that any other task skipped."""

    how: Literal["branch", "short_circuit", "skip"]
    returned: str
    tasks: tuple[str, ...]


class Ending(NamedTuple):
    """How a task instance ended. `ran` tells a task that skipped itself from one that was skipped."""

    key: TaskKey
    state: TaskState
    ran: bool
    # How many items its output gave to the tasks that are mapped over it.
    items: int = 0
    choice: Choice | None = None


class Difference(NamedTuple):
    """A task instance that ends differently, although all above it agree. A state is None where there is none."""

    key: TaskKey
    recorded: TaskState | None
    # SCHEDULED stands for a task that we would run, and that did not run.
    ours: TaskState | None
    reason: Reason | None
    # Whether we reach the recorded state too, if the tasks above it end in another order.
    is_timing: bool = False


class Replayed(NamedTuple):
    state: RunState
    reason: Reason | None
    differences: tuple[Difference, ...]
    # Only those that are true of the record.
    reasons: Mapping[TaskKey, Reason]


def replay(topology: Topology, endings: Sequence[Ending], *, timed_out: bool = False) -> Replayed:
    """The tasks end in the order given, as far as the rules allow."""
    return _Replay(topology, endings, timed_out).result()


class _Replay:
    def __init__(self, topology: Topology, endings: Sequence[Ending], timed_out: bool) -> None:
        self._topology, self._timed_out = topology, timed_out
        self._endings = {each.key: each for each in endings}
        self._order = {key: place for place, key in enumerate(self._endings)}
        self._run = RunStateMachine(topology, max_map_length=_NO_LIMIT, runs_teardowns=False, retries_groups=False)
        self._queue: list[tuple[bool, int, TaskKey]] = []
        self._run_reason: Reason | None = None
        # The tasks that we would run and that did not run, each with what lets it.
        self._would_run: dict[TaskKey, Reason | None] = {}
        self._play()

    def result(self) -> Replayed:
        differences = tuple(self._differences())
        found = {key: reason for key, ending in self._endings.items() if (reason := self._true_reason(ending))}
        found |= {each.key: each.reason for each in differences if each.is_timing and each.reason}
        return Replayed(self._run.state, self._run_reason, differences, found)

    def _play(self) -> None:
        self._apply(events.Begin())
        while self._queue:
            did_not_run, _, key = heapq.heappop(self._queue)
            if not (instance := self._run.table.get(key)) or instance.state.finished:
                continue
            if did_not_run and self._timed_out:
                self._apply(events.Stop(reasons.RunTimedOut(self._topology.graph.timeout or 0)))
                continue
            if did_not_run:
                self._would_run[key] = instance.reason
                self._apply(events.Admit(key))
            self._apply(events.Ended(key, instance.launch, self._outcome(key)))

    def _apply(self, event: events.Event) -> None:
        step = self._run.apply(event, 0.0)
        if step.changes and step.changes[-1].key is None:
            self._run_reason = step.changes[-1].reason
        for key in step.ready:
            # One that did not run waits to the last, since a branch or a failure may have skipped it meanwhile.
            ran = key in self._endings and self._endings[key].ran
            heapq.heappush(self._queue, (not ran, self._order.get(key, 0), key))
            if ran:
                self._run.apply(events.Admit(key), 0.0)

    def _outcome(self, key: TaskKey) -> events.Outcome:
        ending = self._endings.get(key)
        if ending and ending.state is not TaskState.SUCCESS:
            return _SKIP if ending.state is TaskState.SKIPPED else _FAILURE
        return events.Succeeded(self._success(ending), ending.items) if ending else events.Succeeded()

    def _success(self, ending: Ending) -> reasons.Completed | reasons.Decided:
        if not (choice := ending.choice):
            return reasons.Completed()
        named = [task_id for task_id in choice.tasks if task_id in self._topology.tasks]
        find = skips.unchosen if choice.how == "branch" else skips.within_reach
        return reasons.Decided(choice.how, choice.returned, find(self._topology, ending.key.task_id, named))

    def _true_reason(self, ending: Ending) -> Reason | None:
        if ending.state is TaskState.SUCCESS and ending.choice:
            return self._success(ending)
        # One of the two may have expanded a mapped task before it was skipped.
        instances = self._run.table.nodes[ending.key.task_id].instances
        ours = instances.get(ending.key.map_index) or next(iter(instances.values()))
        if ours.state is not ending.state or ours.key in self._would_run or ours.reason == _FAILURE.reason:
            return None
        witnesses = ours.reason.witnesses if isinstance(ours.reason, reasons.Ruled) else ()
        recorded = ((self._endings.get(key), each.state) for each in witnesses for key in each.first)
        return ours.reason if all(not witness or witness.state is state for witness, state in recorded) else None

    def _differences(self) -> Iterator[Difference]:
        recorded: dict[str, dict[int, TaskState]] = defaultdict(dict)
        for (task_id, index), ending in self._endings.items():
            recorded[task_id][index] = ending.state
        differing: set[str] = set()
        for task_id, node in self._run.table.nodes.items():
            theirs = recorded[task_id]
            ours = {index: self._our_state(each) for index, each in node.instances.items()}
            states = {*ours.values(), *theirs.values()}
            if not differing.isdisjoint(node.spec.upstream):
                differing.add(task_id)
            elif ours != theirs and not (theirs and len(states) == 1 and states <= _GIVEN_BY_RULE):
                differing.add(task_id)
                unlike = [index for index in {**theirs, **ours} if ours.get(index) is not theirs.get(index)]
                yield self._difference(TaskKey(task_id, unlike[0]), theirs.get(unlike[0]), ours.get(unlike[0]))

    def _our_state(self, instance: TaskInstanceRecord) -> TaskState:
        # At a timeout, Airflow 2 leaves a task that has no state as it is.
        if isinstance(instance.reason, reasons.RunTimedOut) and self._has_no_state(instance.key):
            return TaskState.PENDING
        return TaskState.SCHEDULED if instance.key in self._would_run else instance.state

    def _has_no_state(self, key: TaskKey) -> bool:
        return key in self._endings and self._endings[key].state is TaskState.PENDING

    def _difference(self, key: TaskKey, recorded: TaskState | None, ours: TaskState | None) -> Difference:
        # Airflow lets a branch skip a task that has already ended. Had the branch ended first, so would we.
        if recorded is TaskState.SKIPPED and (skip := self._run.table.nodes[key.task_id].forced_skip(key.map_index)):
            return Difference(key, recorded, ours, skip, is_timing=True)
        if recorded in _GIVEN_BY_RULE and ours in _GIVEN_BY_RULE and (later := self._ruled_at_the_end(key)):
            return Difference(key, recorded, ours, later, is_timing=True)
        instance = self._run.table.get(key)
        reason = self._would_run.get(key) or (instance.reason if instance else None)
        # Airflow takes a moment to stop the other tasks, and one may end in that time.
        if isinstance(reason, reasons.FailedFast):
            return Difference(key, recorded, ours, None, is_timing=True)
        return Difference(key, recorded, ours, reason)

    def _ruled_at_the_end(self, key: TaskKey) -> reasons.Ruled | None:
        """The rule that gives the task its recorded state, with every other task in its own."""
        table = TaskTable(self._topology)
        table.add(
            TaskInstanceRecord(task_id=task_id, map_index=index, state=each.state)
            for (task_id, index), each in self._endings.items()
        )
        decisions = table.nodes[key.task_id].decisions(table.nodes[key.task_id].instances[key.map_index])
        return next((each[1] for each in decisions if each and each[0] is self._endings[key].state), None)

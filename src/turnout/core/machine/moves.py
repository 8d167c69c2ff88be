"""Changing the task instances of a run, so that the table, the timers and the step all follow."""

import heapq
from collections.abc import Iterable

from msgspec.structs import replace

from turnout.core.events import Change, Step, TaskInstanceRecord
from turnout.core.machine.task_table import Node, TaskTable
from turnout.core.reasons import Reason
from turnout.core.records import within_calendar
from turnout.core.states import LAUNCHED, MOVES, UNMAPPED, TaskKey, TaskState
from turnout.core.topology import Topology


class IllegalMove(Exception):
    """A task was about to make a move that MOVES does not allow, which is a bug in the state machine."""


class TaskMoves:
    """The part of the state machine that decides nothing. Only `core/machine` calls it."""

    topology: Topology
    table: TaskTable
    # The consequences so far of the event in hand, and its time.
    step: Step
    now: float
    timers: list[tuple[float, TaskKey]]
    # If a list, each task that ends is added to it.
    just_ended: list[TaskInstanceRecord] | None = None

    def move(
        self, instance: TaskInstanceRecord, state: TaskState, reason: Reason, *, due_at: float | None = None
    ) -> None:
        if state not in MOVES[instance.state]:
            raise IllegalMove(f"{instance} cannot become {state}, for {reason}")
        key = self.record(instance, state, reason, due_at := due_at and within_calendar(due_at))
        if due_at is not None:
            heapq.heappush(self.timers, (due_at, key))
        if state is TaskState.SCHEDULED:
            self.step.ready.append(key)
        elif state.finished:
            instance.ended_at = self.now
            self.table.finish(instance)
            if self.just_ended is not None:
                self.just_ended.append(instance)

    def force_state(
        self, instance: TaskInstanceRecord, state: TaskState, reason: Reason, due_at: float | None = None
    ) -> None:
        """A task that is reset with a `due_at` keeps its XComs until then."""
        if instance.state in (*LAUNCHED, TaskState.DEFERRED):
            self.step.stop.append(instance.key)
        instance.resumes, instance.deferral = False, None
        instance.ended_at = self.now if state.finished else None
        if state is TaskState.PENDING:
            instance.started_at, instance.items, instance.claim = None, 0, None
            instance.max_tries = instance.try_number + self.topology.tasks[instance.task_id].retry.times
            self.step.cleared += [instance.key] if due_at is None else []
        self.record(instance, state, reason, due_at)

    def record(self, instance: TaskInstanceRecord, state: TaskState, reason: Reason, due_at: float | None) -> TaskKey:
        key = instance.key
        instance.state, instance.reason, instance.due_at = state, reason, due_at
        self.step.changes.append(Change(key, instance.try_number, state, reason, self.now))
        self.step.touched[key] = instance
        return key

    def add(self, instances: list[TaskInstanceRecord]) -> None:
        self.touch(instances)
        self.table.add(instances)

    def touch(self, instances: Iterable[TaskInstanceRecord]) -> None:
        self.step.touched.update((instance.key, instance) for instance in instances)

    def drop(self, instance: TaskInstanceRecord) -> None:
        self.step.touched.pop(instance.key, None)
        self.step.removed.append(instance.key)

    def collapsed(self, node: Node, reset: set[TaskKey]) -> list[TaskInstanceRecord]:
        """Replaces a fully cleared mapped task by a placeholder, since its length may change. Try numbers carry on."""
        instances = list(node.instances.values())
        if UNMAPPED in node.instances or not all(instance.key in reset for instance in instances):
            return instances
        for instance in instances:
            self.drop(instance)
        most_tried = max(instances, key=lambda instance: instance.try_number)
        placeholder = replace(most_tried, map_index=UNMAPPED, launch=max(instance.launch for instance in instances))
        self.step.touched[placeholder.key] = placeholder
        return [placeholder]

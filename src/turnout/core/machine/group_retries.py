"""Trying a group again.

A try of a group plays out as a run does, handlers and teardowns included. Once all its tasks have ended, a failure
among them sends them all back to the start. The tasks after the group see only its last try, by a gate of their own.
"""

import heapq
import math
from collections.abc import Iterator, Sequence

from turnout.core import lengths, reasons
from turnout.core.events import Progress, TaskInstanceRecord
from turnout.core.graph import Role
from turnout.core.machine.moves import TaskMoves
from turnout.core.machine.task_table import Node
from turnout.core.machine.timeouts import Timeouts
from turnout.core.machine.units import Unit, Units, progress_in, set_progress
from turnout.core.records import within_calendar
from turnout.core.rules import RULES
from turnout.core.states import UNMAPPED, TaskState


class GroupRetries:
    def __init__(self, run: TaskMoves, units: Units, timeouts: Timeouts | None) -> None:
        self._run, self._units, self._timeouts, self._topology = run, units, timeouts, units.topology
        # The groups in which a task has just ended, each with how many units are around it.
        self._undecided: dict[Unit, int] = {}

    def end_tries(self, *, may_retry: bool) -> Iterator[TaskInstanceRecord]:
        """Resets each group that has just ended and failed, if it has retries left. Yields the tasks of the others."""
        self._note_ends()
        # Inner groups come first, since their retry keeps an outer one going.
        for unit in sorted(self._undecided, key=self._undecided.__getitem__, reverse=True):
            del self._undecided[unit]
            if self._units.has_ended(unit) and not (may_retry and self._retry(unit)):
                yield from self._units.members(unit)

    def begin_tries(self, due: Sequence[TaskInstanceRecord]) -> None:
        """For tasks whose group's delay is over. They have kept their XComs and indexes, for callbacks to use."""
        run, mapped = self._run, dict[Node, None]()
        run.touch(due)
        for instance in due:
            node, instance.due_at = run.table.nodes[instance.task_id], None
            run.step.cleared.append(instance.key)
            run.table.reconsider(node, instance.map_index)
            if isinstance(instance.reason, reasons.GroupRetried) and self._expands_anew(node, instance.reason.group):
                mapped[node] = None
        keys = {instance.key for instance in due}
        for node in mapped:
            if (collapsed := run.collapsed(node, keys)) != (indexes := list(node.instances.values())):
                run.table.add(collapsed)
                for instance in indexes:
                    run.table.remove(instance)

    def may_follow(self, failed: TaskInstanceRecord) -> bool:
        """Whether a retry of some group may yet undo this failure."""
        return any(
            self._retries_used(unit) < spec.retry.times and self._fails_group(failed, unit)
            for spec, unit in self._units.of(failed)
            if spec.retry.times
        )

    def holds_back(self, decider: TaskInstanceRecord, target: str) -> bool:
        """A skip leaves a group only after the group's last try, since the next may decide otherwise."""
        group = self._topology.retried_without(decider.task_id, target)
        units = (unit for spec, unit in self._units.of(decider) if group and spec.name == group.group_id)
        return any(
            self._has_just_changed(unit) or unit in self._undecided or not self._units.has_ended(unit) for unit in units
        )

    def _expands_anew(self, node: Node, group: str) -> bool:
        """Whether the task is mapped over an output that the group's next try replaces."""
        sources = lengths.sources(self._topology.graph.expansions[node.spec.expansion]) if node.spec.expansion else ()
        return any(self._is_in(source, group) for source in sources)

    def _has_just_changed(self, unit: Unit) -> bool:
        return any(unit == each for ended in self._run.just_ended or () for _, each in self._units.of(ended))

    def _note_ends(self) -> None:
        while self._run.just_ended:
            around = self._units.around.get((instance := self._run.just_ended.pop()).task_id, [])
            for spec, unit in self._units.of(instance):
                if spec.retry.times:
                    self._undecided[unit] = len(around) - around.index(spec)

    def _retry(self, unit: Unit) -> bool:
        """Returns whether another try follows. What a user has marked stays so."""
        run, retry, members = self._run, self._units.specs[unit.name].retry, list(self._units.members(unit))[::-1]
        failed = [each for each in members if each.state is TaskState.FAILED]
        culprits = [each for each in failed if self._fails_group(each, unit)]
        used = self._retries_used(unit)
        if not culprits or used >= retry.times or any(isinstance(each.reason, reasons.Marked) for each in failed):
            return False
        culprit = min(culprits, key=lambda each: each.ended_at or 0)
        deadline = self._timeouts.deadline_around(unit, culprit) if self._timeouts else math.inf
        if deadline <= run.now:
            return False
        due_at = within_calendar(min(run.now + retry.delay, deadline))
        for member in (each for each in members if unit.map_index in (UNMAPPED, each.map_index)):
            self._count_retry(member, unit, used + 1)
            if not isinstance(member.reason, reasons.Marked) and not self._is_fixed_placeholder(member):
                reason = reasons.GroupRetried(unit.name, used + 2, retry.times + 1, culprit.key, member.state)
                run.table.withdraw(member)
                run.force_state(member, TaskState.PENDING, reason, due_at)
                run.table.add([member])
                heapq.heappush(run.timers, (due_at, member.key))
        return True

    def _count_retry(self, member: TaskInstanceRecord, unit: Unit, retries: int) -> None:
        """The group gets its time anew, and all inside it get their time and their retries."""
        names = [each.name for each in self._units.around[member.task_id]]
        inside = names[: names.index(unit.name) + 1]
        for name in inside:
            set_progress(member, name, Progress(retries if name == unit.name else 0))
        if self._timeouts:
            self._timeouts.forget(each for _, each in self._units.of(member) if each.name in inside)
        self._run.touch([member])

    def _retries_used(self, unit: Unit) -> int:
        return max(progress_in(each, unit.name).retries for each in self._units.members(unit))

    def _fails_group(self, failed: TaskInstanceRecord, unit: Unit) -> bool:
        """It does unless the task is a teardown, or all that follows it within the group can do without it."""
        tasks, spec = self._topology.tasks, self._topology.tasks[failed.task_id]
        if not isinstance(failed.reason, reasons.Failure | reasons.TimedOut):
            return False
        if spec.role is Role.TEARDOWN:
            return spec.fails_run
        below = (tasks[each] for each in self._topology.downstream[spec.task_id] if self._is_in(each, unit.name))
        children = [child for child in below if child.role is not Role.TEARDOWN]
        return not children or not all(
            spec.task_id in child.optional or (RULES[child.rule].least and not self._gave_up(child.task_id, unit))
            for child in children
        )

    def _gave_up(self, task_id: str, unit: Unit) -> bool:
        instances = self._units.table.nodes[task_id].instances
        own = [instances[unit.map_index]] if unit.map_index in instances else instances.values()
        return any(each.state is TaskState.UPSTREAM_FAILED for each in own)

    def _is_in(self, task_id: str, group: str) -> bool:
        return any(each.name == group for each in self._units.around.get(task_id, ()))

    def _is_fixed_placeholder(self, instance: TaskInstanceRecord) -> bool:
        """A map whose length is in the file, and which did not expand, would not in any try."""
        expansion = self._topology.tasks[instance.task_id].expansion
        if not expansion or instance.map_index != UNMAPPED:
            return False
        return not any(lengths.sources(self._topology.graph.expansions[expansion]))

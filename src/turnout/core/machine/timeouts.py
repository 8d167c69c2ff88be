"""A group's timeout and a task's total_timeout.

Once the time is up, the unit's tasks that are under way fail, and so does each that its rule would let start. So a
timeout gives no final states that failures alone could not, and `simulate` and `check` need no clock.
"""

import heapq
import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Role
from turnout.core.machine.units import Unit, Units, UnitSpec, progress_in, set_progress
from turnout.core.reasons import TimedOut
from turnout.core.records import within_calendar
from turnout.core.states import TaskState


class Timeouts:
    def __init__(self, units: Units) -> None:
        self._units = units
        self._started: dict[Unit, float] = {}
        self._timers: list[tuple[float, Unit]] = []

    @property
    def next_due(self) -> float | None:
        return self._timers[0][0] if self._timers else None

    def restore(self, now: float) -> Iterator[TaskInstanceRecord]:
        """Yields the tasks that it changes: a clearing or a new version may leave one under way with no clock."""
        instances = [each for each in self._units.table if each.task_id in self._units.around]
        for instance in instances:
            for _, unit in self._timed(instance) if instance.progress else ():
                if (started_at := progress_in(instance, unit.name).started_at) is not None:
                    self._start_clock(unit, started_at)
        for instance in instances:
            if _is_under_way(instance) and instance.started_at is not None and self.start(instance, now):
                yield instance

    def start(self, instance: TaskInstanceRecord, now: float) -> bool:
        """For a task that is launched. Returns whether its record has changed."""
        before = instance.progress
        for _, unit in self._timed(instance):
            self._start_clock(unit, now)
            progress = replace(progress_in(instance, unit.name), started_at=self._started[unit])
            set_progress(instance, unit.name, progress)
        return instance.progress != before

    def forget(self, units: Iterable[Unit]) -> None:
        for unit in units:
            self._started.pop(unit, None)

    def overdue(self, instance: TaskInstanceRecord, now: float) -> TimedOut | None:
        """Why the task may not start, or go on."""
        for spec, unit in self._timed(instance):
            if unit in self._started and self._due(unit) <= now:
                return TimedOut(spec.timeout or 0, spec.name if spec.is_group else None)
        return None

    def deadline_around(self, group: Unit, member: TaskInstanceRecord) -> float:
        """When the time is up for the first of the groups around this one."""
        units = [unit for _, unit in self._units.of(member)]
        around = units[units.index(group) + 1 :] if group in units else []
        return min((self._due(unit) for unit in around if unit in self._started), default=math.inf)

    def expired(self, now: float) -> Iterator[tuple[TaskInstanceRecord, TimedOut]]:
        """Yields the tasks under way whose time is up."""
        while self._timers and self._timers[0][0] <= now:
            for member in reversed(list(self._units.members(heapq.heappop(self._timers)[1]))):
                if _is_under_way(member) and (reason := self.overdue(member, now)):
                    yield member, reason

    def _timed(self, instance: TaskInstanceRecord) -> Iterator[tuple[UnitSpec, Unit]]:
        """A teardown outlasts the timeout of its group."""
        is_teardown = self._units.topology.tasks[instance.task_id].role is Role.TEARDOWN
        return (each for each in self._units.of(instance) if each[0].timeout and not (is_teardown and each[0].is_group))

    def _start_clock(self, unit: Unit, at: float) -> None:
        if unit not in self._started:
            self._started[unit] = at
            heapq.heappush(self._timers, (self._due(unit), unit))

    def _due(self, unit: Unit) -> float:
        return within_calendar(self._started[unit] + (self._units.specs[unit.name].timeout or 0))


def _is_under_way(instance: TaskInstanceRecord) -> bool:
    return instance.state is not TaskState.PENDING and not instance.state.finished

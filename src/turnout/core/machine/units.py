"""What is timed or tried again as one: a group, one index of a mapped group, or a task with all its tries.

A unit has no row. What it has used up is kept in the `progress` of its task instances.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from turnout.core.events import Progress, TaskInstanceRecord
from turnout.core.graph import Retry
from turnout.core.machine.task_table import TaskTable
from turnout.core.states import UNMAPPED, TaskState
from turnout.core.topology import Topology, groups_around


class UnitSpec(NamedTuple):
    # The id of the group or the task. No group has the id of a task.
    name: str
    tasks: Sequence[str]
    retry: Retry
    timeout: float | None
    is_group: bool
    # Whether each index is a unit of its own.
    is_mapped: bool


class Unit(NamedTuple):
    name: str
    map_index: int


class Units:
    def __init__(self, topology: Topology, table: TaskTable) -> None:
        self.topology, self.table = topology, table
        self.specs: dict[str, UnitSpec] = {}
        # For each task, innermost first.
        self.around: dict[str, list[UnitSpec]] = {}
        graph = topology.graph
        for task in graph.tasks:
            if task.total_timeout:
                spec = UnitSpec(task.task_id, [task.task_id], Retry(), task.total_timeout, False, bool(task.expansion))
                self.specs[task.task_id], self.around[task.task_id] = spec, [spec]
        paths = groups_around(graph) if topology.members else {}
        for group in (each for each in graph.groups if each.group_id in topology.members):
            name, is_mapped = group.group_id, any(each in graph.expansions for each in paths[group.group_id])
            self.specs[name] = UnitSpec(name, topology.members[name], group.retry, group.timeout, True, is_mapped)
        for task_id, groups in topology.groups_of.items():
            self.around.setdefault(task_id, []).extend(self.specs[group.group_id] for group in reversed(groups))

    def of(self, instance: TaskInstanceRecord) -> Iterator[tuple[UnitSpec, Unit]]:
        """Innermost first. A task of a mapped group that has not expanded is in every index of that group."""
        for spec in self.around.get(instance.task_id, ()):
            if spec.is_mapped and instance.map_index == UNMAPPED:
                indexes = {index for task_id in spec.tasks for index in self.table.nodes[task_id].instances}
                yield from ((spec, Unit(spec.name, index)) for index in sorted(indexes - {UNMAPPED}))
            else:
                yield spec, Unit(spec.name, instance.map_index if spec.is_mapped else UNMAPPED)

    def members(self, unit: Unit) -> Iterator[TaskInstanceRecord]:
        """The last come first, so that a search for an unfinished one ends soon."""
        for task_id in reversed(self.specs[unit.name].tasks):
            instances = self.table.nodes[task_id].instances
            if unit.map_index == UNMAPPED:
                yield from reversed(instances.values())
            elif instance := instances.get(unit.map_index) or instances.get(UNMAPPED):
                yield instance

    def has_ended(self, unit: Unit) -> bool:
        return all(each.state.finished for each in self.members(unit))

    def renew(self, cleared: Iterable[TaskInstanceRecord]) -> Iterator[TaskInstanceRecord]:
        """A clearing gives a unit its time anew, and its retries if no failure is left. Yields what it changes."""
        for unit in dict.fromkeys(unit for instance in cleared for _, unit in self.of(instance)):
            members = list(self.members(unit))
            keeps_retries = any(each.state is TaskState.FAILED for each in members)
            for member in (each for each in members if each.progress):
                kept = replace(progress_in(member, unit.name), started_at=None) if keeps_retries else Progress()
                set_progress(member, unit.name, kept)
                yield member


def progress_in(instance: TaskInstanceRecord, name: str) -> Progress:
    return (instance.progress or {}).get(name, Progress())


def set_progress(instance: TaskInstanceRecord, name: str, progress: Progress) -> None:
    updated = (instance.progress or {}) | {name: progress}
    instance.progress = {key: each for key, each in updated.items() if each != Progress()} or None

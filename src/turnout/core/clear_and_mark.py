"""Which tasks a user's clearing or marking touches, beyond those that were named. Previews and runs both ask here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from turnout.core import reasons
from turnout.core.events import Clear, Mark, TaskInstanceRecord
from turnout.core.gates import setup_scopes
from turnout.core.graph import Role
from turnout.core.states import UNMAPPED, TaskKey, TaskState
from turnout.core.topology import Topology


class ChangePreview(NamedTuple):
    """Each list is in the order of the graph."""

    marked: list[TaskInstanceRecord]
    reset: list[TaskInstanceRecord]
    # Named, but skipped by a branch whose decision stands.
    left_skipped: list[TaskInstanceRecord]


def plan(topology: Topology, instances: Iterable[TaskInstanceRecord], request: Clear | Mark) -> ChangePreview:
    tasks = _Tasks(topology, instances)
    named = {instance.key for key in request.keys for instance in tasks.at(key)}
    if isinstance(request, Mark):
        marked = {key for key in named if tasks.by_key[key].state is not request.state}
        frees = request.frees_downstream and request.state is not TaskState.FAILED
        freed = _stopped_below(tasks, marked) - named if frees else set()
        return ChangePreview(tasks.in_order(marked), tasks.in_order(freed), [])
    left = {key for key in named if (decider := _decider(tasks, key)) and decider not in named}
    reset = named - left
    if reset:
        reset |= _setups_and_teardowns(tasks, reset)
        reset |= _undecided(tasks, reset)
    return ChangePreview([], tasks.in_order(reset), tasks.in_order(left - reset))


class _Tasks:
    def __init__(self, topology: Topology, instances: Iterable[TaskInstanceRecord]) -> None:
        self.topology = topology
        self.by_key = {instance.key: instance for instance in instances}
        self._by_id: dict[str, list[TaskInstanceRecord]] = defaultdict(list)
        for instance in self.by_key.values():
            self._by_id[instance.task_id].append(instance)

    def at(self, key: TaskKey) -> list[TaskInstanceRecord]:
        """UNMAPPED stands for every index."""
        if key.map_index == UNMAPPED:
            return self._by_id[key.task_id]
        return [self.by_key[key]] if key in self.by_key else []

    def seen_from(self, key: TaskKey, task_id: str) -> TaskKey:
        """Within a mapped group, an index has to do with the same index alone."""
        specs = self.topology.tasks
        return TaskKey(task_id, key.map_index if specs[task_id].expansion == specs[key.task_id].expansion else UNMAPPED)

    def in_order(self, keys: Iterable[TaskKey]) -> list[TaskInstanceRecord]:
        position = self.topology.position
        return [self.by_key[key] for key in sorted(keys, key=lambda key: (position[key.task_id], key.map_index))]

    def spreading(self, starts: set[TaskKey], states: set[TaskState]) -> Iterator[TaskInstanceRecord]:
        """The tasks below `starts` that their rules put in one of `states`, with only such tasks on the way."""
        frontier, seen = list(starts), set[TaskKey]()
        for key in frontier:
            for child in {self.seen_from(key, task_id) for task_id in self.topology.downstream[key.task_id]} - seen:
                seen.add(child)
                for instance in self.at(child):
                    is_ruled = isinstance(instance.reason, reasons.Ruled | reasons.NothingToMap)
                    if is_ruled and instance.state in states:
                        frontier.append(instance.key)
                        yield instance


def _decider(tasks: _Tasks, key: TaskKey) -> TaskKey | None:
    reason = tasks.by_key[key].reason
    decider = tasks.by_key.get(reason.decider) if isinstance(reason, reasons.SkippedBy) else None
    return decider.key if decider and isinstance(decider.reason, reasons.Decided) else None


def _stopped_below(tasks: _Tasks, marked: set[TaskKey]) -> set[TaskKey]:
    return {instance.key for instance in tasks.spreading(marked, {TaskState.UPSTREAM_FAILED})}


def _setups_and_teardowns(tasks: _Tasks, work: set[TaskKey]) -> set[TaskKey]:
    specs, (setups_over, _) = tasks.topology.tasks, setup_scopes(tasks.topology)
    setups = {key for key in work if specs[key.task_id].role is Role.SETUP}
    setups |= {tasks.seen_from(key, setup) for key in work for setup in setups_over.get(key.task_id, ())}
    teardowns = {
        tasks.seen_from(setup, child)
        for setup in setups
        for child in tasks.topology.downstream[setup.task_id]
        if specs[child].role is Role.TEARDOWN
    }
    return {instance.key for key in setups | teardowns for instance in tasks.at(key)}


def _undecided(tasks: _Tasks, reset: set[TaskKey]) -> set[TaskKey]:
    """Tasks that never ran, and whose state rests on what is being undone."""
    by_branch = {key for key in tasks.by_key if _decider(tasks, key) in reset}
    by_halt = {
        key
        for key, instance in tasks.by_key.items()
        if instance.state is TaskState.SKIPPED and isinstance(instance.reason, reasons.Halt)
    }
    by_rule = [*tasks.spreading(by_branch, {TaskState.SKIPPED}), *tasks.spreading(reset, {TaskState.SCHEDULED})]
    return by_branch | by_halt | {instance.key for instance in by_rule}

"""Which tasks a clearing or marking affects, besides those it names. Previews and the state machine both use this."""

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
    """The task instances that a clearing or marking changes. Each list is in topological order."""

    marked: list[TaskInstanceRecord]
    reset: list[TaskInstanceRecord]
    # The user named these, but they stay skipped, because the branch that skipped them is not cleared.
    left_skipped: list[TaskInstanceRecord]


def plan(topology: Topology, instances: Iterable[TaskInstanceRecord], request: Clear | Mark) -> ChangePreview:
    tasks = _RunTasks(topology, instances)
    named = {instance.key for key in request.keys for instance in tasks.at(key)}
    if isinstance(request, Mark):
        marked = {key for key in named if tasks.by_key[key].state is not request.state}
        frees = request.frees_downstream and request.state is not TaskState.FAILED
        stopped = tasks.ruled_below(marked, {TaskState.UPSTREAM_FAILED}) if frees else ()
        return ChangePreview(tasks.in_order(marked), tasks.in_order({each.key for each in stopped} - named), [])
    left = {key for key in named if (decider := _decider(tasks, key)) and decider not in named}
    reset = named - left
    if reset:
        reset |= _setups_and_teardowns(tasks, reset)
        reset |= _to_decide_again(tasks, reset)
    return ChangePreview([], tasks.in_order(reset), tasks.in_order(left - reset))


class _RunTasks:
    def __init__(self, topology: Topology, instances: Iterable[TaskInstanceRecord]) -> None:
        self.topology = topology
        self.by_key = {instance.key: instance for instance in instances}
        self._by_id: dict[str, list[TaskInstanceRecord]] = defaultdict(list)
        for instance in self.by_key.values():
            self._by_id[instance.task_id].append(instance)

    def at(self, key: TaskKey) -> list[TaskInstanceRecord]:
        """The instances that the key names. UNMAPPED names every index."""
        if key.map_index == UNMAPPED:
            return self._by_id[key.task_id]
        return [self.by_key[key]] if key in self.by_key else []

    def seen_from(self, key: TaskKey, task_id: str) -> TaskKey:
        """The key of `task_id` that matters to `key`: the same index within a mapped group, and otherwise all."""
        specs = self.topology.tasks
        return TaskKey(task_id, key.map_index if specs[task_id].expansion == specs[key.task_id].expansion else UNMAPPED)

    def in_order(self, keys: Iterable[TaskKey]) -> list[TaskInstanceRecord]:
        position = self.topology.position
        return [self.by_key[key] for key in sorted(keys, key=lambda key: (position[key.task_id], key.map_index))]

    def ruled_below(self, starts: set[TaskKey], states: set[TaskState]) -> Iterator[TaskInstanceRecord]:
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


def _decider(tasks: _RunTasks, key: TaskKey) -> TaskKey | None:
    reason = tasks.by_key[key].reason
    decider = tasks.by_key.get(reason.decider) if isinstance(reason, reasons.SkippedBy) else None
    return decider.key if decider and isinstance(decider.reason, reasons.Decided) else None


def _setups_and_teardowns(tasks: _RunTasks, work: set[TaskKey]) -> set[TaskKey]:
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


def _to_decide_again(tasks: _RunTasks, reset: set[TaskKey]) -> set[TaskKey]:
    """The tasks that never ran, and whose state was decided by a task that is now reset, or by a halt of the run."""
    by_branch = {key for key in tasks.by_key if _decider(tasks, key) in reset}
    by_halt = {
        key
        for key, instance in tasks.by_key.items()
        if instance.state is TaskState.SKIPPED and isinstance(instance.reason, reasons.Halt)
    }
    by_rule = [*tasks.ruled_below(by_branch, {TaskState.SKIPPED}), *tasks.ruled_below(reset, {TaskState.SCHEDULED})]
    return by_branch | by_halt | {instance.key for instance in by_rule}

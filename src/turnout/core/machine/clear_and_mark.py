"""Which tasks a clearing or marking affects, besides those it names. Previews and the state machine both use this."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from turnout.core import reasons
from turnout.core.events import FailRun, Mark, TaskChange, TaskInstanceRecord
from turnout.core.gates import setup_scopes
from turnout.core.graph import Role
from turnout.core.states import LAUNCHED, UNMAPPED, TaskKey, TaskState
from turnout.core.topology import Topology


class ChangePreview(NamedTuple):
    """The task instances that a clearing or marking changes. Each list is in topological order."""

    marked: Sequence[TaskInstanceRecord] = ()
    reset: Sequence[TaskInstanceRecord] = ()
    # The user named these, but they stay skipped, because the branch that skipped them is not cleared.
    left_skipped: Sequence[TaskInstanceRecord] = ()
    # The tasks that only the version which the run goes on with has, and those that it lacks.
    added: Sequence[TaskInstanceRecord] = ()
    removed: Sequence[TaskInstanceRecord] = ()
    # For a marking of the whole run: the teardowns that run before it ends, and the other tasks that it leaves alone.
    teardowns: Sequence[TaskInstanceRecord] = ()
    kept: Sequence[TaskInstanceRecord] = ()

    @property
    def changed(self) -> list[TaskInstanceRecord]:
        return [*self.marked, *self.reset, *self.added, *self.removed]

    @property
    def digest(self) -> str:
        """It changes when a task enters or leaves the preview, starts another try, or ends."""
        seen = [sorted(f"{ti.key} {ti.try_number} {ti.state.finished and ti.state}" for ti in part) for part in self]
        return hashlib.sha256(repr(seen).encode()).hexdigest()[:32]


def plan(
    topology: Topology, instances: Iterable[TaskInstanceRecord], request: TaskChange, *, runs_teardowns: bool = True
) -> ChangePreview:
    """`topology` is of the version that the run goes on with, which need not be the one that made `instances`."""
    stored = [each for each in instances if each.state is not TaskState.REMOVED]
    lacking = sorted((each for each in stored if not fits(topology, each)), key=lambda each: each.key)
    tasks = _RunTasks(topology, (each for each in stored if fits(topology, each)))
    missing = tasks.add_missing()
    if isinstance(request, FailRun) or (isinstance(request, Mark) and request.ends_run):
        return _ending(tasks, request, tasks.owed_teardowns() if runs_teardowns else set())
    added = missing if stored else set()
    named = {instance.key for key in request.keys for instance in tasks.at(key)}
    marked, left = set[TaskKey](), set[TaskKey]()
    if isinstance(request, Mark):
        marked = {key for key in named if tasks.by_key[key].state is not request.state}
        if not marked:
            return ChangePreview()
        frees = request.frees_downstream and request.state is not TaskState.FAILED
        reset = (_freed_by(tasks, marked) if frees else set()) | _setups_and_teardowns(tasks, added)
        reset -= named
    else:
        left = {key for key in named if (decider := _decider(tasks, key)) and decider not in named}
        keys = set(request.keys)
        names_lacking = any(each.key in keys or TaskKey(each.task_id) in keys for each in lacking)
        if not (named - left or names_lacking):
            return ChangePreview(left_skipped=tasks.in_order(left))
        reset = named - left | added
        resumed = _stopped_work(tasks) if names_lacking or tasks.has_work(reset) else set()
        reset |= _setups_and_teardowns(tasks, reset) | resumed
        reset |= _to_decide_again(tasks, reset)
    in_order = tasks.in_order
    return ChangePreview(in_order(marked), in_order(reset - added), in_order(left - reset), in_order(added), lacking)


def marked_as(request: Mark | FailRun, instance: TaskInstanceRecord) -> TaskState:
    """The state that a marking gives to one of the tasks that it marks."""
    if isinstance(request, Mark):
        return request.state
    return TaskState.FAILED if instance.state in LAUNCHED else TaskState.SKIPPED


def owed_teardowns(topology: Topology, instances: Iterable[TaskInstanceRecord]) -> set[TaskKey]:
    """The teardowns that go on when the run is stopped."""
    return _RunTasks(topology, instances).owed_teardowns()


def is_owed(teardown: TaskInstanceRecord) -> bool:
    """Whether an unfinished teardown must run, whatever state its setups are in now."""
    was_owed = isinstance(teardown.reason, reasons.Cleared) and teardown.reason.is_owed
    return was_owed or teardown.started_at is not None or teardown.state is TaskState.SCHEDULED


def fits(topology: Topology, instance: TaskInstanceRecord) -> bool:
    """Whether this version of the DAG has the task, and has it mapped if the instance is an index."""
    spec = topology.tasks.get(instance.task_id)
    return spec is not None and (instance.map_index == UNMAPPED or spec.expansion is not None)


def is_cut_off(instance: TaskInstanceRecord) -> bool:
    """Whether the task is skipped only because its run was stopped."""
    return instance.state is TaskState.SKIPPED and isinstance(instance.reason, reasons.Halt)


class _RunTasks:
    def __init__(self, topology: Topology, instances: Iterable[TaskInstanceRecord]) -> None:
        self.topology = topology
        self.by_key = {instance.key: instance for instance in instances}
        self._by_id: dict[str, list[TaskInstanceRecord]] = defaultdict(list)
        for instance in self.by_key.values():
            self._by_id[instance.task_id].append(instance)

    def add_missing(self) -> set[TaskKey]:
        missing = {TaskKey(task_id) for task_id in self.topology.tasks if not self._by_id[task_id]}
        for key in missing:
            self.by_key[key] = TaskInstanceRecord(task_id=key.task_id)
            self._by_id[key.task_id].append(self.by_key[key])
        return missing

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

    def role(self, task_id: str) -> Role:
        return self.topology.tasks[task_id].role

    def has_work(self, keys: Iterable[TaskKey]) -> bool:
        return any(self.role(key.task_id) is not Role.TEARDOWN for key in keys)

    def owed_teardowns(self) -> set[TaskKey]:
        unfinished = (each for each in self.by_key.values() if not each.state.finished)
        return {each.key for each in unfinished if self.role(each.task_id) is Role.TEARDOWN and self._is_owed(each)}

    def _is_owed(self, teardown: TaskInstanceRecord) -> bool:
        setups = [each for each in self.topology.upstream[teardown.task_id] if self.role(each) is Role.SETUP]
        ran = (each for setup in setups for each in self.at(self.seen_from(teardown.key, setup)))
        return is_owed(teardown) or not setups or any(each.state is TaskState.SUCCESS for each in ran)


def _ending(tasks: _RunTasks, request: Mark | FailRun, teardowns: set[TaskKey]) -> ChangePreview:
    """A run that is marked failed keeps the tasks that have ended, and a successful one those that chose to skip."""

    def is_kept(instance: TaskInstanceRecord) -> bool:
        if isinstance(request, FailRun):
            return instance.state.finished
        return instance.state in (request.state, TaskState.SKIPPED) and not is_cut_off(instance)

    kept = {key for key, instance in tasks.by_key.items() if is_kept(instance)}
    marked = tasks.by_key.keys() - kept - teardowns
    return ChangePreview(tasks.in_order(marked), teardowns=tasks.in_order(teardowns), kept=tasks.in_order(kept))


def _freed_by(tasks: _RunTasks, marked: set[TaskKey]) -> set[TaskKey]:
    held_back = {each.key for each in tasks.ruled_below(marked, {TaskState.UPSTREAM_FAILED})}
    return held_back | (_stopped_work(tasks) if tasks.has_work(marked) else set())


def _stopped_work(tasks: _RunTasks) -> set[TaskKey]:
    """What a stopped run must do when it goes on: the tasks that it cut off, between their setups and teardowns."""
    cut_off = {key for key, instance in tasks.by_key.items() if is_cut_off(instance)}
    if not cut_off:
        return cut_off
    keys = cut_off | {each.key for each in tasks.ruled_below(cut_off, {TaskState.SKIPPED, TaskState.UPSTREAM_FAILED})}
    below = tasks.topology.descendants({key.task_id for key in cut_off})
    # A teardown with no setup has run before the work that it is to follow.
    tidying = [each for each in below if tasks.role(each) is Role.TEARDOWN]
    without_setup = (each for each in tidying if Role.SETUP not in map(tasks.role, tasks.topology.upstream[each]))
    keys |= {instance.key for task_id in without_setup for instance in tasks.at(TaskKey(task_id))}
    return keys | _setups_and_teardowns(tasks, keys)


def _decider(tasks: _RunTasks, key: TaskKey) -> TaskKey | None:
    reason = tasks.by_key[key].reason
    decider = tasks.by_key.get(reason.decider) if isinstance(reason, reasons.SkippedBy) else None
    return decider.key if decider and isinstance(decider.reason, reasons.Decided) else None


def _setups_and_teardowns(tasks: _RunTasks, work: set[TaskKey]) -> set[TaskKey]:
    setups_over, _ = setup_scopes(tasks.topology)
    setups = {key for key in work if tasks.role(key.task_id) is Role.SETUP}
    setups |= {tasks.seen_from(key, setup) for key in work for setup in setups_over.get(key.task_id, ())}
    teardowns = {
        tasks.seen_from(setup, child)
        for setup in setups
        for child in tasks.topology.downstream[setup.task_id]
        if tasks.role(child) is Role.TEARDOWN
    }
    return {instance.key for key in setups | teardowns for instance in tasks.at(key)}


def _to_decide_again(tasks: _RunTasks, reset: set[TaskKey]) -> set[TaskKey]:
    """The tasks that never ran, and whose state was decided by a task that is now reset."""
    by_branch = {key for key in tasks.by_key if _decider(tasks, key) in reset}
    by_rule = [*tasks.ruled_below(by_branch, {TaskState.SKIPPED}), *tasks.ruled_below(reset, {TaskState.SCHEDULED})]
    return by_branch | {instance.key for instance in by_rule}

"""What is known of a stored or simulated run, and which tasks caused each task's state."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from turnout.analysis.why.reader import PLAIN, Reader
from turnout.core import reasons
from turnout.core.events import Change, TaskInstanceRecord
from turnout.core.graph import Location
from turnout.core.machine.tally import NAMED_WITNESSES, GateTally
from turnout.core.machine.task_table import TaskTable
from turnout.core.reasons import Reason, Ruled, UpstreamStates
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import UNMAPPED, RunState, TaskKey, TaskState
from turnout.core.topology import Topology


def _is_removed(instance: TaskInstanceRecord) -> bool:
    return instance.state is TaskState.REMOVED


@dataclass
class Evidence:
    topology: Topology
    # What to call the run in a sentence.
    name: str
    state: RunState
    reason: Reason | None
    instances: Sequence[TaskInstanceRecord]
    history: Sequence[Change] = ()
    file: DagFile | None = None
    # What blocks the run, and what blocks a task. Each completes "it waits because ...".
    hold: str | None = None
    hold_on: Callable[[TaskInstanceRecord], str | None] = lambda _: None
    # The pool in which a task waits for a slot, if it does.
    full_pool: Callable[[TaskInstanceRecord], str | None] = lambda _: None
    reader: Reader = PLAIN
    # None for a run that is not stored.
    run: RunRecord | None = None

    @cached_property
    def table(self) -> TaskTable:
        table = TaskTable(self.topology)
        table.add(each for each in self.instances if each.task_id in table.nodes and not _is_removed(each))
        table.add([TaskInstanceRecord(task_id=task_id) for task_id, node in table.nodes.items() if not node.instances])
        return table

    @property
    def removed(self) -> list[TaskInstanceRecord]:
        """A run that was cleared may have moved to a version of its DAG without some of its tasks."""
        return list(filter(_is_removed, self.instances))

    def of(self, task_id: str) -> list[TaskInstanceRecord]:
        return list(self.table.nodes[task_id].instances.values())

    def at(self, key: TaskKey) -> list[TaskInstanceRecord]:
        """Without an index, every index of a mapped task."""
        return [instance] if (instance := self.table.get(key)) else self.of(key.task_id)

    def in_group(self, name: str) -> list[TaskInstanceRecord]:
        """Empty unless the name is that of a task group."""
        tasks = () if name in self.topology.tasks else self.topology.graph.tasks_in(name)
        return [each for task in tasks for each in self.of(task.task_id)]

    def in_order(self, instances: Iterable[TaskInstanceRecord]) -> list[TaskInstanceRecord]:
        return sorted(instances, key=lambda each: (self.topology.position[each.task_id], each.map_index))

    def ruling(self, instance: TaskInstanceRecord) -> Ruled | None:
        """The rule that ended the task or, for one that is pending, that it has yet to meet."""
        if instance.state is TaskState.PENDING:
            return self._awaited(instance)
        return instance.reason if instance.state.finished and isinstance(instance.reason, Ruled) else None

    def culprits(self, instance: TaskInstanceRecord) -> list[TaskInstanceRecord]:
        """The tasks that caused its state, as they were at the time. Those that succeeded are left out."""
        if isinstance(instance.reason, reasons.FailedFast):
            return self.witnesses([UpstreamStates(TaskState.FAILED, 1, (instance.reason.culprit,))], [])
        if not (ruling := self.ruling(instance)):
            return []
        gates = [each for each in self.table.nodes[instance.task_id].gates if each.gate.purpose is ruling.purpose]
        if instance.state is TaskState.PENDING:
            return [each for each in self._seen_by(instance, gates[0]) if not each.state.finished]
        return self.witnesses(ruling.witnesses, (each for gate in gates for each in self._seen_by(instance, gate)))

    def witnesses(
        self, named: Iterable[UpstreamStates], among: Iterable[TaskInstanceRecord]
    ) -> list[TaskInstanceRecord]:
        """The tasks that a reason counts. It names only the first few, and the others are looked for in `among`."""
        named = [each for each in named if each.state is not TaskState.SUCCESS]
        found = {key: self._as_it_was(key, each.state) for each in named for key in each.first}
        if cut_short := {each.state for each in named if each.count > len(each.first)}:
            found |= {each.key: each for each in among if each.state in cut_short}
        return self.in_order(each for each in found.values() if each.task_id in self.topology.tasks)

    def state_now(self, key: TaskKey) -> TaskState | None:
        instance = self.table.get(key) if key.task_id in self.table.nodes else None
        return instance.state if instance else None

    def upstream_of(self, instance: TaskInstanceRecord) -> list[TaskInstanceRecord]:
        """The instances that it has to wait for."""
        return [each for gate in self.table.nodes[instance.task_id].gates for each in self._seen_by(instance, gate)]

    def changes_of(self, key: TaskKey | None) -> Sequence[Change]:
        """With None, those of the run's own state."""
        return self._changes.get(key, ())

    def let_run_by(self, instance: TaskInstanceRecord) -> Ruled | None:
        starts = (each for each in reversed(self.changes_of(instance.key)) if each.state is TaskState.SCHEDULED)
        return next((each.reason for each in starts if isinstance(each.reason, Ruled)), None)

    def code_at(self, where: Location) -> str | None:
        lines = self.file.text.split("\n") if self.file and self.file.path == where.file else []
        return lines[where.line - 1].strip() if 0 < where.line <= len(lines) else None

    @cached_property
    def _changes(self) -> dict[TaskKey | None, list[Change]]:
        by_key: dict[TaskKey | None, list[Change]] = {}
        for change in self.history:
            by_key.setdefault(change.key, []).append(change)
        return by_key

    def _as_it_was(self, key: TaskKey, state: TaskState) -> TaskInstanceRecord:
        """The task when it had this state. A user may have cleared or marked it since."""
        if self.state_now(key) is state:
            return self.table.nodes[key.task_id].instances[key.map_index]
        then = TaskInstanceRecord(task_id=key.task_id, map_index=key.map_index, state=state)
        change = next((each for each in reversed(self.changes_of(key)) if each.state is state), None)
        return replace(then, reason=change.reason, try_number=change.try_number) if change else then

    def _awaited(self, instance: TaskInstanceRecord) -> Ruled | None:
        if self.hold or self.state is RunState.QUEUED or instance.due_at:
            return None
        for tally in self.table.nodes[instance.task_id].gates:
            seen = [] if tally.decide(instance.map_index) else self._seen_by(instance, tally)
            if waiting := [each.key for each in seen if not each.state.finished]:
                witnesses = UpstreamStates(TaskState.PENDING, len(waiting), tuple(waiting[:NAMED_WITNESSES]))
                return Ruled(tally.gate.rule, len(seen), (witnesses,), tally.gate.purpose)
        return None

    def _seen_by(self, instance: TaskInstanceRecord, tally: GateTally) -> list[TaskInstanceRecord]:
        """The upstream instances that the gate counts. Within a mapped group, those are of the same index."""
        expansion = self.topology.tasks[instance.task_id].expansion
        seen: list[TaskInstanceRecord] = []
        for node in map(self.table.nodes.__getitem__, tally.gate.tasks):
            is_own = instance.map_index != UNMAPPED and node.spec.expansion == expansion
            same = node.instances.get(instance.map_index) if is_own else None
            seen += [same] if same else node.instances.values()
        return seen

"""The task instances of a run. When one ends, the table queues the downstream tasks that must be evaluated again."""

import heapq
from collections.abc import Iterable, Iterator

from turnout.core.events import TaskInstanceRecord
from turnout.core.gates import Purpose, gates
from turnout.core.graph import TaskSpec
from turnout.core.machine.clear_and_mark import is_owed
from turnout.core.machine.tally import GateTally
from turnout.core.reasons import Decided, Ruled, SkippedBy
from turnout.core.states import UNMAPPED, TaskKey, TaskState
from turnout.core.topology import Topology


class Node:
    """One task with its instances."""

    __slots__ = ("forced_skips", "gates", "instances", "position", "spec", "watchers")

    def __init__(self, spec: TaskSpec, position: int, gates: list[GateTally]) -> None:
        self.spec = spec
        self.position = position
        self.gates = gates
        self.instances: dict[int, TaskInstanceRecord] = {}
        self.watchers: list[tuple[Node, GateTally]] = []
        # Skips by branches and short circuits, by index, with UNMAPPED for all. The index may not exist yet.
        self.forced_skips: dict[int, list[SkippedBy]] = {}

    def forced_skip(self, index: int) -> SkippedBy | None:
        skips = self.forced_skips.get(index) or self.forced_skips.get(UNMAPPED)
        return skips[0] if skips else None

    def decisions(self, instance: TaskInstanceRecord) -> Iterator[tuple[TaskState, Ruled] | None]:
        """What each gate says, in order. None is from a gate that cannot tell yet."""
        for gate in self.gates:
            if gate.gate.purpose is not Purpose.SETUPS_OF_TEARDOWN or not is_owed(instance):
                yield gate.decide(instance.map_index)


class TaskTable:
    def __init__(self, topology: Topology) -> None:
        self.has_retried_groups = undoes = any(group.retry.times for group in topology.graph.groups)
        self.nodes = {
            task_id: Node(topology.tasks[task_id], position, [GateTally(gate, undoes) for gate in task_gates])
            for position, (task_id, task_gates) in enumerate(gates(topology).items())
        }
        for node in self.nodes.values():
            for tally in node.gates:
                for task_id in tally.gate.tasks:
                    self.nodes[task_id].watchers.append((node, tally))
        self.unfinished = 0
        self._by_position = list(self.nodes.values())
        self._queue: list[tuple[int, int]] = []
        self._queued: set[tuple[int, int]] = set()

    def __iter__(self) -> Iterator[TaskInstanceRecord]:
        for node in self._by_position:
            yield from node.instances.values()

    def get(self, key: TaskKey) -> TaskInstanceRecord | None:
        node = self.nodes.get(key.task_id)
        return node.instances.get(key.map_index) if node else None

    def add(self, instances: Iterable[TaskInstanceRecord]) -> None:
        for instance in instances:
            node = self.nodes[instance.task_id]
            node.instances[instance.map_index] = instance
            self.unfinished += not instance.state.finished
            self.reconsider(node, instance.map_index)
            self._count(node, instance, add=True, drop_pending=False)

    def remove(self, pending: TaskInstanceRecord) -> None:
        node = self.nodes[pending.task_id]
        del node.instances[pending.map_index]
        self.unfinished -= 1
        self._count(node, pending, add=False, drop_pending=True)
        for _, gate in node.watchers if pending.map_index != UNMAPPED else ():
            if pending.map_index in gate.by_index and not gate.by_index[pending.map_index].counts:
                del gate.by_index[pending.map_index]

    def withdraw(self, ended: TaskInstanceRecord) -> None:
        """For a group's retry: undoes what the task's end has done. It is then reset, and added again."""
        node, key = self.nodes[ended.task_id], ended.key
        for watcher, gate in node.watchers:
            gate.tally(key.map_index if watcher.spec.expansion == node.spec.expansion else UNMAPPED).withdraw(
                key, ended
            )
        for task_id in ended.reason.skips if isinstance(ended.reason, Decided) else ():
            if task_id in self.nodes and (skips := self.nodes[task_id].forced_skips.get(key.map_index)):
                skips[:] = [each for each in skips if each.decider != key]

    def finish(self, instance: TaskInstanceRecord) -> None:
        self.unfinished -= 1
        self._count(self.nodes[instance.task_id], instance, add=True, drop_pending=True)

    def _count(self, node: Node, instance: TaskInstanceRecord, *, add: bool, drop_pending: bool) -> None:
        key = instance.key
        for watcher, gate in node.watchers:
            index = key.map_index if watcher.spec.expansion == node.spec.expansion else UNMAPPED
            tally = gate.tally(index)
            changed = add and tally.add(key, instance)
            changed = (drop_pending and tally.drop_pending()) or changed
            if gate.rule.least:
                is_placeholder = key.map_index == UNMAPPED and node.spec.expansion is not None
                changed |= gate.recount(instance, index, is_placeholder=is_placeholder, is_gone=not add)
            if changed:
                self.reconsider(watcher, index)

    def reconsider(self, node: Node, index: int) -> None:
        """Queues an instance for evaluation. UNMAPPED queues every instance of the task."""
        entry = (node.position, index if index in node.instances else UNMAPPED)
        if entry not in self._queued:
            self._queued.add(entry)
            heapq.heappush(self._queue, entry)

    def to_reconsider(self) -> Iterator[tuple[Node, TaskInstanceRecord]]:
        """Yields in topological order, so a task is evaluated only after the event has reached all tasks above it."""
        while self._queue:
            position, index = entry = heapq.heappop(self._queue)
            self._queued.remove(entry)
            node = self._by_position[position]
            if index == UNMAPPED:
                yield from ((node, instance) for instance in list(node.instances.values()))
            elif instance := node.instances.get(index):
                yield node, instance

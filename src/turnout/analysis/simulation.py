"""A run through the engine's own state machine, with a scenario in place of the tasks' code."""

import bisect
import heapq
from collections.abc import Collection
from functools import cached_property

from msgspec.structs import replace

from turnout.analysis.scenario import Scenario, key_of, names_in, shown
from turnout.analysis.subject import Choice, Subject
from turnout.core import events, reasons, skips
from turnout.core.approvals.questions import REJECT, REJECTION_FAILS
from turnout.core.errors import UserError, listing
from turnout.core.events import TaskInstanceRecord
from turnout.core.facts import ShortCircuit
from turnout.core.graph import Role
from turnout.core.machine.run import RunStateMachine
from turnout.core.previews.preview import Forecast, Preview
from turnout.core.states import UNMAPPED, RunState, TaskKey, TaskState
from turnout.core.topology import Topology

_NO_PREVIEW, _NO_FORECAST = Preview(), Forecast()


class Simulation:
    """Tasks start as soon as they may, and end in the order of the graph. A failure is that of the last try.

    With `only`, tasks that cannot affect those are left out, and so the run's own state means nothing.
    What the scenario leaves open is as the `preview` forecasts, and failing that as by default.
    """

    def __init__(
        self, subject: Subject, scenario: Scenario, only: Collection[str] = (), *, preview: Preview = _NO_PREVIEW
    ) -> None:
        self.subject = subject
        self.scenario = scenario
        self.preview = preview
        # What each decider that ran has decided, be it by the scenario or by default.
        self.decisions: dict[TaskKey, Choice] = {}
        self._fail, self._skip, self._slow = (
            names_in(subject, each) for each in (scenario.fail, scenario.skip, scenario.slow)
        )
        self._run = RunStateMachine(self._topology(only), max_map_length=subject.max_map_length, retries_groups=False)
        self._queue: list[tuple[bool, int, TaskKey]] = []
        self.reason: reasons.Reason | None = None
        # How many items the sources of maps give, where that is not the default.
        self.items = {task_id: each.items for task_id, each in preview.forecasts.items() if each.items is not None}
        self.items |= scenario.items
        self._make_room_for_indexes()
        self._play()

    @property
    def state(self) -> RunState:
        return self._run.state

    @cached_property
    def instances(self) -> list[TaskInstanceRecord]:
        return list(self._run.table)

    def of(self, task_id: str) -> list[TaskInstanceRecord]:
        return list(self._run.table.nodes[task_id].instances.values())

    def first(self, task_id: str) -> TaskInstanceRecord:
        return self.of(task_id)[0]

    def states(self, *task_ids: str) -> set[TaskState]:
        return {instance.state for task_id in task_ids for instance in self.of(task_id)}

    def has(self, name: str) -> bool:
        """Whether the run has the task or the index that a scenario names."""
        keys = map(key_of, names_in(self.subject, [name]))
        return any(key.map_index == UNMAPPED or self._run.table.get(key) is not None for key in keys)

    def is_made_to_end(self, key: TaskKey) -> bool:
        """Whether the scenario has it fail or skip itself."""
        return _names(self._fail, key) or _names(self._skip, key)

    def ran(self, task_id: str) -> bool:
        return any(instance.try_number for instance in self.of(task_id))

    @classmethod
    def validated(cls, subject: Subject, scenario: Scenario, preview: Preview = _NO_PREVIEW) -> "Simulation":
        """Simulates a scenario that a user gave. Raises if it names a task or an index that does not exist."""
        scenario.validate(subject)
        simulation = cls(subject, scenario, preview=preview)
        simulation.require_named_indexes()
        return simulation

    def require_named_indexes(self) -> None:
        """Raises if the scenario names an index that its task lacks, which is known only after the run."""
        for key in self._named_indexes():
            count = sum(each.map_index != UNMAPPED for each in self.of(key.task_id))
            if 0 < count <= key.map_index:
                raise UserError(f"{key.task_id} has no index {key.map_index} in this run. Its last is {count - 1}.")

    def _named_indexes(self) -> list[TaskKey]:
        keys = map(key_of, {*self.scenario.choose, *self._fail, *self._skip, *self._slow})
        return sorted(key for key in keys if key.map_index != UNMAPPED)

    def _make_room_for_indexes(self) -> None:
        """Where the number of items is open, it becomes the least that gives the indexes that the scenario names."""
        subject, settled = self.subject, dict(self.items)
        for task_id, index in {key.task_id: key.map_index for key in self._named_indexes()}.items():
            sources: set[str] = set()

            def length(count: int, task_id: str = task_id, sources: set[str] = sources) -> int:
                def items(source: str) -> int:
                    sources.add(source)
                    return settled.get(source, count)

                return subject.simulated_length(task_id, items)

            counts = range(subject.default_items, subject.max_map_length + 1)
            if subject.tasks[task_id].expansion and 0 < (least := bisect.bisect(counts, index, key=length)) < len(
                counts
            ):
                self.items |= {each: max(counts[least], self.items.get(each, 0)) for each in sources - settled.keys()}

    def _topology(self, only: Collection[str]) -> Topology:
        whole, graph = self.subject.topology, self.subject.graph
        tasks = graph.tasks
        # A setup or fail_fast can affect tasks that are not its descendants, so then the whole graph is needed.
        if only and not graph.fail_fast:
            above = [whole.tasks[task_id] for task_id in whole.in_order(whole.ancestors(only).union(only))]
            tasks = tasks if any(task.role is Role.SETUP for task in above) else tuple(above)
        # An empty task that the scenario names is given a process, so that it can fail, skip or be slow.
        named = {key_of(name).task_id for name in self._fail | self._skip | self._slow}
        if tasks is graph.tasks and not any(whole.tasks[task_id].noop for task_id in named):
            return whole
        tasks = tuple(replace(task, noop=False) if task.task_id in named else task for task in tasks)
        return Topology(replace(graph, tasks=tasks))

    def _play(self) -> None:
        self._apply(events.Begin())
        self._drain()

    def _drain(self) -> None:
        while self._queue:
            key = heapq.heappop(self._queue)[2]
            self._apply(events.Admit(key))
            instance = self._run.table.get(key)
            if instance and instance.state is TaskState.RUNNING:
                self._work(key)

    def _work(self, key: TaskKey) -> None:
        self._end(key, self._outcome(key))

    def _end(self, key: TaskKey, outcome: events.Outcome) -> None:
        instance = self._run.table.get(key)
        assert instance is not None
        self._apply(events.Ended(key, instance.launch, outcome))

    def _apply(self, event: events.Event) -> None:
        step = self._run.apply(event, 0.0)
        if step.changes and step.changes[-1].key is None:
            self.reason = step.changes[-1].reason
        for key in step.ready:
            is_slow = _names(self._slow, key)
            heapq.heappush(self._queue, (is_slow, self.subject.topology.position[key.task_id], key))
            if not is_slow:
                self._run.apply(events.Admit(key), 0.0)

    def _outcome(self, key: TaskKey) -> events.Outcome:
        subject, task_id = self.subject, key.task_id
        if _names(self._fail, key):
            return events.Failed(reasons.Raised("an error", ""), may_retry=False)
        if _names(self._skip, key):
            return events.Skipped(reasons.SkippedItself(""))
        choose, forecast = self.scenario.choose, self.preview.forecasts.get(task_id, _NO_FORECAST)
        if (raises := forecast.raises) and task_id not in choose and task_id not in self.scenario.items:
            return (
                events.Skipped(raises)
                if isinstance(raises, reasons.SkippedItself)
                else events.Failed(raises, may_retry=False)
            )
        items = self.items.get(task_id, 1 if subject.tasks[task_id].expansion else subject.default_items)
        if not (decides := subject.deciders.get(task_id)):
            return events.Succeeded(items=items)
        default = subject.default_choice(task_id) if forecast.choice is None else forecast.choice
        choice = self.decisions[key] = choose.get(str(key), choose.get(task_id, default))
        if isinstance(decides, ShortCircuit):
            if choice:
                return events.Succeeded(items=items)
            if decides.fails_on_reject:
                return events.Failed(reasons.Raised("HITLRejectException", REJECTION_FAILS), may_retry=False)
            cut = skips.cut_off(subject.topology, task_id, all_descendants=decides.all_descendants)
            if decides.is_approval:
                return events.Succeeded(reasons.Decided("approval", repr(REJECT), cut), items)
            return events.Succeeded(reasons.Decided("short_circuit", shown(choice), cut), items)
        assert not isinstance(choice, bool)
        chosen, invalid = subject.targets(task_id, choice)
        if invalid:
            message = f"it returned {listing(list(map(repr, invalid)))}, which is not directly downstream"
            return events.Failed(reasons.Raised("AirflowException", message), may_retry=False)
        unchosen = skips.unchosen(subject.topology, task_id, chosen)
        return events.Succeeded(reasons.Decided("branch", shown(choice), unchosen), items)


def _names(names: set[str], key: TaskKey) -> bool:
    return bool(names) and (key.task_id in names or str(key) in names)

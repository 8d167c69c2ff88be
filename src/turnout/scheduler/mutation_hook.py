"""Asking the cluster's task_instance_mutation_hook where each try belongs, before it may take a slot."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from turnout.core import events
from turnout.core.errors import process_ending
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Resources, TaskSpec
from turnout.core.priorities import Priority
from turnout.core.states import TaskKey
from turnout.processes.dag_processes import DagProcess, reply
from turnout.runner.ipc.protocol import AskResources, TaskResources, Upward

if TYPE_CHECKING:
    from turnout.scheduler.run_driver import RunDriver


class MutationHookCaller:
    """For one run. All tasks that become ready together are asked about in one process."""

    def __init__(
        self, run: "RunDriver", priorities: Mapping[str, Priority], on_placed: Callable[[TaskKey], object]
    ) -> None:
        self._run = run
        self._priorities = priorities
        self._on_placed = on_placed
        self._waiting: dict[TaskKey, TaskInstanceRecord] = {}
        self._asked: dict[TaskKey, TaskInstanceRecord] = {}
        self._is_busy = False
        # With the number of launches that the task had had.
        self._placed: dict[TaskKey, int] = {}
        # A task gives back what it took, although its next try may have been placed by then.
        self._held: dict[tuple[TaskKey, bool], TaskSpec] = {}

    def is_placed(self, key: TaskKey) -> bool:
        """If not, the hook is asked."""
        if not (instance := self._run.core.table.get(key)):
            return False
        if (instance.resumes and instance.claim) or self._placed.get(key) == instance.launch:
            return True
        own = replace(self._run.core.topology.tasks[key.task_id].claim, weight=self._priorities[key.task_id].weight)
        self._waiting[key] = replace(instance, claim=own)
        self._ask_soon()
        return False

    def forget(self, keys: Iterable[TaskKey]) -> None:
        for key in keys:
            for known in (self._waiting, self._asked, self._placed):
                known.pop(key, None)

    def spec(self, key: TaskKey) -> TaskSpec:
        spec, claim = self._run.core.topology.tasks[key.task_id], self._claim(key)
        return replace(spec, claim=claim) if claim else spec

    def priority(self, key: TaskKey) -> Priority:
        own, claim = self._priorities[key.task_id], self._claim(key)
        return Priority(claim.weight, own.urgency + claim.weight - own.weight) if claim else own

    def holding(self, key: TaskKey, count: int, *, deferred: bool) -> TaskSpec:
        return self._held.setdefault((key, deferred), self.spec(key)) if count > 0 else self._held.pop((key, deferred))

    def _claim(self, key: TaskKey) -> Resources | None:
        instance = self._run.core.table.get(key)
        return instance.claim if instance else None

    def _ask_soon(self) -> None:
        if self._waiting and not self._is_busy:
            self._is_busy = True
            self._run.services.loop.call_later(0, lambda: self._run.add_errand(self._ask))

    def _ask(self, host: DagProcess) -> None:
        services, self._asked, self._waiting = self._run.services, self._waiting, {}
        keys, answers = list(self._asked), list[TaskResources]()
        seconds = host.start_up_seconds + services.callback_seconds
        fault = None

        def on_message(message: Upward) -> None:
            if isinstance(message, TaskResources):
                answers.append(message)
                settle(dict(zip(keys, message.claims, strict=True)))
            else:
                reply(process, services.answer, message)

        def give_up() -> None:
            nonlocal fault
            fault = f"it gave no answer within {seconds:g} s"
            process.kill()

        def on_exit(status: int | None) -> None:
            timer.cancel()
            if not answers:
                why = fault or f"its process {process_ending(status)}"
                settle({key: replace(each.claim, fault=why) for key, each in self._asked.items() if each.claim})

        def settle(claims: dict[TaskKey, Resources]) -> None:
            claims = {key: claim for key, claim in claims.items() if key in self._asked}
            self._placed |= {key: self._asked[key].launch for key in claims}
            self._is_busy, self._asked = False, {}
            if not self._run.core.state.finished:
                self._run.apply(events.Placed(claims))
                for key in claims:
                    self._on_placed(key)
                self._ask_soon()

        work = AskResources(run=self._run.record, instances=tuple(self._asked.values()))
        process = host.start(work, services.batch, on_message, on_exit)
        timer = services.loop.call_later(seconds, give_up)

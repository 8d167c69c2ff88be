"""The pool, queue and priority of each try of a run: its task's own, or what task_instance_mutation_hook gives it."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from turnout.core import events
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Resources, TaskSpec
from turnout.core.machine.run import RunStateMachine
from turnout.core.priorities import Priority, priorities
from turnout.core.problems import Problem
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey
from turnout.processes import requests
from turnout.processes.dag_process import DagProcess
from turnout.runner.ipc.protocol import AskResources, TaskResources
from turnout.scheduler.context import SchedulerContext


class RunResources:
    """The hook is called in one process for all tasks that become ready together, and `on_answer` gets its answers.

    `with_dag_process` calls its argument once the DAG file is imported.
    """

    def __init__(
        self,
        context: SchedulerContext,
        run: RunRecord,
        machine: RunStateMachine,
        with_dag_process: Callable[[Callable[[DagProcess], object]], object],
        on_answer: Callable[[events.Placed], object],
    ) -> None:
        self._context, self._run, self._machine = context, run, machine
        self._with_dag_process, self._on_answer = with_dag_process, on_answer
        self.follow_version()
        self._waiting: dict[TaskKey, TaskInstanceRecord] = {}
        self._asked: dict[TaskKey, TaskInstanceRecord] = {}
        self._is_asking, self._asked_at = False, 0.0
        # How many launches each task had had when the hook answered. After another, the hook is asked again.
        self._answered_at: dict[TaskKey, int] = {}
        # A try releases what it acquired, even if the hook has since given the next try another pool.
        self._held: dict[tuple[TaskKey, bool], TaskSpec] = {}
        self._aside: set[TaskKey] = set()

    def follow_version(self) -> None:
        """Call it again when the run has moved to another version."""
        self._priorities = priorities(self._machine.topology)
        self._has_hook = self._machine.graph.has_mutation_hook

    def spec(self, key: TaskKey) -> TaskSpec:
        spec, given = self._machine.topology.tasks[key.task_id], self._from_hook(key)
        return replace(spec, claim=given) if given else spec

    def priority(self, key: TaskKey) -> Priority:
        own, given = self._priorities[key.task_id], self._from_hook(key)
        return Priority(given.weight, own.urgency + given.weight - own.weight) if given else own

    def acquire(self, key: TaskKey, *, deferred: bool = False) -> None:
        task = self._held[key, deferred] = self.spec(key)
        self._context.usage.add(self._machine.graph, self._run.id, task, deferred=deferred)

    def release(self, key: TaskKey, *, deferred: bool = False) -> None:
        self.set_aside(key, False)
        self._context.usage.add(
            self._machine.graph, self._run.id, self._held.pop((key, deferred)), -1, deferred=deferred
        )

    def set_aside(self, key: TaskKey, is_aside: bool) -> bool:
        """Returns whether that has changed anything."""
        if has_changed := is_aside != (key in self._aside):
            self._aside ^= {key}
            self._context.usage.set_aside(self._held[key, False], 1 if is_aside else -1)
        return has_changed

    def is_known(self, key: TaskKey) -> bool:
        """Whether the resources of the task's next launch are known. If not, the hook is asked."""
        if not self._has_hook or not (instance := self._machine.table.get(key)):
            return not self._has_hook
        if (instance.resumes and instance.claim) or self._answered_at.get(key) == instance.launch:
            return True
        own = replace(self._machine.topology.tasks[key.task_id].claim, weight=self._priorities[key.task_id].weight)
        self._waiting[key] = replace(instance, claim=own)
        self._ask_soon()
        return False

    def forget(self, keys: Iterable[TaskKey]) -> None:
        for key in keys:
            for known in (self._waiting, self._asked, self._answered_at):
                known.pop(key, None)

    def problems(self, slow_before: float) -> Iterator[Problem]:
        if self._asked and self._asked_at < slow_before:
            yield Problem(self._run.dag_id, "hook", "task_instance_mutation_hook has been called, and has not returned")

    def _from_hook(self, key: TaskKey) -> Resources | None:
        instance = self._machine.table.get(key) if self._has_hook else None
        return instance.claim if instance else None

    def _ask_soon(self) -> None:
        if self._waiting and not self._is_asking:
            self._is_asking = True
            self._context.loop.call_later(0, partial(self._with_dag_process, self._ask))

    def _ask(self, dag_process: DagProcess) -> None:
        context, self._asked, self._waiting = self._context, self._waiting, {}
        self._asked_at = time.monotonic()
        work = AskResources(run=self._run, instances=tuple(self._asked.values()))
        start = partial(dag_process.start, work, context.batch)
        seconds = dag_process.start_up_seconds + context.local.limits.callback
        requests.call(
            start, context.api.handle, TaskResources, seconds, partial(self._take, list(self._asked), seconds)
        )

    def _take(self, keys: list[TaskKey], seconds: float, reply: TaskResources | requests.NoReply) -> None:
        # A task that was cleared meanwhile is no longer among those asked about.
        asked, self._asked, self._is_asking = self._asked, {}, False
        if isinstance(reply, requests.NoReply):
            fault = f"its process {reply.ending}" if reply.ending else f"it gave no answer within {seconds:g} s"
            given = {key: replace(each.claim, fault=fault) for key, each in asked.items() if each.claim}
        else:
            given = {key: each for key, each in zip(keys, reply.claims, strict=True) if key in asked}
        self._answered_at |= {key: asked[key].launch for key in given}
        if not self._machine.state.finished:
            self._on_answer(events.Placed(given))
            self._ask_soon()

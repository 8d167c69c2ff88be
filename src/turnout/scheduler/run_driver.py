"""A run in progress: its state machine, and the processes and timers that feed it."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from turnout.analysis.wording import brief
from turnout.control import owners
from turnout.control.submit import restored
from turnout.core import events, reasons
from turnout.core.assets import AssetEvent, AssetEventRecord
from turnout.core.events import Event, Step, TaskInstanceRecord, TriggerResult
from turnout.core.graph import TaskSpec
from turnout.core.priorities import priorities
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import LAUNCHED, RunState, TaskKey, TaskState
from turnout.core.topology import Topology
from turnout.executors.local import Attempt, Callback, LocalAttempt
from turnout.executors.recovered import adopt_all
from turnout.processes.dag_processes import DagProcess
from turnout.processes.loop import Timer
from turnout.runner.ipc.protocol import RunCallback, TaskResult
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.mutation_hook import MutationHookCaller
from turnout.scheduler.ready_queue import Barrier, ReadyQueue
from turnout.store import assets, depends_on_past, ownership, runs
from turnout.store.cluster import assignments
from turnout.store.versions import Version
from turnout.task_api.xcom_cache import XComCache

TaskFilter = Callable[[str], object]


class RunDriver:
    """Begins a queued run, or takes up a stored one. Tasks that `marked` accepts succeed without being run."""

    def __init__(
        self, services: SchedulerContext, record: RunRecord, version: Version, marked: TaskFilter | None = None
    ) -> None:
        self.services = services
        self.record = record
        self.version = version
        self.jobs: set[Attempt] = set()
        # The jobs whose tasks hold a slot.
        self.tries: dict[TaskKey, Attempt] = {}
        self.last_turn = 0
        record.version_id = version.id
        topology, stored = Topology(version.graph), runs.instances(services.db, record.id)
        on_workers = []
        if stored and services.cluster:
            with services.db.transaction():
                on_workers = assignments.take(services.db, record.id, services.owner)
        self.core = restored(topology, record, stored, services.max_map_length)
        self.outputs = XComCache(services.db, record.id, topology)
        self._marked = marked
        weights = priorities(topology)
        self._placer = placer = (
            MutationHookCaller(self, weights, self._look_again) if version.graph.has_mutation_hook else None
        )
        self._spec = placer.spec if placer else lambda key: topology.tasks[key.task_id]
        self._priority = placer.priority if placer else lambda key: weights[key.task_id]
        self._ready = ReadyQueue(self._spec, self._priority)
        # Callbacks and triggers: they need a host, but no slot.
        self._errands: deque[Callable[[DagProcess], object]] = deque()
        self._waits: dict[TaskKey, Callable[[], None]] = {}
        # With what closes the log of each one's trigger.
        self._deferred: dict[TaskKey, Callable[[], None]] = {}
        self._past_is_met: set[str] = set()
        self._timer: Timer | None = None
        self._owes_callback = True
        self._is_abandoned = False
        if stored:
            elsewhere = services.cluster.dispatcher.adopt(self, on_workers) if services.cluster else ()
            adopt_all(self, [each for each in stored if each.state in LAUNCHED and each.key not in elsewhere])
        for instance in stored:
            self._follow_deferral(instance.key, instance.state)
        self.apply(events.Begin())

    @property
    def is_done(self) -> bool:
        return self.core.state.finished and not (self.jobs or self._errands or self.record.owner)

    @property
    def is_at_rest(self) -> bool:
        """Whether it has nothing to start until something happens to it."""
        return not (self._ready or self._errands)

    def stir(self) -> None:
        self.services.stirred[self.record.id] = self

    def apply(self, event: Event) -> None:
        step = self.core.apply(event, time.time())
        self._store(step)
        for key in step.stop:
            if running := self.tries.get(key):
                running.stop()
            elif cancel := self._waits.pop(key, None):
                cancel()
        if step.cleared:
            self._ready.withdraw(step.cleared)
            if self._placer:
                self._placer.forget(step.cleared)
        self._ready.extend(step.ready)
        self._set_timer(None if self.core.state.finished else self.core.next_due)
        self.stir()

    def obey(self, request: events.Request) -> None:
        self.outputs = XComCache(self.services.db, self.record.id, self.core.topology)
        self._past_is_met.clear()
        self.apply(request)

    def start_errands(self) -> None:
        if self.core.state.finished and self.record.owner and not (self.jobs or self._errands):
            self._wind_up()
        while self._errands and (host := self._host()):
            self._errands.popleft()(host)

    def add_errand(self, errand: Callable[[DagProcess], object]) -> None:
        if not self.core.state.finished:
            self._errands.append(errand)
            self.stir()

    def urgency(self) -> int | None:
        """Of the task that would start next, if any can."""
        key = self._next_ready()
        return self._priority(key).urgency if key else None

    def launch_next(self) -> bool:
        if not (key := self._next_ready()):
            return False
        instance, cluster = self.core.table.nodes[key.task_id].instances[key.map_index], self.services.cluster
        if self._marked and self._marked(key.task_id):
            self.apply(events.Admit(key))
            self.apply(events.Ended(key, instance.launch, events.Succeeded()))
            return True
        if cluster and cluster.uses_workers:
            self.apply(events.Admit(key, queue := self._spec(key).claim.queue))
            self.occupy(key, cluster.dispatcher.launch(self, instance, queue))
        elif host := self._host():
            receipt = self.services.receipts.issue(self.record.id, self.core.topology, key, instance.launch + 1)
            self.apply(events.Admit(key))
            self.occupy(key, LocalAttempt(self, host, instance, receipt))
        else:
            return False
        if instance.launch > 1 and not instance.deferral:
            self.services.batch.clear_xcoms(self.record.id, key)
        return True

    def occupy(self, key: TaskKey, job: Attempt) -> None:
        self.tries[key] = job
        self._use(key, 1)

    def hold(self) -> Barrier:
        self._ready.extend([hold := Barrier(self.stir)])
        return hold

    def is_current(self, key: TaskKey, launch: int) -> bool:
        """False once the launch has ended, or has been stopped."""
        instance = self.core.table.get(key)
        return instance is not None and instance.launch == launch and instance.state in LAUNCHED

    def end_try(self, key: TaskKey, launch: int, report: TaskResult, *, unreported: bool = False) -> None:
        """If the process has not reported, it has not run its callback either."""
        del self.tries[key]
        self._use(key, -1)
        if self.is_current(key, launch):
            self._keep_results(key, report)
        callbacks = self.core.topology.tasks[key.task_id].callbacks if unreported else ()
        # Before the event, so that it stands ahead of the tasks which the event makes ready.
        hold = self.hold() if callbacks else None
        self.apply(events.Ended(key, launch, report.outcome))
        instance = self.core.table.get(key)
        if hold and instance and instance.reason and instance.state in set(callbacks) - {TaskState.SKIPPED}:
            self._call_back(replace(instance), brief(instance.reason), hold)
        elif hold:
            hold.release()

    def abandon(self) -> None:
        """Kills what is still running, and starts no callback."""
        self._is_abandoned = True
        self._errands.clear()
        for job in self.jobs:
            job.kill()

    def _host(self) -> DagProcess | None:
        return self.services.dag_processes.loaded(self.version.file)

    def _next_ready(self) -> TaskKey | None:
        self._ready.let_in(self._may_queue)
        services, record = self.services, self.record
        if not self._ready:
            return None
        is_held = record.dag_id in services.paused_dags or services.usage.limit_on_run(self.core.graph, record.id)
        if is_held and not self.core.state.finished:
            return None
        return self._ready.best(self._is_scheduled, self._has_room)

    def _is_scheduled(self, key: TaskKey) -> bool:
        instance = self.core.table.get(key)
        return instance is not None and instance.state is TaskState.SCHEDULED and key not in self.tries

    def _has_room(self, task: TaskSpec) -> bool:
        return not self.services.usage.limit_on_task(self.core.graph, self.record.id, task)

    def _may_queue(self, key: TaskKey) -> bool:
        return self._has_its_past(key) and (not self._placer or self._placer.is_placed(key))

    def _has_its_past(self, key: TaskKey) -> bool:
        if not self.services.pasts or key.task_id in self._past_is_met:
            return True
        if blocker := depends_on_past.blocker(self.services.db, self.record, self.core.topology, key.task_id):
            self.services.pasts.wait(blocker, partial(self._look_again, key))
        else:
            self._past_is_met.add(key.task_id)
        return not blocker

    def _look_again(self, key: TaskKey) -> None:
        if self._is_scheduled(key):
            self._ready.extend([key])
            self.stir()

    def _use(self, key: TaskKey, count: int, *, deferred: bool = False) -> None:
        task = self._placer.holding(key, count, deferred=deferred) if self._placer else self._spec(key)
        self.services.usage.add(self.core.graph, self.record.id, task, count, deferred=deferred)

    def _keep_results(self, key: TaskKey, report: TaskResult) -> None:
        for name, value in report.xcoms.items():
            self.services.batch.push_xcom(self.record.id, key, name, value, time.time())
        if isinstance(report.outcome, events.Succeeded):
            self.outputs.remember(key, report.xcoms)
        for event in report.asset_events:
            self._update_asset(key, event)

    def _update_asset(self, key: TaskKey, event: AssetEvent) -> None:
        record = AssetEventRecord(event, time.time(), self.record.dag_id, self.record.run_id, key)
        self.services.batch.include(partial(assets.add_event, self.services.db, record))
        self.services.batch.after_commit(partial(owners.wake, SCHEDULER))

    def _wind_up(self) -> None:
        """The run keeps its owner until its callback has run, so that a crash does not lose that."""
        if self._owes_callback and not self._is_abandoned and self.core.state in self.core.graph.callbacks:
            self._owes_callback = False
            self._call_back(None, _airflow_reason(self.record))
        else:
            self.record.owner, services = None, self.services
            services.batch.include(partial(ownership.hand_over, services.db, services.owner, None, self.record.id))

    def _call_back(self, instance: TaskInstanceRecord | None, cause: str, hold: Barrier | None = None) -> None:
        key, try_number = (instance.key, instance.try_number) if instance else (None, 0)
        log = self.services.log_path(self.record, key, try_number)
        work = RunCallback(run=self.record, instance=instance, log=log, cause=cause)
        if not self._is_abandoned:
            self._errands.append(lambda host: Callback(self, host, work, hold or Barrier(self.stir)))

    def _follow_deferral(self, key: TaskKey, state: TaskState | RunState) -> None:
        if state is TaskState.DEFERRED:
            try_number = self.core.table.nodes[key.task_id].instances[key.map_index].try_number
            self._deferred[key] = self.services.sharing_log(self.record, key, try_number)
            self._use(key, 1, deferred=True)
            self._errands.append(partial(self._watch, key))
        elif key in self._deferred:
            self._deferred.pop(key)()
            self._use(key, -1, deferred=True)

    def _watch(self, key: TaskKey, host: DagProcess) -> None:
        if key in self._deferred and key not in self._waits and (instance := self.core.table.get(key)):
            log = self.services.log_path(self.record, key, instance.try_number)
            on_result = partial(self._fired, key, instance.launch)
            self._waits[key] = self.services.triggers.watch(host, self.record, instance, log, on_result)

    def _fired(self, key: TaskKey, launch: int, result: TriggerResult) -> None:
        del self._waits[key]
        self.apply(events.Fired(key, launch, result))

    def _store(self, step: Step) -> None:
        self.services.batch.record(self.record, step)
        for change in step.changes:
            if change.key:
                self._follow_deferral(change.key, change.state)
            elif change.state.finished and change.state not in self.core.graph.callbacks:
                self.record.owner = None
        if step.changes:
            self.services.batch.after_commit(partial(self._committed, step))

    def _committed(self, step: Step) -> None:
        self.services.observer.changed(self.record, self.core, step.changes)
        if self.services.pasts:
            self.services.pasts.committed(self.record.id, step.changes)

    def _set_timer(self, due: float | None) -> None:
        if self._timer and self._timer.due != due:
            self._timer.cancel()
            self._timer = None
        if due is not None and not self._timer:
            self._timer = self.services.loop.call_at(due, self._tick)

    def _tick(self) -> None:
        self._timer = None
        self.apply(events.Tick())


def _airflow_reason(record: RunRecord) -> str:
    """`reason` in the context of a DAG's callback."""
    if record.state is RunState.SUCCESS:
        return "success"
    return "timed_out" if isinstance(record.reason, reasons.RunTimedOut) else "task_failure"

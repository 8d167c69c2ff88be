"""A run in progress: its state machine, and the processes and timers that feed it."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from turnout.analysis.wording import brief
from turnout.core import events, reasons
from turnout.core.events import Event, Instance, Step, TriggerResult
from turnout.core.records import RunRecord
from turnout.core.run import Run
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.core.topology import Topology
from turnout.runner.protocol import RunCallback
from turnout.scheduler.hosts import Host
from turnout.scheduler.jobs import Callback, Hold, Job, Try
from turnout.scheduler.loop import Timer
from turnout.scheduler.outputs import Outputs
from turnout.scheduler.services import Services
from turnout.store import runs
from turnout.store.versions import Version

TaskFilter = Callable[[str], object]


class ActiveRun:
    """Begins a queued run, or takes up a stored one. Tasks that `marked` accepts succeed without being run."""

    def __init__(
        self, services: Services, record: RunRecord, version: Version, marked: TaskFilter | None = None
    ) -> None:
        self.services = services
        self.record = record
        self.jobs: set[Job] = set()
        record.version_id = version.id
        stored = [] if record.state is RunState.QUEUED else runs.instances(services.db, record.id)
        self.core = Run(
            Topology(version.graph), stored, started_at=record.started_at, max_map_length=services.max_map_length
        )
        self.outputs = Outputs(services.db, record.id, self.core.topology)
        self._file = version.file
        self._marked = marked
        self._ready: deque[TaskKey | Hold] = deque()
        # Callbacks and triggers: they need a host, but no slot.
        self._errands: deque[Callable[[Host], object]] = deque()
        self._tries: dict[TaskKey, Try] = {}
        self._waits: dict[TaskKey, Callable[[], None]] = {}
        self._timer: Timer | None = None
        self._owes_callback = True
        self._is_abandoned = False
        self.apply(events.Begin())
        for instance in stored:
            if instance.state is TaskState.RUNNING:
                self._record_end(events.Ended(instance.key, instance.launch, events.Failed(reasons.Lost())), True)
            elif instance.state is TaskState.DEFERRED:
                self._errands.append(partial(self._watch, instance))

    @property
    def is_done(self) -> bool:
        return self.core.state.finished and not (self.jobs or self._errands or self._owes_callback)

    def apply(self, event: Event) -> None:
        step = self.core.apply(event, time.time())
        self._store(step)
        for key in step.stop:
            if running := self._tries.get(key):
                running.stop()
            elif cancel := self._waits.pop(key, None):
                cancel()
        self._ready += step.ready
        self._set_timer(None if self.core.state.finished else self.core.next_due)

    def advance(self) -> bool:
        """Starts one thing, if anything can start. The engine asks each run in turn, so none starves the others."""
        if self.core.state.finished and self._owes_callback and not (self.jobs or self._errands):
            self._owes_callback = False
            if self.core.state in self.core.graph.callbacks:
                self._call_back(None, _airflow_reason(self.record))
        key = self._next_ready()
        if not (key or self._errands):
            return False
        host = self.services.hosts.get(self._file)
        if not host or not host.loaded:
            return False
        if host.loaded.error:
            # This task imports the file for itself, and fails with the error in its log. The next may fare better.
            self.services.hosts.retire(host)
        if self._errands:
            self._errands.popleft()(host)
        elif key:
            self._ready.popleft()
            self._launch(key, host)
        return True

    def hold(self) -> Hold:
        self._ready.append(hold := Hold())
        return hold

    def end_try(self, ended: events.Ended, *, unreported: bool) -> None:
        del self._tries[ended.key]
        self.services.free_slots += 1
        self._record_end(ended, unreported)

    def abandon(self) -> None:
        """Kills what is still running, and starts no callback."""
        self._is_abandoned = True
        self._errands.clear()
        for job in self.jobs:
            job.process.kill()

    def _next_ready(self) -> TaskKey | None:
        has_room = self.services.free_slots > 0 and len(self._tries) < self.core.graph.max_active_tasks
        while has_room and self._ready:
            head = self._ready[0]
            if isinstance(head, Hold):
                if not head.is_released:
                    return None
            elif (instance := self.core.board.get(head)) and instance.state is TaskState.SCHEDULED:
                return head
            self._ready.popleft()
        return None

    def _launch(self, key: TaskKey, host: Host) -> None:
        self.apply(events.Admit(key))
        instance = self._instance(key)
        if self._marked and self._marked(key.task_id):
            return self.apply(events.Ended(key, instance.launch, events.Succeeded()))
        if instance.launch > 1 and not instance.deferral:
            self.services.journal.clear_xcoms(self.record.id, key)
        self._tries[key] = Try(self, host, instance)
        self.services.free_slots -= 1
        return None

    def _record_end(self, ended: events.Ended, unreported: bool) -> None:
        instance = self._instance(ended.key)
        owes = unreported and bool(self.core.topology.tasks[instance.task_id].callbacks)
        # Before the event, so that it stands ahead of the tasks which the event makes ready.
        hold = self.hold() if owes else None
        self.apply(ended)
        if instance.state is TaskState.DEFERRED:
            self._errands.append(partial(self._watch, instance))
        if not hold:
            return
        spec = self.core.topology.tasks[instance.task_id]
        if instance.state is not TaskState.SKIPPED and instance.state in spec.callbacks and instance.reason:
            self._call_back(replace(instance), brief(instance.reason), hold)
        else:
            hold.release()

    def _call_back(self, instance: Instance | None, cause: str, hold: Hold | None = None) -> None:
        key, try_number = (instance.key, instance.try_number) if instance else (None, 0)
        log = self.services.log_path(self.record, key, try_number)
        work = RunCallback(run=self.record, instance=instance, log=log, cause=cause)
        if not self._is_abandoned:
            self._errands.append(lambda host: Callback(self, host, work, hold or Hold()))

    def _watch(self, instance: Instance, host: Host) -> None:
        if instance.state is TaskState.DEFERRED and instance.key not in self._waits:
            log = self.services.log_path(self.record, instance.key, instance.try_number)
            on_result = partial(self._fired, instance.key, instance.launch)
            self._waits[instance.key] = self.services.triggers.watch(host, self.record, instance, log, on_result)

    def _fired(self, key: TaskKey, launch: int, result: TriggerResult) -> None:
        del self._waits[key]
        self.apply(events.Fired(key, launch, result))

    def _instance(self, key: TaskKey) -> Instance:
        return self.core.board.nodes[key.task_id].instances[key.map_index]

    def _store(self, step: Step) -> None:
        for change in step.changes:
            if isinstance(change.state, RunState):
                self.record.state, self.record.reason = change.state, change.reason
                self.record.started_at = self.core.started_at
                self.record.ended_at = change.at if change.state.finished else None
        self.services.journal.record(self.record, step)
        if step.changes:
            self.services.loop.defer(partial(self.services.observer.changed, self.record, self.core, step.changes))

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

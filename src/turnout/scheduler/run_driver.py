"""A run in progress: its state machine, and the attempts and timers that feed it."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from turnout.analysis.why import questions
from turnout.analysis.wording import brief
from turnout.control import auto_pause, owners
from turnout.control.submit import other_version, restored
from turnout.core import events, reasons
from turnout.core.events import Event, OwedCallback, Step, TaskInstanceRecord
from turnout.core.graph import TaskSpec
from turnout.core.limits import Limit
from turnout.core.problems import Problem
from turnout.core.reasons import Hold
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import LAUNCHED, RunState, TaskKey, TaskState
from turnout.core.task_links import LinkPlugins
from turnout.core.topology import Topology
from turnout.executors.base import Attempt
from turnout.processes.dag_process import DagProcess
from turnout.processes.loop import Timer
from turnout.runner.ipc.protocol import RunCallback, TaskResult
from turnout.scheduler.callbacks import CallbackAttempt
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.deferrals import Deferrals
from turnout.scheduler.ready_queue import Barrier, ReadyQueue
from turnout.scheduler.resources import RunResources
from turnout.store import depends_on_past, ownership, runs
from turnout.store.db.database import Rejected
from turnout.store.depends_on_past import Blocker
from turnout.store.ownership import RunQueue
from turnout.store.versions import Version
from turnout.task_api.xcom_cache import XComCache

TaskFilter = Callable[[str], object]


class RunDriver:
    """Begins a queued run, or resumes a stored one. Tasks that `marked` accepts succeed without being run.

    `on_change` is called whenever the run may have something new to start. `held_by` is what kept it queued.
    """

    def __init__(
        self,
        context: SchedulerContext,
        record: RunRecord,
        version: Version,
        on_change: Callable[["RunDriver"], object],
        marked: TaskFilter | None = None,
        held_by: Hold | None = None,
    ) -> None:
        self.record, self.version = record, version
        self.tries: dict[TaskKey, Attempt] = {}
        # When it last launched a task, by the engine's count.
        self.last_turn = 0
        record.version_id = version.id
        topology, stored = Topology(version.graph), runs.instances(context.db, record.id)
        self.machine = restored(topology, record, stored, context.max_map_length)
        self.xcom_cache = XComCache(context.db, record.id, topology)
        self._context, self._batch, self._on_change, self._marked = context, context.batch, on_change, marked
        self._attempts: set[Attempt] = set()
        self._resources = RunResources(context, record, self.machine, self._with_dag_process, self._set_resources)
        self._ready = ReadyQueue(self._resources.spec, self._resources.priority)
        # These need a DAG process, but no slot. Each callback comes with what releases its barrier, and the run's own
        # is None.
        self._callbacks: deque[tuple[OwedCallback | None, Callable[[], None]]] = deque()
        self._triggers_and_hooks: deque[Callable[[DagProcess], object]] = deque()
        self.deferrals = Deferrals(context, self, self._with_dag_process)
        self._past_is_met: set[str] = set()
        self._awaits_past: dict[TaskKey, Blocker] = {}
        self._has_awaited_past: set[TaskKey] = set()
        self._timer: Timer | None = None
        self._owes_run_callback = True
        self._is_abandoned = False
        for executor in context.executors if stored else ():
            launched = [each for each in stored if each.state in LAUNCHED and each.key not in self.tries]
            for attempt in executor.adopt(self, launched):
                self._track(attempt)
        for owed in ownership.owed_callbacks(context.db, record.id) if stored else ():
            self._callbacks.append((owed, self.barrier()))
        for instance in stored:
            self._follow_deferral(instance.key, instance.state)
        self.apply(events.Begin(held_by))

    @property
    def listeners(self) -> tuple[str, ...] | None:
        return self._context.consumers.task_listeners

    @property
    def link_plugins(self) -> LinkPlugins | None:
        return self._context.consumers.link_plugins

    @property
    def is_done(self) -> bool:
        """Whether it has ended, or has given way to an earlier run."""
        if self.machine.state is RunState.QUEUED:
            return True
        return self.machine.state.finished and not (self._attempts or self._has_work_to_start or self.record.owner)

    @property
    def is_idle(self) -> bool:
        """Whether it has nothing to start until something happens to it."""
        return not (self._ready or self._has_work_to_start)

    @property
    def _has_work_to_start(self) -> bool:
        return bool(self._callbacks or self._triggers_and_hooks)

    def instance(self, key: TaskKey) -> TaskInstanceRecord | None:
        return self.machine.table.get(key)

    def log_path(self, key: TaskKey | None, try_number: int) -> str:
        return self._context.log_path(self.record, key, try_number)

    def is_current(self, key: TaskKey, launch: int) -> bool:
        """False once the launch has ended, or has been stopped."""
        instance = self.instance(key)
        return instance is not None and instance.launch == launch and instance.state in LAUNCHED

    def apply(self, event: Event, at: float | None = None) -> None:
        self._carry_out(self.machine.apply(event, at or time.time()))

    def _carry_out(self, step: Step) -> None:
        self._store(step)
        for change in step.changes:
            if isinstance(change.reason, reasons.TimedOut):
                self._call_back_after_timeout(change)
        for key in step.stop:
            if attempt := self.tries.get(key):
                attempt.stop()
        if step.cleared:
            self._ready.withdraw(step.cleared)
            self._resources.forget(step.cleared)
            self.xcom_cache = XComCache(self._context.db, self.record.id, self.machine.topology)
        self._ready.extend(step.ready)
        self._set_timer(None if self.machine.state.finished else self.machine.next_due)
        self._mark_dirty()

    def apply_after_results(self, event: Event) -> None:
        """For an event that may end the run. A task whose result has already arrived keeps it."""
        self._batch.before_commit(partial(self.apply, event))

    def apply_request(self, request: events.Request) -> bool:
        """Returns False, and changes nothing, if the request's preview no longer holds."""
        version, before = other_version(self._context.db, self.record, request), self.machine.table
        step = self.machine.apply(request, time.time(), Topology(version.graph) if version else None)
        if version and step.version_id:
            # Running tasks go on with the code that they have. Those that wait are made ready anew by the step.
            self.version, keys = version, [instance.key for instance in before]
            self._ready.withdraw(keys)
            self._resources.forget(keys)
            self._resources.follow_version()
        if step.cleared and isinstance(request, events.Clear | events.Mark) and request.resume:
            # The user may have mended a library or a plugin that the file imports, which makes no new version.
            self._context.dag_processes.get(self.version.file, fresh=True)
        self.xcom_cache = XComCache(self._context.db, self.record.id, self.machine.topology)
        self._past_is_met.clear()
        self._carry_out(step)
        return not step.is_refused

    def give_way_to_its_past(self) -> None:
        """Leaves its place under max_active_runs, if it can only wait for an earlier run that needs that place."""
        earlier = next((each for each in self._awaits_past.values() if each.is_in_queue), None)
        if not earlier or self._attempts or self.deferrals.by_key or self._has_work_to_start or self.machine.stopping:
            return
        scheduled = {each.key for each in self.machine.table if each.state is TaskState.SCHEDULED}
        db, queue = self._context.db, RunQueue(self.record.dag_id, self.record.backfill_id)
        if scheduled and scheduled <= self._awaits_past.keys() and ownership.room_in(db, queue) <= 0:
            self._awaits_past.clear()
            self.record.owner = SCHEDULER
            self.apply(events.GiveWay(earlier.run_id))

    def barrier(self, seconds: float | None = None) -> Callable[[], None]:
        """Tasks that become ready from now on wait until the result is called, or at most for `seconds`."""
        self._ready.extend([barrier := Barrier(self._mark_dirty)])
        if seconds:
            self._batch.after_commit(partial(barrier.release_after, self._context.loop, seconds))
        return barrier.release

    def begin_callback(self, attempt: Attempt) -> None:
        self._context.callbacks.add(self.machine.graph, attempt)

    def set_aside(self, key: TaskKey, is_aside: bool) -> None:
        """A task that is queued where no worker is must not use up the slots that all DAGs share."""
        if self._resources.set_aside(key, is_aside):
            self._context.loop.wake_in(0)

    def start_callbacks_and_triggers(self) -> None:
        pending = self._triggers_and_hooks
        if self.machine.state.finished and self.record.owner and not (self._attempts or self._has_work_to_start):
            self._finalize()
        while pending and (dag_process := self._context.dag_processes.loaded(self.version.file)):
            pending.popleft()(dag_process)
        while self._callbacks and not self._context.callbacks.is_reached(self.machine.graph):
            if not (dag_process := self._context.dag_processes.loaded(self.version.file)):
                break
            owed, release = self._callbacks.popleft()
            self._track(CallbackAttempt(self._context, self, dag_process, self._take_callback(owed), release))

    def urgency(self) -> int | None:
        """The urgency of the task that would start next, if any can."""
        key = self._next_ready()
        return self._resources.priority(key).urgency if key else None

    def launch_next(self) -> bool:
        if not (key := self._next_ready()) or not (instance := self.instance(key)):
            return False
        if self._marked and self._marked(key.task_id):
            self.apply(events.Admit(key))
            self.apply(events.Ended(key, instance.launch, events.Succeeded()))
            return True
        task = self._resources.spec(key)
        if hold := Hold("depends_on_past") if key in self._has_awaited_past else self._ready.last_hold(key):
            self.apply(events.Held(key, hold))
        if attempt := self._context.executor_for(task).launch(self, instance, task):
            self._track(attempt)
            self._has_awaited_past.discard(key)
            if instance.launch > 1 and not instance.deferral:
                self._batch.clear_xcoms(self.record.id, key)
        elif not hold:
            self._ready.note_hold(Hold("import"))
        return attempt is not None

    def end_try(
        self, attempt: Attempt, result: TaskResult, *, is_lost: bool = False, then: Callable[[], object] = lambda: None
    ) -> None:
        """The task's state changes in the next commit, once its outputs are written, and `then` is called after that.

        `is_lost`: the process gave no result, so it has not run the task's callback either.
        """
        assert attempt.key is not None
        del self.tries[key := attempt.key]
        self._resources.release(key)
        self._batch.before_commit(partial(self._end_launch, key, attempt.launch, result, is_lost, time.time()))
        self._batch.before_commit(then)

    def end_attempt(self, attempt: Attempt) -> None:
        self._attempts.remove(attempt)
        self._context.callbacks.discard(self.record.dag_id, attempt)
        self._batch.after_commit(partial(self._context.observer.log_closed, attempt.log))
        self._mark_dirty()

    def abandon(self) -> None:
        """Kills what is still running, and starts no callback."""
        self._is_abandoned = True
        while self._callbacks:
            self._take_callback(self._callbacks.popleft()[0])
        self._triggers_and_hooks.clear()
        for attempt in self._attempts:
            attempt.kill()

    def problems(self, slow_before: float) -> Iterable[Problem]:
        return (*self.deferrals.problems(), *self._resources.problems(slow_before))

    def _mark_dirty(self) -> None:
        self._on_change(self)

    def _track(self, attempt: Attempt) -> None:
        self._attempts.add(attempt)
        label = str(attempt.key or self.record.dag_id)
        self._batch.after_commit(partial(self._context.observer.log_opened, attempt.log, label))
        if attempt.key and self.is_current(attempt.key, attempt.launch):
            self.tries[attempt.key] = attempt
            self._resources.acquire(attempt.key)

    def _next_ready(self) -> TaskKey | None:
        self._ready.let_in(lambda key: self._has_its_past(key) and self._resources.is_known(key))
        if not self._ready:
            return None
        if (hold := self._hold_on_run()) and not self.machine.state.finished:
            self._ready.note_hold(hold)
            return None
        return self._ready.best(self._is_scheduled, self._hold_on_task)

    def _hold_on_run(self) -> Hold | None:
        context, graph = self._context, self.machine.graph
        # People pause a DAG and then stop its run, and its teardowns must not wait for that to be undone.
        if self.record.dag_id in context.paused_dags and not self.machine.stopping:
            return Hold("paused")
        limit = context.usage.limit_on_run(graph, self.record.id)
        return Hold("earlier_process") if not limit and context.callbacks.is_reached(graph) else _hold_of(limit)

    def _is_scheduled(self, key: TaskKey) -> bool:
        instance = self.instance(key)
        return instance is not None and instance.state is TaskState.SCHEDULED and key not in self.tries

    def _hold_on_task(self, task: TaskSpec) -> Hold | None:
        return _hold_of(self._context.usage.limit_on_task(self.machine.graph, self.record.id, task))

    def _has_its_past(self, key: TaskKey) -> bool:
        if not self._context.past_waits or key.task_id in self._past_is_met or self.machine.stopping:
            return True
        if blocker := depends_on_past.blocker(self._context.db, self.record, self.machine.topology, key.task_id):
            self._awaits_past[key] = blocker
            self._has_awaited_past.add(key)
            self._context.past_waits.wait(blocker, partial(self._requeue, key))
        else:
            self._past_is_met.add(key.task_id)
        return not blocker

    def _requeue(self, key: TaskKey) -> None:
        self._awaits_past.pop(key, None)
        if self._is_scheduled(key) and self.machine.state is RunState.RUNNING:
            self._ready.extend([key])
            self._mark_dirty()

    def _with_dag_process(self, start: Callable[[DagProcess], object]) -> None:
        if not self.machine.state.finished:
            self._triggers_and_hooks.append(start)
            self._mark_dirty()

    def _set_resources(self, placed: events.Placed) -> None:
        self.apply(placed)
        for key in placed.claims:
            self._requeue(key)

    def _end_launch(self, key: TaskKey, launch: int, result: TaskResult, is_lost: bool, at: float) -> None:
        rejection = self._store_outputs(key, result) if self.is_current(key, launch) else None
        spec = self.machine.topology.tasks.get(key.task_id)
        callbacks = spec.callbacks if spec and is_lost else ()
        # Before the event, so that the tasks which the event makes ready wait for the callback.
        release = self.barrier() if callbacks else None
        self.apply(events.Ended(key, launch, (rejection or result).outcome), at)
        instance = self.instance(key)
        if release and instance and instance.reason and instance.callback_state in set(callbacks) - {TaskState.SKIPPED}:
            ended = replace(instance, state=instance.callback_state)
            self._owe_callback(OwedCallback(ended, brief(instance.reason)), release)
        elif release:
            release()

    def _call_back_after_timeout(self, change: events.Change) -> None:
        """A task that has a process calls its own callback when it is stopped."""
        instance = self.instance(change.key) if change.key else None
        if not instance or ((attempt := self.tries.get(instance.key)) and attempt.is_claimed):
            return
        if TaskState.FAILED in self.machine.topology.tasks[instance.task_id].callbacks:
            failed = replace(instance, state=TaskState.FAILED, reason=change.reason)
            self._owe_callback(OwedCallback(failed, brief(change.reason)), self.barrier())

    def _store_outputs(self, key: TaskKey, result: TaskResult) -> Rejected | None:
        if rejection := self._batch.write_outputs(self.record, key, result.xcoms, result.asset_events):
            self._context.on_trouble(f"{self.record.dag_id} {self.record.run_id}: {key} fails. {rejection}")
        elif isinstance(result.outcome, events.Succeeded):
            self.xcom_cache.remember(key, result.xcoms)
        if instance := self.instance(key):
            self._batch.write_rendered(self.record.id, instance, result.rendered_fields, result.index_name)
        if result.asset_events:
            self._batch.after_commit(partial(owners.wake, SCHEDULER))
        return rejection

    def _finalize(self) -> None:
        """The run keeps its owner until its callback has run, so that a crash does not lose the callback."""
        if self._owes_run_callback and not self._is_abandoned and self.machine.state in self.machine.graph.callbacks:
            self._owes_run_callback = False
            self._callbacks.append((None, self.barrier()))
        else:
            self.record.owner, context = None, self._context
            self._batch.include(partial(ownership.hand_over, context.db, context.owner, None, self.record.id))

    def _owe_callback(self, owed: OwedCallback, release: Callable[[], None]) -> None:
        """It may wait long for its turn. So it is stored, and the run keeps its owner even if it has just ended."""
        if not self._is_abandoned:
            self.record.owner = self._context.owner
            self._batch.include(partial(ownership.add_request, self._context.db, self.record.id, owed))
            self._callbacks.append((owed, release))

    def _take_callback(self, owed: OwedCallback | None) -> RunCallback:
        run = self.record
        if not owed:
            return RunCallback(run=run, instance=None, log=self.log_path(None, 0), cause=_airflow_reason(run))
        self._batch.include(partial(ownership.remove_owed_callback, self._context.db, run.id, owed))
        log = self.log_path(owed.instance.key, owed.instance.try_number)
        return RunCallback(run=run, instance=owed.instance, log=log, cause=owed.cause)

    def _follow_deferral(self, key: TaskKey, state: TaskState | RunState) -> None:
        if state is TaskState.DEFERRED and (instance := self.instance(key)):
            self._resources.acquire(key, deferred=True)
            self.deferrals.begin(instance)
        elif key in self.deferrals.by_key:
            self.deferrals.end(key)
            self._resources.release(key, deferred=True)
        elif state is TaskState.AWAITING_INPUT and self._context.is_foreground and (instance := self.instance(key)):
            notice = questions.notice(self.record, instance)
            self._batch.after_commit(partial(self._context.on_trouble, notice))

    def _store(self, step: Step) -> None:
        self._batch.record(self.record, step)
        for change in step.changes:
            if change.key:
                self._follow_deferral(change.key, change.state)
            elif change.state.finished:
                self._follow_end(change)
        if step.changes:
            self._batch.after_commit(partial(self._committed, step))

    def _follow_end(self, change: events.Change) -> None:
        graph = self.machine.graph
        if change.state not in graph.callbacks and not self._callbacks:
            self.record.owner = None
        is_by_user = isinstance(change.reason, reasons.Marked | reasons.RunMarkedFailed | reasons.BackfillCancelled)
        if (
            graph.max_failed_runs
            and change.state is RunState.FAILED
            and not (is_by_user or self._context.is_foreground)
        ):
            self._batch.include(self._pause_if_failing)

    def _pause_if_failing(self) -> None:
        context = self._context
        if because := auto_pause.after_failure(context.db, self.record, self.machine.graph):
            self._batch.after_commit(partial(context.on_trouble, f"{self.record.dag_id}: {because}."))
            self._batch.after_commit(partial(owners.wake, SCHEDULER))

    def _committed(self, step: Step) -> None:
        self._context.observer.changed(self.record, self.machine, step.changes)
        if self._context.past_waits:
            self._context.past_waits.committed(self.record.id, step.changes)

    def _set_timer(self, due: float | None) -> None:
        if self._timer and self._timer.due != due:
            self._timer.cancel()
            self._timer = None
        if due is not None and not self._timer:
            self._timer = self._context.loop.call_at(due, self._tick)

    def _tick(self) -> None:
        self._timer = None
        self.apply_after_results(events.Tick())


def _hold_of(limit: Limit | None) -> Hold | None:
    return Hold(limit.name, limit.pool) if limit else None


def _airflow_reason(record: RunRecord) -> str:
    """`reason` in the context of a DAG's callback."""
    if record.state is RunState.SUCCESS:
        return "success"
    return "timed_out" if isinstance(record.reason, reasons.RunTimedOut) else "task_failure"

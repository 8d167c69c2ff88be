"""The state machine of one run: an event goes in, and all its consequences come out, each with its reason."""

import heapq
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from turnout.core import events, lengths, reasons
from turnout.core.events import Change, Event, Step, TaskInstanceRecord, TriggerResult
from turnout.core.gates import Gate, Purpose
from turnout.core.graph import Role
from turnout.core.machine import asking, clear_and_mark
from turnout.core.machine.clear_and_mark import ChangePreview, is_cut_off
from turnout.core.machine.group_retries import GroupRetries
from turnout.core.machine.moves import TaskMoves
from turnout.core.machine.retries import retry_delay, will_retry
from turnout.core.machine.tally import GateTally, Tally, witnesses
from turnout.core.machine.task_table import Node, TaskTable
from turnout.core.machine.timeouts import Timeouts
from turnout.core.machine.units import Units
from turnout.core.reasons import Reason
from turnout.core.rules import TriggerRule
from turnout.core.states import FAILURES, LAUNCHED, UNMAPPED, RunState, TaskKey, TaskState
from turnout.core.topology import Topology

_RETRY_IS_DUE = reasons.WaitOver("retry_delay")
# The teardowns of a stopped run get its dagrun_timeout anew, and at least this long.
_LEAST_SECONDS_TO_TEAR_DOWN = 300.0


class RunStateMachine(TaskMoves):
    """Starts a new run or, given the stored task instances, continues an existing one.

    `runs_teardowns` is false for a run that nothing drives, which would wait for them for ever once it is stopped.
    Without `retries_groups`, the first try of a group stands for its last.
    """

    def __init__(
        self,
        topology: Topology,
        instances: Iterable[TaskInstanceRecord] = (),
        *,
        started_at: float | None = None,
        ended_as: RunState | None = None,
        reason: Reason | None = None,
        max_map_length: int = 1024,
        runs_teardowns: bool = True,
        retries_groups: bool = True,
    ) -> None:
        self.state = ended_as or (RunState.QUEUED if started_at is None else RunState.RUNNING)
        self.started_at = started_at
        self.stopping = reason if isinstance(reason, reasons.Stopping) else None
        self._reason = reason
        self._max_map_length = max_map_length
        self._runs_teardowns = runs_teardowns
        self._retries_groups = retries_groups
        self.step = Step()
        self.now = 0.0
        self._held: events.Held | None = None
        self._use(topology, instances)

    def _use(self, topology: Topology, instances: Iterable[TaskInstanceRecord]) -> None:
        self.topology = topology
        self.graph = topology.graph
        # A run that was cleared may go on with another version of its DAG, which may lack some of its tasks.
        self._outside: list[TaskInstanceRecord] = []
        inside: list[TaskInstanceRecord] = []
        for instance in instances:
            is_inside = instance.state is not TaskState.REMOVED and clear_and_mark.fits(topology, instance)
            (inside if is_inside else self._outside).append(instance)
        self._build_table(inside)

    def _build_table(self, instances: Iterable[TaskInstanceRecord]) -> None:
        self.table = TaskTable(self.topology)
        self.table.add(instances)
        self._halted_by: Reason | None = None
        self.timers = []
        self._lengths: dict[str, int] = {}
        self._units = units = Units(self.topology, self.table)
        self._timeouts = Timeouts(units) if any(each.timeout for each in units.specs.values()) else None
        self._groups = GroupRetries(self, units, self._timeouts) if self.table.has_retried_groups else None
        self.just_ended = [] if self._groups else None

    def apply(self, event: Event, now: float, topology: Topology | None = None) -> Step:
        """`topology` is that of the version which a request resumes the run with, if that is not the run's own."""
        self.step, self.now = Step(), now
        if self.state.finished and not isinstance(event, events.Request):
            return self.step
        ends_run = isinstance(event, events.Mark) and event.ends_run and self.state is not RunState.SUCCESS
        match event:
            case events.Begin(held_by):
                self._begin(held_by)
            case events.Clear() | events.Mark() | events.FailRun():
                plan = self._plan(event, topology or self.topology)
                self.step.is_refused = event.expects is not None and event.expects != plan.digest
                if self.step.is_refused or not (plan.changed or ends_run or isinstance(event, events.FailRun)):
                    return self.step
                if isinstance(event, events.FailRun):
                    self._fail_run(event)
                else:
                    self._clear_or_mark(event, plan, topology)
            case events.QueueRun(user):
                if self.state.finished:
                    clear = events.Clear(tuple(each.key for each in self.table if is_cut_off(each)), user)
                    self._queue_again(reasons.Cleared(user))
                    self._clear_or_mark(clear, self._plan(clear, self.topology), None)
                return self.step
            case events.Respond():
                self.step.is_refused = not asking.respond(self, event)
                return self.step
            case events.GiveWay(run_id):
                self._queue_again(reasons.GaveWay(run_id))
            case events.Placed(by_task):
                for key, resources in by_task.items():
                    if (instance := self.table.get(key)) and instance.state is TaskState.SCHEDULED:
                        instance.claim, self.step.touched[key] = resources, instance
            case events.Held():
                self._held = event
            case events.Admit(key, queue):
                self._admit(key, queue)
            case events.Claimed(key, launch, worker, at):
                if instance := self._current(key, launch, TaskState.QUEUED):
                    self._start_on_worker(instance, worker, at)
            case events.Ended(key, launch, outcome):
                if instance := self._current(key, launch, *LAUNCHED):
                    self._end_try(instance, outcome)
            case events.Fired(key, launch, result):
                if instance := self._current(key, launch, TaskState.DEFERRED):
                    self._resume(instance, result)
            case events.Tick():
                self._tick()
            case events.Stop(reason, runs_teardowns):
                self._stop(reason, reason, runs_teardowns=runs_teardowns)
        if self.state is RunState.QUEUED and not self.stopping and (self.table.unfinished or not ends_run):
            return self.step
        if self.just_ended:
            self._end_tries_of_groups()
        for node, instance in self.table.to_reconsider():
            self._evaluate(node, instance)
            if self.just_ended:
                self._end_tries_of_groups()
        if not self.table.unfinished:
            self._finish()
        elif self.stopping and self.stopping is not self._reason:
            self._move_run(RunState.RUNNING, self.stopping)
        return self.step

    @property
    def next_due(self) -> float | None:
        """The time at which the caller should apply a Tick."""
        times = [self.timers[0][0] if self.timers else None, self._timeout_at]
        times.append(self._timeouts.next_due if self._timeouts else None)
        return min((each for each in times if each is not None), default=None)

    @property
    def _timeout_at(self) -> float | None:
        if self.started_at is None or self.graph.timeout is None:
            return None
        if self.stopping:
            return self.stopping.since + max(self.graph.timeout, _LEAST_SECONDS_TO_TEAR_DOWN)
        return self.started_at + self.graph.timeout

    @property
    def _can_tear_down(self) -> bool:
        return self._runs_teardowns and self.state is RunState.RUNNING

    def _current(self, key: TaskKey, launch: int, *states: TaskState) -> TaskInstanceRecord | None:
        instance = self.table.get(key)
        return instance if instance and instance.launch == launch and instance.state in states else None

    def _begin(self, held_by: reasons.Hold | None) -> None:
        if self.state is RunState.QUEUED:
            self.started_at = self.now
            self._move_run(RunState.RUNNING, reasons.Started(held_by=held_by))
        self._restore()
        self._match_version()
        self._expand_fixed()

    def _restore(self) -> None:
        """Rebuilds what is not stored: forced skips, the halt by fail_fast, the ready tasks and the timers."""
        for instance in list(self.table):
            if isinstance(instance.reason, reasons.Decided):
                self._force_skips(instance, instance.reason)
            elif instance.state is TaskState.FAILED and self._fails_fast(instance):
                self._halted_by = self._halted_by or reasons.FailedFast(instance.key)
            elif instance.state is TaskState.SCHEDULED:
                if instance.reason != _RETRY_IS_DUE or not self._waits_again(instance, _RETRY_IS_DUE):
                    self.step.ready.append(instance.key)
            elif instance.due_at is not None:
                heapq.heappush(self.timers, (instance.due_at, instance.key))
        if self._timeouts:
            self.touch(self._timeouts.restore(self.now))

    def _match_version(self) -> None:
        """Adds the tasks that the run lacks. Those that its version lacks are removed, but keep all that they left."""
        earlier: dict[str, list[TaskInstanceRecord]] = defaultdict(list)
        for instance in self._outside:
            earlier[instance.task_id].append(instance)
            if instance.state is not TaskState.REMOVED:
                ended_at = instance.ended_at if instance.state.finished else instance.started_at and self.now
                self.force_state(instance, TaskState.REMOVED, reasons.Removed(instance.state))
                instance.ended_at = ended_at
        for task_id, node in self.table.nodes.items():
            if not node.instances:
                # A task that comes back goes on counting its tries, so that their logs are not overwritten.
                rows = earlier.get(task_id, ())
                tries = max((each.try_number for each in rows), default=0)
                launch = max((each.launch for each in rows), default=0)
                self.step.cleared += [each.key for each in rows if clear_and_mark.fits(self.topology, each)]
                most = tries + node.spec.retry.times
                self.add([TaskInstanceRecord(task_id=task_id, try_number=tries, launch=launch, max_tries=most)])

    def _expand_fixed(self) -> None:
        """Expands the mapped tasks whose length is fixed in the file, and so is known before anything runs."""
        for node in self.table.nodes.values():
            placeholder = node.instances.get(UNMAPPED) if node.spec.expansion else None
            if placeholder and placeholder.state is TaskState.PENDING and not self._sources(node):
                self._expand(node)

    def _plan(self, request: events.TaskChange, topology: Topology) -> ChangePreview:
        outside = (each for each in self._outside if each.state is not TaskState.REMOVED)
        return clear_and_mark.plan(topology, [*self.table, *outside], request, runs_teardowns=self._can_tear_down)

    def _clear_or_mark(
        self, request: events.Clear | events.Mark, plan: ChangePreview, topology: Topology | None
    ) -> None:
        """The task table is built again, since most tallies cannot be decremented."""
        if topology and request.resume:
            self.step.version_id = request.resume.version_id
            self._use(topology, [*self.table, *(each for each in self._outside if not self.table.get(each.key))])
        self._match_version()
        cleared = reasons.Cleared(request.user)
        cut_short = [each for each in self._own(plan.marked) if not each.state.finished]
        owed = clear_and_mark.owed_teardowns(self.topology, self.table)
        for instance in self._own(plan.reset):
            self.force_state(instance, TaskState.PENDING, replace(cleared, is_owed=instance.key in owed))
        if isinstance(request, events.Mark):
            for instance in self._own(plan.marked):
                self.force_state(instance, request.state, reasons.Marked(request.user))
            if plan.teardowns:
                self.stopping = reasons.Stopping(reasons.Marked(request.user), self.now, fails=False)
            elif request.ends_run:
                self.stopping = None
        self.touch(self._units.renew(self._own((*plan.reset, *plan.added))))
        reset = {instance.key for instance in plan.reset}
        self._build_table([each for node in self.table.nodes.values() for each in self.collapsed(node, reset)])
        self.just_ended = cut_short if self._groups else None
        roles = (self.topology.tasks[each.task_id].role for each in (*plan.reset, *plan.added))
        if self.stopping and any(role is not Role.TEARDOWN for role in roles):
            self.stopping, self.started_at = None, self.now
            self._move_run(RunState.RUNNING, cleared)
        queued = reasons.Cleared(request.user, keeps_version=bool(request.resume and request.resume.is_pinned))
        if self.state.finished and self.table.unfinished:
            self._queue_again(queued)
        elif self.state is not RunState.QUEUED:
            for instance in self.table if topology else ():
                if instance.state is TaskState.SCHEDULED and not instance.resumes:
                    self._waits_again(instance, reasons.WaitOver("version"))
            self._restore()
            self._expand_fixed()
        elif request.resume and isinstance(self._reason, reasons.Cleared | reasons.GaveWay) and self._reason != queued:
            self._queue_again(queued)

    def _own(self, planned: Iterable[TaskInstanceRecord]) -> list[TaskInstanceRecord]:
        """A plan makes up the instances that a run does not have yet."""
        return [self.table.nodes[each.task_id].instances[each.map_index] for each in planned]

    def _queue_again(self, reason: Reason) -> None:
        self.started_at = self._halted_by = None
        self._move_run(RunState.QUEUED, reason)

    def _evaluate(self, node: Node, instance: TaskInstanceRecord) -> None:
        """Schedules or ends a task that has not started, if the upstream states now allow a decision."""
        if instance.due_at is not None and instance.state is TaskState.PENDING:
            return None
        forced = node.forced_skip(instance.map_index) if node.forced_skips else None
        if forced and instance.started_at is None and not instance.state.finished:
            return self.move(instance, TaskState.SKIPPED, forced)
        if instance.state is not TaskState.PENDING:
            return None
        is_placeholder = node.spec.expansion is not None and instance.map_index == UNMAPPED
        if is_placeholder and any(gate.by_index for gate in node.gates):
            # Upstream tasks in its mapped group have expanded, so each index evaluates the trigger rule by itself.
            sources = (gate for gate in node.gates if gate.gate.purpose is Purpose.MAP_SOURCES)
            return self._expand(node) if all(gate.decide(UNMAPPED) for gate in sources) else None
        met = reasons.Ruled(node.spec.rule)
        for decision in node.decisions(instance):
            if not decision:
                return None
            state, ruled = decision
            if state is not TaskState.SCHEDULED:
                return self.move(instance, state, ruled)
            if ruled.purpose is Purpose.RULE or (ruled.purpose is Purpose.OPTIONAL and not met.total):
                met = ruled
        if is_placeholder:
            return self._expand(node)
        if node.spec.noop:
            instance.try_number += 1
            instance.started_at = self.now
            return self.move(instance, TaskState.SUCCESS, reasons.NothingToDo())
        if self._timeouts and (timed_out := self._timeouts.overdue(instance, self.now)):
            return self._fail(instance, timed_out)
        return self.move(instance, TaskState.SCHEDULED, met)

    def _sources(self, node: Node) -> tuple[str, ...]:
        return next((gate.gate.tasks for gate in node.gates if gate.gate.purpose is Purpose.MAP_SOURCES), ())

    def _expand(self, node: Node) -> None:
        assert node.spec.expansion is not None
        placeholder, sources = node.instances[UNMAPPED], self._sources(node)
        # A source with one value must have produced it. A mapped source gives whatever its indexes produced.
        single = GateTally(Gate(Purpose.MAP_SOURCES, TriggerRule.ALL_SUCCESS, sources))
        for source in sources:
            if instance := self.table.get(TaskKey(source)):
                single.shared.add(instance.key, instance)
        decision = single.decide(UNMAPPED)
        assert decision is not None
        if (state := decision[0]) is not TaskState.SCHEDULED:
            return self.move(placeholder, state, replace(decision[1], total=len(sources)))
        length = lengths.evaluate(self.graph.expansions[node.spec.expansion], self._output_length)
        if not length:
            return self.move(placeholder, TaskState.SKIPPED, reasons.NothingToMap(sources))
        if length > self._max_map_length:
            return self._fail(placeholder, reasons.TooLongToMap(length, self._max_map_length))
        self.add([replace(placeholder, map_index=index) for index in range(length)])
        self.table.remove(placeholder)
        return self.drop(placeholder)

    def _output_length(self, task_id: str) -> int:
        if task_id not in self._lengths:
            self._lengths[task_id] = sum(instance.items for instance in self.table.nodes[task_id].instances.values())
        return self._lengths[task_id]

    def _admit(self, key: TaskKey, queue: str | None) -> None:
        instance = self.table.get(key)
        if instance is None or instance.state is not TaskState.SCHEDULED:
            return
        instance.launch += 1
        if not instance.resumes:
            instance.try_number += 1
            instance.started_at, instance.ended_at, instance.pokes = self.now, None, 0
        if self._timeouts:
            self._timeouts.start(instance, self.now)
        held_by, self._held = self._held.by if self._held and self._held.key == key else None, None
        if queue is None:
            self.move(instance, TaskState.RUNNING, reasons.Started(held_by=held_by))
        else:
            self.move(instance, TaskState.QUEUED, reasons.Queued(queue, held_by))

    def _start_on_worker(self, instance: TaskInstanceRecord, worker: str, at: float) -> None:
        if not instance.resumes:
            instance.started_at = min(max(at, instance.started_at or at), self.now)
        self.move(instance, TaskState.RUNNING, reasons.Started(worker))

    def _end_try(self, instance: TaskInstanceRecord, outcome: events.Outcome) -> None:
        if isinstance(outcome, events.NeverStarted):
            instance.try_number -= not instance.resumes
            self.move(instance, TaskState.SCHEDULED, reasons.WaitOver("restart"))
            return
        instance.deferral = None
        instance.resumes = isinstance(outcome, events.PokeLater | events.Deferred)
        match outcome:
            case events.Succeeded(reason, items):
                instance.items = items
                self.move(instance, TaskState.SUCCESS, reason)
                if isinstance(reason, reasons.Decided):
                    self._force_skips(instance, reason)
            case events.Skipped(skip):
                self.move(instance, TaskState.SKIPPED, skip)
            case events.Failed(failure, _, delay) if will_retry(outcome, instance.try_number, instance.max_tries):
                if delay is None:
                    retry = self.topology.tasks[instance.task_id].retry
                    delay = retry_delay(retry, instance.try_number, seed=f"{instance.key}#{self.started_at}")
                instance.ended_at = self.now
                self.move(instance, TaskState.UP_FOR_RETRY, failure, due_at=self.now + delay)
            case events.Failed(failure):
                self._fail(instance, failure)
            case events.PokeLater(at, awaits):
                instance.pokes += 1
                self.move(instance, TaskState.UP_FOR_RESCHEDULE, reasons.Rescheduled(awaits), due_at=at)
            case events.Deferred(deferral, timeout_at) if deferral.question:
                instance.deferral = deferral
                asking.ask(self, instance, deferral.question, timeout_at)
            case events.Deferred(deferral, timeout_at, awaits):
                instance.deferral = deferral
                waiting = reasons.WaitingOnTrigger(deferral.trigger, awaits)
                self.move(instance, TaskState.DEFERRED, waiting, due_at=timeout_at)

    def _fail(self, instance: TaskInstanceRecord, reason: Reason) -> None:
        self.move(instance, TaskState.FAILED, reason)
        if self._fails_fast(instance) and not self._halted_by:
            self._halted_by = halt = reasons.FailedFast(instance.key)
            self._halt(halt, {ti.key for ti in self.table if self.topology.tasks[ti.task_id].role is Role.TEARDOWN})

    def _fails_fast(self, failed: TaskInstanceRecord) -> bool:
        if not self.graph.fail_fast or failed.task_id in self.topology.optional:
            return False
        return not (self._groups and self._retries_groups and self._groups.may_follow(failed))

    def _end_tries_of_groups(self) -> None:
        assert self._groups is not None
        for task in self._groups.end_tries(may_retry=self._retries_groups and not (self.stopping or self._halted_by)):
            if isinstance(task.reason, reasons.Decided):
                self._force_skips(task, task.reason)

    def _force_skips(self, decider: TaskInstanceRecord, decision: reasons.Decided) -> None:
        reason = reasons.SkippedBy(decider.key, decision.how, decision.returned)
        for task_id in decision.skips:
            # The file may have made other tasks when it was imported for this try than when the run began.
            node = self.table.nodes.get(task_id)
            if node and not (self._groups and self._groups.holds_back(decider, task_id)):
                node.forced_skips.setdefault(decider.map_index, []).append(reason)
                self.table.reconsider(node, decider.map_index)

    def _resume(self, instance: TaskInstanceRecord, result: TriggerResult) -> None:
        assert instance.deferral is not None
        instance.deferral = replace(instance.deferral, result=result)
        self.move(instance, TaskState.SCHEDULED, reasons.WaitOver("timeout" if result.timed_out else "trigger"))

    def _tick(self) -> None:
        if self._timeout_at is not None and self._timeout_at <= self.now:
            timed_out = reasons.RunTimedOut(self.graph.timeout or 0)
            self._stop(timed_out, timed_out, runs_teardowns=not self.stopping)
        for overdue, reason in self._timeouts.expired(self.now) if self._timeouts else ():
            if overdue.state in (*LAUNCHED, TaskState.DEFERRED):
                self.step.stop.append(overdue.key)
            self._fail(overdue, reason)
        retried: dict[TaskKey, TaskInstanceRecord] = {}
        while self.timers and self.timers[0][0] <= self.now:
            due_at, key = heapq.heappop(self.timers)
            instance = self.table.get(key)
            if instance is None or instance.due_at != due_at:
                continue
            if instance.state is TaskState.PENDING:
                retried[key] = instance
            elif instance.state is TaskState.DEFERRED:
                self.step.stop.append(key)
                self._resume(instance, TriggerResult(timed_out=True))
            elif instance.state is TaskState.AWAITING_INPUT:
                asking.time_out(self, instance)
            elif instance.resumes:
                self.move(instance, TaskState.SCHEDULED, reasons.WaitOver("next_poke"))
            elif not self._waits_again(instance, _RETRY_IS_DUE):
                self.move(instance, TaskState.SCHEDULED, _RETRY_IS_DUE)
        if retried:
            self._lengths.clear()
            # The run may have moved to a version whose group has no retries.
            GroupRetries(self, self._units, self._timeouts).begin_tries(list(retried.values()))

    def _waits_again(self, instance: TaskInstanceRecord, reason: Reason) -> bool:
        """Returns a task to PENDING if a clearing, a marking or a new version has undone what let it run."""
        node = self.table.nodes[instance.task_id]
        must_expand = node.spec.expansion is not None and instance.map_index == UNMAPPED
        if not must_expand and all(each and each[0] is TaskState.SCHEDULED for each in node.decisions(instance)):
            return False
        self.record(instance, TaskState.PENDING, reason, None)
        self.table.reconsider(node, instance.map_index)
        return True

    def _fail_run(self, request: events.FailRun) -> None:
        self._match_version()
        if request.backfill_id is None:
            self._stop(reasons.Marked(request.user), reasons.RunMarkedFailed(request.user))
        else:
            cancelled = reasons.BackfillCancelled(request.backfill_id, request.user)
            self._stop(cancelled, cancelled)

    def _stop(
        self, of_run: reasons.Halt | reasons.Marked, of_tasks: reasons.Halt, *, runs_teardowns: bool = True
    ) -> None:
        """Fails the run, once its teardowns have ended. A run that is stopped twice keeps the first reason."""
        if not (self.stopping and self.stopping.fails):
            self.stopping = reasons.Stopping(of_run, self.now)
        spares = runs_teardowns and self._can_tear_down
        self._halt(of_tasks, clear_and_mark.owed_teardowns(self.topology, self.table) if spares else set())

    def _halt(self, reason: reasons.Halt, spared: set[TaskKey]) -> None:
        """Ends all other unfinished tasks. Those that are running fail, except that a timeout skips them."""
        for instance in list(self.table):
            if instance.state.finished or instance.key in spared:
                continue
            if instance.state in (*LAUNCHED, TaskState.DEFERRED):
                self.step.stop.append(instance.key)
            fails = instance.state in LAUNCHED and not isinstance(reason, reasons.RunTimedOut)
            self.move(instance, TaskState.FAILED if fails else TaskState.SKIPPED, reason)

    def _finish(self) -> None:
        stopping, self.stopping = self.stopping, None
        stopped_by = stopping.cause if stopping and stopping.fails else self._halted_by
        # Whatever has been marked since, a run with work that a stop cut off is no success.
        if stopped_by := stopped_by or next((each.reason for each in self.table if is_cut_off(each)), None):
            return self._move_run(RunState.FAILED, stopped_by)
        everything, leaves, leaf_ids = Tally(), Tally(), set(self.topology.leaves)
        for instance in self.table:
            if instance.state in FAILURES:
                everything.add(instance.key, instance)
                if instance.task_id in leaf_ids:
                    leaves.add(instance.key, instance)
        failed = witnesses([everything], {TaskState.FAILED})
        reason = reasons.LeavesEnded(witnesses([leaves], FAILURES), failed[0] if failed else None)
        return self._move_run(RunState.FAILED if reason.failed_leaves else RunState.SUCCESS, reason)

    def _move_run(self, state: RunState, reason: Reason) -> None:
        self.state, self._reason = state, reason
        self.step.changes.append(Change(None, 0, state, reason, self.now))

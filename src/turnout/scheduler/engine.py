"""One turn of `turnout run`, `dag.test()` and the scheduler alike: start what can start, commit, and then act."""

import heapq
import itertools
from functools import partial

from turnout.core.reasons import Hold, Triggered
from turnout.core.records import RunRecord
from turnout.processes.requests import RETRY_SECONDS
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.deadline_watch import DeadlineWatch
from turnout.scheduler.run_driver import RunDriver, TaskFilter
from turnout.store import ownership, pools
from turnout.store.db.database import DatabaseUnavailable
from turnout.store.versions import Version


class Engine:
    """The runs that this process drives."""

    def __init__(self, context: SchedulerContext) -> None:
        self.context = context
        self.runs: dict[int, RunDriver] = {}
        self.deadlines = DeadlineWatch(context)
        # Why the last commit failed, if it did.
        self.trouble: str | None = None
        # The runs that may have something to start. The others cost nothing while they wait.
        self._dirty_runs: dict[int, RunDriver] = {}
        self._turns = itertools.count(1)
        self._was_woken = False
        # Users' requests that have been applied, and whose removal is not yet committed.
        self._applied: set[int] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self.runs) or self.deadlines.is_busy

    def take(
        self, record: RunRecord, version: Version, marked: TaskFilter | None = None, held_by: Hold | None = None
    ) -> RunDriver:
        is_new = isinstance(record.reason, Triggered)
        run = self.runs[record.id] = RunDriver(self.context, record, version, self._mark_dirty, marked, held_by)
        self.deadlines.follow(record, version.graph, is_new=is_new)
        return run

    def wake(self) -> None:
        """Another process has changed something in the database."""
        self._was_woken = True
        self.deadlines.wake()

    def commit_and_dispatch(self, *, admitting: bool = True) -> list[RunDriver]:
        """Carries out all that follows from the events so far. Returns the runs that are now over."""
        context = self.context
        try:
            with context.batch.committing():
                if self._was_woken:
                    self._read_outside_changes()
                dirty = list(self._dirty_runs.values())
                if context.membership and dirty:
                    context.membership.share_limits(context.batch, self._count_unfinished)
                if admitting:
                    self._start_what_can(dirty)
        except DatabaseUnavailable as error:
            if str(error) != self.trouble:
                self.trouble = str(error)
                context.on_trouble(f"{error} Nothing starts until it can; no result is lost meanwhile.")
            context.loop.wake_in(RETRY_SECONDS)
            return []
        self.trouble = None
        self._applied.clear()
        for run in dirty:
            if run.is_idle:
                del self._dirty_runs[run.record.id]
        ended = [self.runs.pop(run.record.id) for run in dirty if run.is_done and run.record.id in self.runs]
        if admitting:
            self.deadlines.advance([run.record.id for run in ended])
        return ended

    def _mark_dirty(self, run: RunDriver) -> None:
        self._dirty_runs[run.record.id] = run

    def _count_unfinished(self) -> int:
        return sum(not run.machine.state.finished for run in self.runs.values())

    def _read_outside_changes(self) -> None:
        context = self.context
        context.usage.pools = pools.by_name(context.db)
        if context.past_waits:
            context.past_waits.wake_all()
        for number, run_id, request in ownership.requests_to(context.db, context.owner):
            # If the run has ended meanwhile, the process that made the request applies it.
            if (run := self.runs.get(run_id)) and not run.machine.state.finished and number not in self._applied:
                if run.apply_request(request):
                    context.batch.include(partial(ownership.remove_requests, context.db, [number]))
                    self.deadlines.follow(run.record, run.version.graph, is_new=False)
                else:
                    context.batch.include(partial(ownership.refuse_request, context.db, number))
                self._applied.add(number)
        self._was_woken = False

    def _start_what_can(self, runs: list[RunDriver]) -> None:
        """The most urgent task first, and among equals the run that has waited longest, so none starves the others."""
        candidates: list[tuple[int, int, int]] = []

        def consider(run: RunDriver) -> None:
            run.start_callbacks_and_triggers()
            if (urgency := run.urgency()) is not None:
                heapq.heappush(candidates, (-urgency, run.last_turn, run.record.id))
            else:
                run.give_way_to_its_past()

        for run in runs:
            consider(run)
        while candidates:
            run = self.runs[heapq.heappop(candidates)[2]]
            if run.launch_next():
                run.last_turn = next(self._turns)
                consider(run)

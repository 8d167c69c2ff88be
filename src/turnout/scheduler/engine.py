"""The turn that `run`, `dag.test()` and the scheduler all take: start what can start, commit, act, and sleep."""

import heapq
import itertools
from functools import partial

from turnout.core.records import RunRecord
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.run_driver import RunDriver, TaskFilter
from turnout.store import ownership, pools
from turnout.store.db.database import DatabaseUnavailable
from turnout.store.versions import Version

_RETRY_SECONDS = 1.0


class Engine:
    def __init__(self, services: SchedulerContext) -> None:
        self.services = services
        # By the run's id.
        self.runs: dict[int, RunDriver] = {}
        self.trouble: str | None = None
        self._turns = itertools.count(1)
        self._was_woken = False
        # Requests that have been carried out, until that is committed.
        self._obeyed: set[int] = set()

    def take(self, record: RunRecord, version: Version, marked: TaskFilter | None = None) -> RunDriver:
        run = self.runs[record.id] = RunDriver(self.services, record, version, marked)
        return run

    def wake(self) -> None:
        """Another process has changed something in the database."""
        self._was_woken = True

    def settle(self, *, admitting: bool = True) -> list[RunDriver]:
        """Carries out all that follows from the events so far. Returns the runs that are now over."""
        services = self.services
        try:
            with services.batch.committing():
                if self._was_woken:
                    self._look_outside()
                stirred = list(services.stirred.values())
                if services.cluster and stirred:
                    services.cluster.share_limits(self.runs.values())
                if admitting:
                    self._start_errands_and_tasks(stirred)
        except DatabaseUnavailable as trouble:
            if str(trouble) != self.trouble:
                self.trouble = str(trouble)
                services.observer.trouble(f"{trouble} Nothing starts until it can; no result is lost meanwhile.")
            services.loop.wake_in(_RETRY_SECONDS)
            return []
        self.trouble = None
        self._obeyed.clear()
        for run in stirred:
            if run.is_at_rest:
                del services.stirred[run.record.id]
        return [self.runs.pop(run.record.id) for run in stirred if run.is_done and run.record.id in self.runs]

    def _look_outside(self) -> None:
        services = self.services
        services.usage.pools = pools.by_name(services.db)
        if services.pasts:
            services.pasts.wake_all()
        for number, run_id, request in ownership.requests_to(services.db, services.owner):
            # Whoever asked sees to a run that has ended.
            if (run := self.runs.get(run_id)) and not run.core.state.finished and number not in self._obeyed:
                run.obey(request)
                self._obeyed.add(number)
                services.batch.include(partial(ownership.remove_requests, services.db, [number]))
        self._was_woken = False

    def _start_errands_and_tasks(self, runs: list[RunDriver]) -> None:
        """The most urgent task first, and among equals the run that has waited longest, so none starves the others."""
        offers: list[tuple[int, int, int]] = []

        def invite(run: RunDriver) -> None:
            run.start_errands()
            if (urgency := run.urgency()) is not None:
                heapq.heappush(offers, (-urgency, run.last_turn, run.record.id))

        for run in runs:
            invite(run)
        while offers:
            run = self.runs[heapq.heappop(offers)[2]]
            if run.launch_next():
                run.last_turn = next(self._turns)
                invite(run)

"""The long-running scheduler: it follows the sources, makes the runs that are due, and drives them."""

import contextlib
import logging
import signal
from collections.abc import Callable, Iterator

from turnout.control import owners
from turnout.core.errors import UserError
from turnout.core.records import SCHEDULER
from turnout.processes.loop import Timer
from turnout.scheduler import problem_report
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.engine import Engine
from turnout.scheduler.problem_report import ProblemReport
from turnout.scheduler.run_creator import RunCreator
from turnout.scheduler.run_starter import RunStarter
from turnout.scheduler.source_follower import SourceFollower
from turnout.store.db.database import DatabaseUnavailable, LeaseLost
from turnout.store.ownership import RunQueue

log = logging.getLogger("turnout.scheduler")

# In case a change was not announced, as on a network file system, or a wake-up was lost.
_POLL_SECONDS = 30.0
_RETRY_SECONDS = 2.0


class Scheduler:
    def __init__(self, context: SchedulerContext) -> None:
        self._context = context
        self._loop = context.loop
        self._engine = Engine(context)
        self._starter = RunStarter(self._engine)
        self._creator = RunCreator(context)
        self._follower = SourceFollower(context, self._retrying)
        self._problems = ProblemReport(self._engine, self._creator)
        self._report: Timer | None = None
        self._retry: Timer | None = None
        self._store_changed = True
        self._sweep_is_due = True
        self._is_stopping = self._may_rest = False

    def serve(self, until: Callable[[], bool] = lambda: False) -> None:
        """Returns on a signal, or when there is nothing to do and `until` is true. Running tasks go on."""
        with (
            self._unless_stopping(),
            self._loop.catching(self._stop),
            self._context.serving({SCHEDULER: self._woken, self._context.owner: self._engine.wake}),
            self._follower.following(),
        ):
            self._context.dag_processes.keep_libraries(log.error)
            owners.keep_heartbeat(self._loop)
            self._poll()
            while not self._is_stopping:
                if self._turn():
                    # The sockets are still read, so that a stream of short runs starves nothing.
                    self._loop.wake_in(0)
                elif not self._is_busy and until():
                    break
                self._loop.wait()
            self._engine.commit_and_dispatch(admitting=False)
        left = sum(len(run.tries) for run in self._engine.runs.values())
        log.info(
            "The scheduler has stopped.%s", f" Running tasks ({left}) go on, for the next to take up." if left else ""
        )

    @property
    def _is_busy(self) -> bool:
        return self._engine.is_busy or self._follower.is_busy or self._starter.is_busy or self._creator.is_busy

    def _turn(self) -> bool:
        """Returns whether there is more to do at once."""
        with self._retrying():
            for _ in self._follower.advance():
                self._store_changed = True
        with self._retrying():
            if self._store_changed:
                self._store_changed = False
                self._engine.wake()
                self._creator.refresh()
                self._starter.recover()
                self._starter.consider()
            self._starter.consider(map(RunQueue, self._creator.advance()))
            self._starter.advance()
            if self._sweep_is_due:
                self._sweep_is_due = False
                self._starter.sweep_status_files()
        ended = [run.record for run in self._engine.commit_and_dispatch()]
        for record in ended:
            self._creator.run_ended(record.dag_id)
        self._starter.consider(RunQueue(record.dag_id, record.backfill_id) for record in ended)
        if ended and self._context.membership and self._context.membership.others:
            owners.wake(SCHEDULER)
        if not self._report and not self._may_rest:
            self._report = self._loop.call_later(problem_report.PERIOD_SECONDS, self._report_problems)
        self._may_rest = False
        return bool(ended)

    def _report_problems(self) -> None:
        """It repeats only while there is work, so that an idle scheduler sleeps."""
        self._report, self._may_rest = None, not self._is_busy
        with self._retrying():
            self._problems.update()

    @contextlib.contextmanager
    def _unless_stopping(self) -> Iterator[None]:
        """These errors make the command start afresh, which must not undo a request to stop."""
        try:
            yield
        except (LeaseLost, DatabaseUnavailable) as error:
            if not self._is_stopping:
                raise
            log.error("%s", error)

    @contextlib.contextmanager
    def _retrying(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            log.error("%s", error)
            if self._retry:
                self._retry.cancel()
            self._retry = self._loop.call_later(_RETRY_SECONDS, self._check_everything)

    def _woken(self) -> None:
        self._store_changed = True

    def _check_everything(self) -> None:
        self._follower.notice_change()
        self._store_changed = True

    def _poll(self) -> None:
        self._check_everything()
        self._loop.call_later(_POLL_SECONDS, self._poll)

    def _stop(self, which: signal.Signals) -> None:
        self._is_stopping = True

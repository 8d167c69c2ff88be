"""The long-running scheduler: it follows the DAGs folder, makes the runs that are due, and drives them."""

import contextlib
import logging
import signal
import time
from collections.abc import Callable, Iterator

from turnout import dag_sources, settings
from turnout.control import owners
from turnout.core.errors import UserError
from turnout.core.records import SCHEDULER
from turnout.parsing import sync, watcher
from turnout.parsing.parser import DagParser
from turnout.processes.loop import Timer
from turnout.scheduler import problem_report
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.engine import Engine
from turnout.scheduler.problem_report import ProblemReport
from turnout.scheduler.run_creator import RunCreator
from turnout.scheduler.run_starter import RunStarter
from turnout.store.dags import FileRecord
from turnout.store.db.database import DatabaseUnavailable, LeaseLost
from turnout.store.ownership import RunQueue

log = logging.getLogger("turnout.scheduler")

# In case a change was not announced, as on a network file system, or a wake-up was lost.
_POLL_SECONDS = 30.0
_RETRY_SECONDS = 2.0


class Scheduler:
    def __init__(self, context: SchedulerContext) -> None:
        self._context = context
        self._loop, self._sources = context.loop, context.dag_processes.sources
        self._engine = Engine(context)
        self._starter = RunStarter(self._engine)
        self._creator = RunCreator(context)
        self._parser = DagParser(context.dag_processes)
        self._problems = ProblemReport(self._engine, self._creator)
        self._report: Timer | None = None
        self._refresh_seconds = settings.number("dag_processor", "refresh_interval")
        # The files as this scheduler last read them. In another scheduler's copy they have other modification times.
        self._files: dict[str, FileRecord] = {}
        self._retry: Timer | None = None
        self._folder_changed = self._store_changed = True
        self._sweep_is_due = True
        self._is_stopping = self._may_rest = False

    def serve(self, until: Callable[[], bool] = lambda: False) -> None:
        """Returns on a signal, or when there is nothing to do and `until` is true. Running tasks go on."""
        if dag_sources.containing(folder := dag_sources.default().root, self._sources):
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
        with (
            self._unless_stopping(),
            self._loop.catching(self._stop),
            self._context.serving({SCHEDULER: self._woken, self._context.owner: self._engine.wake}),
            watcher.watching(self._sources, lambda: self._loop.post(self._notice_change)),
            contextlib.closing(self._parser),
        ):
            log.info("The scheduler is watching %s", ", ".join(str(source.root) for source in self._sources))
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
        return bool(self._engine.runs) or self._parser.is_busy or self._starter.is_busy or self._creator.is_busy

    def _turn(self) -> bool:
        """Returns whether there is more to do at once."""
        with self._retrying():
            self._follow_folder()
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

    def _follow_folder(self) -> None:
        if self._folder_changed:
            self._folder_changed = False
            sync.forget_other_sources(self._context.db, self._sources)
            for source in self._sources:
                sync.scan(self._context.db, self._parser, source, self._is_due)
            sync.scan_plugins(self._context.db, self._parser, self._is_due)
            for source in self._sources:
                with self._retrying():
                    sync.note_snapshot(self._context.db, source)
        for result in self._parser.advance():
            record = self._files[result.stamp.path] = sync.store(self._context.db, result)
            for error in filter(None, [record.error, *result.loaded.plugin_errors.values()]):
                log.error("%s", error)
            if not sync.is_current(record):
                self._loop.call_later(1, self._check_everything)
            self._store_changed = True

    def _is_due(self, stored: FileRecord) -> bool:
        """An unchanged file is read again in time, since its DAGs may depend on things other than files."""
        own = self._files.get(stored.path)
        is_recent = own is not None and own.parsed_at >= time.time() - self._refresh_seconds
        return not (own and is_recent and stored.stamps and sync.is_current(own))

    def _notice_change(self) -> None:
        self._folder_changed = True

    def _woken(self) -> None:
        self._store_changed = True

    def _check_everything(self) -> None:
        self._folder_changed = self._store_changed = True

    def _poll(self) -> None:
        self._check_everything()
        self._loop.call_later(_POLL_SECONDS, self._poll)

    def _stop(self, which: signal.Signals) -> None:
        self._is_stopping = True

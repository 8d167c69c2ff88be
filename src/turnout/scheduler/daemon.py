"""The long-running scheduler: it follows the DAGs folder, makes the runs that are due, and drives them."""

import contextlib
import logging
import signal
import time
from collections.abc import Callable, Iterator

from turnout import settings
from turnout.control import owners
from turnout.core.errors import UserError
from turnout.core.records import SCHEDULER
from turnout.parsing import sync, watcher
from turnout.parsing.parser import DagParser
from turnout.processes.loop import Timer
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.engine import Engine
from turnout.scheduler.run_creator import RunCreator
from turnout.scheduler.run_starter import RunStarter
from turnout.store.dags import FileRecord
from turnout.store.ownership import RunQueue

log = logging.getLogger("turnout.scheduler")

# In case a change was not announced, as on a network file system, or a wake-up was lost.
_LOOK_AROUND_SECONDS = 30.0
_RETRY_SECONDS = 2.0


class Scheduler:
    def __init__(self, services: SchedulerContext) -> None:
        self._services = services
        self._loop = services.loop
        self._engine = Engine(services)
        self._intake = RunStarter(self._engine)
        self._planner = RunCreator(services)
        self._reader = DagParser(services.dag_processes)
        self._refresh_seconds = settings.number("dag_processor", "refresh_interval")
        # As this scheduler last read them. Another's copy of the folder has other times of change.
        self._files: dict[str, FileRecord] = {}
        self._retry: Timer | None = None
        self._folder_changed = self._store_changed = True
        self._sweep_is_due = True
        self._is_stopping = False

    def serve(self, until: Callable[[], bool] = lambda: False) -> None:
        """Until a signal, or until `until` is true at a moment when there is nothing to do. Running tasks go on."""
        with contextlib.suppress(OSError):
            settings.path("core", "dags_folder").mkdir(parents=True, exist_ok=True)
        with (
            self._loop.catching(self._stop),
            owners.serving(self._services, {SCHEDULER: self._woken, self._services.owner: self._engine.wake}),
            watcher.watching(lambda: self._loop.post(self._notice_change)),
            contextlib.closing(self._reader),
        ):
            log.info("The scheduler is watching %s", settings.path("core", "dags_folder"))
            owners.keep_beating(self._loop)
            self._look_around()
            while not self._is_stopping:
                if self._turn():
                    # No sleep, but a look at the sockets, so that a stream of short runs starves nothing.
                    self._loop.wake_in(0)
                elif not self._is_busy and until():
                    break
                self._loop.wait()
            self._engine.settle(admitting=False)
        left = sum(len(run.tries) for run in self._engine.runs.values())
        log.info(
            "The scheduler has stopped.%s", f" Running tasks ({left}) go on, for the next to take up." if left else ""
        )

    @property
    def _is_busy(self) -> bool:
        return bool(self._engine.runs) or self._reader.is_busy or self._intake.is_busy or self._planner.is_busy

    def _turn(self) -> bool:
        """Whether there is more to do at once."""
        with self._retrying():
            self._follow_folder()
        with self._retrying():
            if self._store_changed:
                self._store_changed = False
                self._engine.wake()
                self._planner.look()
                self._intake.recover()
                self._intake.look()
            self._intake.look(map(RunQueue, self._planner.advance()))
            self._intake.advance()
            if self._sweep_is_due:
                self._sweep_is_due = False
                self._intake.sweep_receipts()
        ended = [run.record for run in self._engine.settle()]
        for record in ended:
            self._planner.run_ended(record.dag_id)
        self._intake.look(RunQueue(record.dag_id, record.backfill_id) for record in ended)
        if ended and self._services.cluster and self._services.cluster.others:
            owners.wake(SCHEDULER)
        return bool(ended)

    @contextlib.contextmanager
    def _retrying(self) -> Iterator[None]:
        try:
            yield
        except UserError as trouble:
            log.error("%s", trouble)
            if self._retry:
                self._retry.cancel()
            self._retry = self._loop.call_later(_RETRY_SECONDS, self._look_again)

    def _follow_folder(self) -> None:
        if self._folder_changed:
            self._folder_changed = False
            sync.scan(self._services.db, self._reader, self._is_due)
            sync.scan_plugins(self._services.db, self._reader, self._is_due)
        for reading in self._reader.advance():
            record = self._files[reading.stamp.path] = sync.store(self._services.db, reading)
            for error in filter(None, [record.error, *reading.loaded.plugin_errors.values()]):
                log.error("%s", error)
            if not sync.is_current(record):
                self._loop.call_later(1, self._look_again)
            self._store_changed = True

    def _is_due(self, stored: FileRecord) -> bool:
        """Also by age: what a file defines may hang on the environment, or on anything else that no stamp shows."""
        own = self._files.get(stored.path)
        is_recent = own is not None and own.parsed_at >= time.time() - self._refresh_seconds
        return not (own and is_recent and stored.stamps and sync.is_current(own))

    def _notice_change(self) -> None:
        self._folder_changed = True

    def _woken(self) -> None:
        self._store_changed = True

    def _look_again(self) -> None:
        self._folder_changed = self._store_changed = True

    def _look_around(self) -> None:
        self._look_again()
        self._loop.call_later(_LOOK_AROUND_SECONDS, self._look_around)

    def _stop(self, which: signal.Signals) -> None:
        self._is_stopping = True

"""Following the sources: refreshing each in its turn, and importing and storing the files that have changed."""

import contextlib
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial

from turnout import dag_sources, extensions, settings
from turnout.control import owners
from turnout.dag_sources import DagSource
from turnout.parsing import refresher, sync
from turnout.parsing.parser import DagParser, ParseResult
from turnout.parsing.refresher import SourceRefresher
from turnout.parsing.watcher import Watcher
from turnout.processes.loop import Timer
from turnout.runner.ipc.protocol import Loaded
from turnout.scheduler.context import SchedulerContext
from turnout.store import source_states
from turnout.store.dags import FileRecord

log = logging.getLogger("turnout.scheduler")
_SELDOM_SECONDS = 3600.0


class SourceFollower:
    def __init__(self, context: SchedulerContext, retrying: Callable[[], AbstractContextManager[None]]) -> None:
        """`retrying` logs a UserError, and has everything looked at again soon."""
        self._retrying = retrying
        self._db, self._loop, self._sources = context.db, context.loop, context.dag_processes.sources
        self._consumers = context.consumers
        self._parser = DagParser(context.dag_processes)
        self._refresher = SourceRefresher(self._db, self._loop, owners.is_alive, context.owner)
        self._watcher = Watcher(self._sources, lambda: self._loop.post(self.notice_change))
        self._reimport_seconds = settings.number("dag_processor", "refresh_interval")
        # The files as this scheduler last read them. In another scheduler's copy they have other modification times.
        self._files: dict[str, FileRecord] = {}
        self._scan_is_due = True
        self._due = {source.name for source in self._sources}
        self._timers: dict[str, Timer] = {}
        # By source, as its last refresh left them: the commit here and the stored one, and the error.
        self._commits: dict[str, tuple[str | None, str | None]] = {}
        self._errors: dict[str, str | None] = {}
        self._warnings: dict[str, str | None] = {}

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        if dag_sources.containing(folder := dag_sources.default().root, self._sources):
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
        with self._watcher.watching(), contextlib.closing(self._parser), contextlib.closing(self._refresher):
            log.info("The scheduler is watching %s", ", ".join(str(source.root) for source in self._sources))
            for warning in (warning for source in self._sources for warning in source.warnings):
                log.warning("%s", warning)
            yield

    @property
    def is_busy(self) -> bool:
        return self._parser.is_busy or self._refresher.is_busy

    def notice_change(self) -> None:
        self._scan_is_due = True

    def advance(self) -> Iterator[None]:
        """Yields each time that it may have changed the stored DAGs."""
        for source in self._sources:
            if source.name in self._due or (self._scan_is_due and self._looks_different(source)):
                self._refresher.begin(source)
                self._due.discard(source.name)
        for source in self._refresher.advance():
            self._on_refreshed(source)
        if self._scan_is_due:
            self._scan_is_due = False
            sync.forget_other_sources(self._db, self._sources)
            for source in filter(self._refresher.is_ready, self._sources):
                with self._retrying():
                    sync.scan(self._db, self._parser, source, self._is_due)
                    self._note_snapshot(source)
            if not sync.scan_plugins(self._db, self._parser, self._is_due):
                self._note_plugins(Loaded())
            yield
        for result in self._parser.advance():
            self._store(result)
            yield

    def _note_plugins(self, survey: Loaded) -> None:
        self._consumers.note_plugins(survey)
        self._consumers.forget_others()

    def _note_snapshot(self, source: DagSource) -> None:
        warning = sync.note_snapshot(self._db, source)
        if warning and not _is_same_error(warning, self._warnings.get(source.name)):
            log.warning("%s", warning)
        self._warnings[source.name] = warning

    def _looks_different(self, source: DagSource) -> bool:
        """Another process may have fetched a newer commit, and a folder may have come or gone."""
        if source.git:
            return self._commits_of(source) != self._commits.get(source.name)
        return source.name in self._errors and bool(self._errors[source.name]) == source.root.exists()

    def _commits_of(self, source: DagSource) -> tuple[str | None, str | None]:
        return source.commit(), source_states.commit_of(self._db, source.name)

    def _on_refreshed(self, source: DagSource) -> None:
        name, error = source.name, self._refresher.errors[source.name]
        if timer := self._timers.get(name):
            timer.cancel()
        seconds = refresher.seconds_between(source, has_failed=bool(error))
        self._timers[name] = self._loop.call_later(seconds, partial(self._due.add, name))
        commits, commits_before = self._commits_of(source), self._commits.get(name, (None, None))
        if commits[0] != commits_before[0]:
            log.info("The source %s is at the commit %s.", name, commits[0])
        if error and not _is_same_error(error, self._errors.get(name)):
            log.error("%s", error)
        elif self._errors.get(name) and not error:
            log.info("The source %s works again.", name)
        if not source.git or commits != commits_before or error != self._errors.get(name, ""):
            self._scan_is_due = True
        self._commits[name], self._errors[name] = commits, error

    def _store(self, result: ParseResult) -> None:
        if result.file == extensions.all_plugins():
            self._note_plugins(result.loaded)
        source = dag_sources.containing(result.file.path, self._sources)
        if source and not refresher.is_stored_here(self._db, source):
            return
        record = self._files[result.stamp.path] = sync.store(self._db, result)
        self._watcher.include(record.path, record.stamps)
        for error in filter(None, [record.error, *result.loaded.plugin_errors.values()]):
            log.error("%s", error)
        if not sync.is_current(record):
            self._loop.call_later(1, self.notice_change)

    def _is_due(self, stored: FileRecord) -> bool:
        """An unchanged file is read again in time, and seldom if it was seen to depend on nothing but files."""
        own, seconds = self._files.get(stored.path), self._reimport_seconds
        if own and not (own.error or own.variables or own.runs_again_because):
            seconds = max(seconds, _SELDOM_SECONDS)
        is_recent = own is not None and own.parsed_at >= time.time() - seconds
        return not (own and is_recent and stored.stamps and sync.is_current(own))


def _is_same_error(error: str, other: str | None) -> bool:
    """Numbers do not count: git says how many milliseconds it has tried for, and a source's size changes."""
    return other is not None and re.sub(r"\d[\d,]*", "", error) == re.sub(r"\d[\d,]*", "", other)

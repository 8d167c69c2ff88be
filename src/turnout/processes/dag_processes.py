"""The DAG processes of a scheduler, a worker or a command, and the fork servers that they come from."""

import logging
import os
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from turnout import dag_sources, settings
from turnout.core.records import DagFile
from turnout.dag_sources import DagSource
from turnout.processes.dag_process import FRESH_SECONDS, DagProcess
from turnout.processes.fork_server import ForkServer, Spawner, new_interpreter
from turnout.processes.import_queue import ImportQueue
from turnout.processes.library_server import names_in
from turnout.processes.loop import Loop
from turnout.processes.process import NothingToCommit, OnExit, OnMessage, Process
from turnout.processes.requests import Handle
from turnout.runner.ipc.protocol import (
    Imported,
    Upward,
    Work,
)
from turnout.snapshots import pins

log = logging.getLogger("turnout.scheduler")

_POLL_SECONDS = 0.2


class DagProcessPool:
    """A process for each version of a file that is in use. At most [turnout] max_hosts of them are idle."""

    def __init__(
        self,
        loop: Loop,
        sources: list[DagSource],
        handle: Handle,
        make_copy: pins.MakeCopy,
        spawn: Spawner = new_interpreter,
    ) -> None:
        self.loop, self.sources, self.handle, self._make_copy = loop, sources, handle, make_copy
        # Set by commands that want the static analysis of the tasks' code.
        self.inspects = False
        self._spawn = spawn
        self._fork_servers: dict[str, ForkServer] = {}
        # The files that have to import their libraries themselves.
        self.conflicts: set[DagFile] = set()
        self._limit = max(1, settings.integer("turnout", "max_hosts"))
        self._imports = ImportQueue(loop, self._limit, self._limit)
        at_once = max(1, settings.integer("dag_processor", "parsing_processes"))
        # Each of these imports its file too.
        self.timetable_calls = ImportQueue(loop, at_once, at_once)
        self._current: dict[DagFile, DagProcess] = {}
        # Replaced by a fresher one, but still the parent of running tasks.
        self._retired: list[DagProcess] = []
        self._sweep_is_set = False

    def source_of(self, file: DagFile) -> DagSource:
        """A run may outlast its source in the settings. It then gets the default interpreter."""
        return dag_sources.named(file.source, self.sources) or dag_sources.default()

    def fork_server_for(self, file: DagFile) -> ForkServer:
        """Sources with one interpreter share a fork server, which has imported none of their code."""
        source = self.source_of(file)
        if (key := source.interpreter) not in self._fork_servers:
            self._fork_servers[key] = ForkServer(self.loop, source, self._spawn)
        return self._fork_servers[key]

    def keep_libraries(self, on_error: Callable[[str], object]) -> None:
        """For a scheduler or a worker, which preloads what it did last time and what the settings name."""
        names = names_in("shared_libraries")
        for source in {source.interpreter: source for source in self.sources}.values():
            text = "".join(f"__import__({name!r})\n" for name in names)
            file = DagFile("[turnout] shared_libraries", text, os.devnull, source.name)
            self.fork_server_for(file).keep_libraries()
            if names:
                self._report_when_loaded(self.get(file), on_error)

    def _report_when_loaded(self, process: DagProcess, on_error: Callable[[str], object]) -> None:
        if not process.loaded:
            self.loop.call_later(_POLL_SECONDS, partial(self._report_when_loaded, process, on_error))
        elif process.loaded.error:
            on_error(process.loaded.error)

    def parent_for(self, file: DagFile) -> Process:
        fork_server = self.fork_server_for(file).current()
        return fork_server.process if file in self.conflicts else fork_server.libraries.current()

    def note(self, file: DagFile, imported: Imported, *, by_task: bool = False) -> None:
        self.fork_server_for(file).note(imported, by_task=by_task)
        if imported.conflict and file not in self.conflicts:
            log.info("%s does without shared libraries: %s.", file.path, imported.conflict)
            self.conflicts.add(file)

    def place(self, file: DagFile) -> DagFile:
        return pins.place(file, self.source_of(file), self._make_copy) if file.snapshot else file

    def get(self, file: DagFile, *, fresh: bool = False) -> DagProcess:
        """The process may be waiting for its turn, be importing, or have failed to."""
        process = self._current.get(file)
        is_unusable = process and (
            process.has_died
            or process.has_wrong_libraries
            or process.is_stale_for_a_try
            or self.place(file) != process.placed
        )
        if process and (is_unusable or (fresh and not process.is_fresh)):
            self.retire(process)
        elif process:
            process.has_served = process.loaded is not None
            return process
        self._make_room()
        process = self._current[file] = DagProcess(self, self._imports, file, process.lacking if process else ())
        self._sweep_later()
        return process

    @property
    def importing(self) -> list[DagProcess]:
        return [process for process in self._current.values() if not process.loaded]

    def loaded(self, file: DagFile) -> DagProcess | None:
        """A process that can start work now, if there is one yet."""
        process = self.get(file)
        if not process.loaded:
            return None
        self.retire_if_failed(process)
        return process

    def retire_if_failed(self, process: DagProcess) -> None:
        """Call it before starting work. That fails with the error in its log, and the next gets a new import."""
        if process.loaded and process.loaded.error:
            self.retire(process)

    def start_importing(self, work: Work, on_message: OnMessage, on_exit: OnExit) -> Process:
        """For work that imports its file itself, and follows from no unstored change."""
        assert work.file is not None
        work = replace(work, file=(file := self.place(work.file)))

        def heard(message: Upward) -> None:
            if isinstance(message, Imported):
                self.note(file, message)
            else:
                on_message(message)

        process = self.parent_for(file).fork()
        process.attach(NothingToCommit(), heard, on_exit)
        process.send(work)
        return process

    def retire(self, process: DagProcess) -> None:
        if self._current.get(process.file) is process:
            self._retired.append(self._current.pop(process.file))

    def close(self) -> None:
        for process in [*self._current.values(), *self._retired]:
            process.close()
        for fork_server in self._fork_servers.values():
            fork_server.close()

    def _make_room(self) -> None:
        self._close_retired()
        idle = [process for process in self._current.values() if process.has_served and not process.running]
        excess = len(idle) + min(len(self.importing) + 1, self._limit) - self._limit
        for position, process in enumerate(sorted(idle, key=lambda process: process.used_at)):
            if position < excess or not process.is_worth_keeping:
                self._current.pop(process.file).close()

    def _close_retired(self) -> None:
        for process in self._retired:
            if not process.running:
                process.close()
        self._retired = [process for process in self._retired if process.running]

    def _sweep_later(self) -> None:
        if not self._sweep_is_set and (self._current or self._retired):
            self._sweep_is_set = True
            self.loop.call_later(FRESH_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._sweep_is_set = False
        for process in list(self._current.values()):
            if process.loaded and not process.running and time.monotonic() - process.used_at > FRESH_SECONDS:
                self.retire(process)
        self._close_retired()
        self._sweep_later()

"""DAG processes: each has imported one DAG file, and forks a process for each of its tasks."""

import time

from msgspec.structs import replace

from turnout import dag_folder, settings
from turnout.core.errors import process_ending
from turnout.core.records import DagFile
from turnout.core.task_requests import GetVariable
from turnout.dag_folder import DagSource
from turnout.processes.fork_server import ForkServer, Spawner, new_interpreter
from turnout.processes.loop import Loop, Timer
from turnout.processes.process import NothingToCommit, OnExit, OnMessage, Outbox, Process
from turnout.processes.requests import Handle, respond
from turnout.runner.ipc.protocol import Importing, Load, Loaded, Upward, WatchTriggers, Work

# As long as Airflow goes without reading a file again.
FRESH_SECONDS = 30.0
# The process has an alarm of its own, but C code can ignore that. It is killed this much later.
_IMPORT_GRACE_SECONDS = 3.0


class DagProcess:
    def __init__(self, pool: "DagProcessPool", file: DagFile) -> None:
        self.file = file
        self.loaded: Loaded | None = None
        self.born_at = self.used_at = time.monotonic()
        self.load_seconds = 0.0
        # The Variables that the import read, with the values that it got.
        self.variables: dict[str, object] = {}
        self.running = 0
        # Until whoever asked for it has seen it loaded, it must not be closed to make room for another.
        self.has_served = False
        self._pool = pool
        self._spare: Process | None = None
        self._process = pool.fork_server.fork()
        self._process.on_message, self._process.on_exit = self._on_message, self._on_exit
        self._process.send(Load(file, pool.inspects))
        self._timer: Timer | None = None
        self._limit_import(settings.number("core", "dagbag_import_timeout"))

    @property
    def is_fresh(self) -> bool:
        """Whether importing the file now would most likely give the same."""
        return self.loaded is None or (
            not self.loaded.error
            and time.monotonic() - self.born_at < FRESH_SECONDS
            and dag_folder.unchanged(self.loaded.files_read)
            and all(self._pool.handle(GetVariable(key)) == value for key, value in self.variables.items())
        )

    @property
    def has_died(self) -> bool:
        return self.loaded is not None and self._forks and not self._process.is_connected

    @property
    def is_computing(self) -> bool:
        return self._process.is_computing

    @property
    def start_up_seconds(self) -> float:
        """How long a task may take to import the file for itself."""
        return 0 if self._forks else max(self._limit, 0)

    def start(self, work: Work, outbox: Outbox, on_message: OnMessage, on_exit: OnExit) -> Process:
        """The work, and all later messages and signals to its process, go through the outbox."""
        # Triggers may wait for days, so they do not count as work that keeps this process open.
        counts = not isinstance(work, WatchTriggers)

        def exited(status: int | None) -> None:
            self.running -= counts
            self.used_at = time.monotonic()
            on_exit(status)

        self.running += counts
        spare, self._spare = self._spare, None
        parent = self._process if self._forks else self._pool.fork_server
        process = spare if spare and spare.is_connected else parent.fork()
        process.attach(outbox, on_message, exited)
        process.send(work if self._forks else replace(work, file=self.file))
        if self._forks:
            # Forked while this one works, so that the next does not wait for it.
            self._spare = self._process.fork()
        return process

    def close(self) -> None:
        if not self.loaded:
            self._process.kill()
        if self._spare:
            self._spare.disconnect()
        self._process.disconnect()

    @property
    def _forks(self) -> bool:
        return bool(self.loaded and not self.loaded.error and not self.loaded.unforkable)

    def _on_message(self, message: Upward) -> None:
        if isinstance(message, Loaded):
            self._finish(message)
        elif isinstance(message, Importing):
            self._limit_import(message.seconds)
        else:
            value = respond(self._process, self._pool.handle, message)
            if isinstance(message, GetVariable):
                self.variables[message.key] = value

    def _on_exit(self, status: int | None) -> None:
        self._finish(Loaded(error=f"{self.file.path}: the process that was importing it {process_ending(status)}."))

    def _limit_import(self, limit: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._limit = limit
        if limit > 0:
            self._timer = self._pool.loop.call_later(limit + _IMPORT_GRACE_SECONDS, lambda: self._give_up(limit))

    def _give_up(self, limit: float) -> None:
        if not self.loaded:
            self._process.kill()
            cure = "Move slow work into a task, or raise [core] dagbag_import_timeout."
            self._finish(Loaded(error=f"{self.file.path}: it was still being imported after {limit:g} s. {cure}"))

    def _finish(self, loaded: Loaded) -> None:
        if not self.loaded:
            self.loaded, self.used_at = loaded, time.monotonic()
            self.load_seconds = self.used_at - self.born_at


class DagProcessPool:
    """A process for each version of a file that is in use. At most [turnout] max_hosts of them are idle."""

    def __init__(self, loop: Loop, source: DagSource, handle: Handle, spawn: Spawner = new_interpreter) -> None:
        self.loop, self.source, self.handle = loop, source, handle
        # Set by commands that want the static analysis of the tasks' code.
        self.inspects = False
        self.fork_server = ForkServer(loop, source, spawn)
        self._limit = max(1, settings.integer("turnout", "max_hosts"))
        self._current: dict[DagFile, DagProcess] = {}
        # Replaced by a fresher one, but still the parent of running tasks.
        self._retired: list[DagProcess] = []
        self._sweep_is_set = False

    def get(self, file: DagFile, *, fresh: bool = False) -> DagProcess | None:
        """The process may still be importing, or have failed to. None: there is no room until another is idle."""
        process = self._current.get(file)
        if process and (process.has_died or (fresh and not process.is_fresh)):
            self.retire(process)
        elif process:
            process.has_served = process.loaded is not None
            return process
        if not self._make_room():
            return None
        process = self._current[file] = DagProcess(self, file)
        self._sweep_later()
        return process

    def loaded(self, file: DagFile) -> DagProcess | None:
        """A process that can start work now, if there is one yet."""
        process = self.get(file)
        if not process or not process.loaded:
            return None
        if process.loaded.error:
            # This task imports the file for itself, and fails with the error in its log. The next may fare better.
            self.retire(process)
        return process

    def start_importing(self, work: Work, on_message: OnMessage, on_exit: OnExit) -> Process:
        """For work that imports its file itself, and follows from no unstored change."""
        process = self.fork_server.fork()
        process.attach(NothingToCommit(), on_message, on_exit)
        process.send(work)
        return process

    def retire(self, process: DagProcess) -> None:
        if self._current.get(process.file) is process:
            self._retired.append(self._current.pop(process.file))

    def close(self) -> None:
        for process in [*self._current.values(), *self._retired]:
            process.close()
        self.fork_server.close()

    def _make_room(self) -> bool:
        self._close_retired()
        if sum(not process.running for process in self._current.values()) < self._limit:
            return True
        idle = [process for process in self._current.values() if process.has_served and not process.running]
        if oldest := min(idle, key=lambda process: process.used_at, default=None):
            self._current.pop(oldest.file).close()
        return oldest is not None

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

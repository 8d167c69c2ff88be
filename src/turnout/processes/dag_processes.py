"""DAG processes: each has imported one DAG file, and forks a process for each of its tasks."""

import contextlib
import os
import time
from functools import partial

from msgspec.structs import replace

from turnout import dag_folder, dag_sources, settings
from turnout.core import events, reasons
from turnout.core.errors import UserError, process_ending
from turnout.core.records import DagFile, Stamp
from turnout.core.task_requests import GetVariable
from turnout.dag_sources import DagSource
from turnout.processes.fork_server import ForkServer, ForkServerProcess, Spawner, new_interpreter
from turnout.processes.import_queue import ImportQueue
from turnout.processes.loop import Loop
from turnout.processes.process import NothingToCommit, OnExit, OnMessage, Outbox, Process
from turnout.processes.requests import Handle, respond
from turnout.runner.ipc.protocol import (
    Importing,
    Load,
    Loaded,
    RunCallback,
    RunTry,
    TaskResult,
    Upward,
    WatchTriggers,
    Work,
)
from turnout.snapshots import pins

# As long as Airflow goes without reading a file again.
FRESH_SECONDS = 30.0
# The process has an alarm of its own, but C code can ignore that. It is killed this much later.
_IMPORT_GRACE_SECONDS = 3.0


class DagProcess:
    """It imports its file once `queue` has room. `loaded` is set when that has ended, well or badly."""

    def __init__(self, pool: "DagProcessPool", queue: ImportQueue, file: DagFile) -> None:
        self.file, self.placed = file, pool.place(file)
        self.loaded: Loaded | None = None
        self.asked_at = self.born_at = self.used_at = time.monotonic()
        self.load_seconds = 0.0
        # The Variables that the import read, with the values that it got.
        self.variables: dict[str, object] = {}
        self.running = 0
        # Until whoever asked for it has seen it loaded, it must not be closed to make room for another.
        self.has_served = False
        self._pool, self._queue, self._inspects = pool, queue, pool.inspects
        # The one that it was forked from, once it has begun.
        self.fork_server: ForkServerProcess | None = None
        self._package_stamps: tuple[Stamp, ...] = ()
        self._process: Process | None = None
        self._spare: Process | None = None
        self._limit = settings.number("core", "dagbag_import_timeout")
        queue.add(self, file)

    def begin(self) -> None:
        self.born_at = time.monotonic()
        self.fork_server = self._pool.fork_server_for(self.file).current()
        self._package_stamps = self.fork_server.stamps()
        self._process = process = self.fork_server.process.fork()
        process.attach(NothingToCommit(), partial(self._on_message, process), self._on_exit)
        process.send(Load(self.placed, self._inspects))
        self._limit_import(process, settings.number("core", "dagbag_import_timeout"))

    def abort(self) -> None:
        if self._process:
            self._process.discard()
            self._process = None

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
        return self.loaded is not None and self._forks and not (self._process and self._process.is_connected)

    @property
    def has_old_libraries(self) -> bool:
        return self.loaded is not None and self.fork_server is not None and self.fork_server.is_outdated

    @property
    def is_computing(self) -> bool:
        return self._process is not None and self._process.is_computing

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
            if fork_server and fork_server.problem and isinstance(work, RunTry | RunCallback):
                _log(work.log, fork_server.problem)
                if isinstance(work, RunTry):
                    on_message(TaskResult(events.Failed(reasons.Raised(UserError.__name__, fork_server.problem))))
            on_exit(status)

        self.running += counts
        spare, self._spare = self._spare, None
        fork_server = None if self._process and self._forks else self._pool.fork_server_for(self.file).current()
        parent = fork_server.process if fork_server else self._process
        assert parent is not None
        process = spare if spare and spare.is_connected else parent.fork()
        process.attach(outbox, on_message, exited)
        if self._forks:
            process.send(work)
            # Forked while this one works, so that the next does not wait for it. Any earlier, it would delay this one.
            outbox.after_commit(self._fork_spare)
        elif self.loaded and self.loaded.timed_out and isinstance(work, RunTry):
            # Importing the file again would hold a slot for the whole timeout.
            process.send(replace(work, import_error=self.loaded.error))
        else:
            process.send(replace(work, file=self.placed))
        return process

    def _fork_spare(self) -> None:
        if self._process and self._process.is_connected and not self._spare:
            self._spare = self._process.fork()

    def close(self) -> None:
        if not self.loaded:
            self._queue.remove(self)
            self.abort()
        for process in filter(None, [self._spare, self._process]):
            process.disconnect()

    @property
    def _forks(self) -> bool:
        return bool(self.loaded and not self.loaded.error and not self.loaded.unforkable)

    def _on_message(self, process: Process, message: Upward) -> None:
        if isinstance(message, Loaded):
            process.limit(0, process.kill)
            self._finish(message)
        elif isinstance(message, Importing):
            self._limit_import(process, message.seconds)
        else:
            value = respond(process, self._pool.handle, message)
            if isinstance(message, GetVariable):
                self.variables[message.key] = value

    def _on_exit(self, status: int | None) -> None:
        problem = self.fork_server and self.fork_server.problem
        ending = problem or f"the process that was importing it {process_ending(status)}."
        self._finish(Loaded(error=f"{self.file.path}: {ending}"))

    def _limit_import(self, process: Process, limit: float) -> None:
        def give_up() -> None:
            process.kill()
            cure = "Move slow work into a task, or raise [core] dagbag_import_timeout."
            error = f"{self.file.path}: it was still being imported after {limit:g} s. {cure}"
            self._finish(Loaded(error=error, timed_out=True))

        self._limit = limit
        process.limit(limit + _IMPORT_GRACE_SECONDS if limit > 0 else 0, give_up)

    def _finish(self, loaded: Loaded) -> None:
        if not self.loaded and not (loaded.timed_out and self._queue.retry(self)):
            # A file may give other DAGs, or stop failing, once a package is installed.
            self.loaded = replace(loaded, files_read=loaded.files_read + self._package_stamps)
            self.used_at = time.monotonic()
            self.load_seconds = self.used_at - self.born_at
            self._queue.remove(self, timed_out=loaded.timed_out)


def _log(path: str, problem: str) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "a") as log:
            print(problem, file=log)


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
        self._fork_servers: dict[tuple[str, tuple[str, ...]], ForkServer] = {}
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
        if (key := (source.interpreter, source.preload)) not in self._fork_servers:
            self._fork_servers[key] = ForkServer(self.loop, source, self._spawn)
        return self._fork_servers[key]

    def place(self, file: DagFile) -> DagFile:
        return pins.place(file, self.source_of(file), self._make_copy) if file.snapshot else file

    def get(self, file: DagFile, *, fresh: bool = False) -> DagProcess:
        """The process may be waiting for its turn, be importing, or have failed to."""
        process = self._current.get(file)
        is_unusable = process and (process.has_died or process.has_old_libraries or self.place(file) != process.placed)
        if process and (is_unusable or (fresh and not process.is_fresh)):
            self.retire(process)
        elif process:
            process.has_served = process.loaded is not None
            return process
        self._make_room()
        process = self._current[file] = DagProcess(self, self._imports, file)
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
        process = self.fork_server_for(file).fork()
        process.attach(NothingToCommit(), on_message, on_exit)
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
        for oldest in sorted(idle, key=lambda process: process.used_at)[: max(excess, 0)]:
            self._current.pop(oldest.file).close()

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

"""A DAG process, which has imported one DAG file and forks a process for each of its tasks."""

import contextlib
import os
import re
import time
from collections.abc import Collection
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from turnout import dag_folder, settings
from turnout.core import events, reasons
from turnout.core.errors import UserError, process_ending
from turnout.core.records import DagFile, Stamp
from turnout.core.task_requests import GetVariable
from turnout.processes.fork_server import ForkServer, ForkServerProcess
from turnout.processes.import_queue import ImportQueue
from turnout.processes.loop import Loop, Timer
from turnout.processes.process import NothingToCommit, OnExit, OnMessage, Outbox, Process
from turnout.processes.requests import Handle, respond
from turnout.runner import alarm
from turnout.runner.ipc.protocol import (
    Imported,
    Importing,
    Load,
    Loaded,
    RunCallback,
    RunTry,
    Shared,
    TaskResult,
    Upward,
    WatchTriggers,
    Work,
)

# As long as Airflow goes without reading a file again.
FRESH_SECONDS = 30.0
# The process has an alarm of its own, but C code can ignore that. It is killed this much later.
_IMPORT_GRACE_SECONDS = 3.0
_LONGEST_WAIT_SECONDS = 5.0
# An import that is this quick can be repeated without anyone noticing.
_QUICK_SECONDS = 0.25
_IDLE_TO_IMPORT = 2
# Sharing listeners costs as much as two tries take to import them.
_TRIES_BEFORE_SHARING = 3


class Pool(Protocol):
    """What a DAG process needs of a DagProcessPool."""

    loop: Loop
    handle: Handle
    inspects: bool
    conflicts: set[DagFile]

    @property
    def importing(self) -> list["DagProcess"]: ...

    def place(self, file: DagFile) -> DagFile: ...

    def fork_server_for(self, file: DagFile) -> ForkServer: ...

    def parent_for(self, file: DagFile) -> Process: ...

    def note(self, file: DagFile, imported: Imported, *, by_task: bool = False) -> None: ...


class DagProcess:
    """It imports its file once `queue` has room. `loaded` is set when that has ended, well or badly."""

    def __init__(self, pool: Pool, queue: ImportQueue, file: DagFile, needs: Collection[str] = ()) -> None:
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
        self._parent: Process | None = None
        self._restarts = 0
        self._has_started_work = False
        self._tries_with_listeners = 0
        # The libraries that its tasks have had to import, and the most that this has taken them.
        self.lacking: set[str] = set()
        self._seconds_importing = 0.0
        self._process: Process | None = None
        self._spare: Process | None = None
        self._limit = settings.number("core", "dagbag_import_timeout")
        self._needs = {*needs, *re.findall(r"(?:import|from) +([\w.]+)", file.text)}
        self._wait: Timer | None = None
        self._deadline: float | None = None
        self._enqueue()

    def _enqueue(self) -> None:
        if not self._waits_for_libraries():
            self._queue.add(self, self.file)

    def _waits_for_libraries(self) -> bool:
        """It waits a little for a library that is being preloaded, which it would only import a second time."""
        libraries = self._pool.fork_server_for(self.file).current().libraries
        if not libraries.is_preloading(self._needs):
            return False
        self._deadline = self._deadline or libraries.clock() + _LONGEST_WAIT_SECONDS
        if (left := self._deadline - libraries.clock()) < alarm.LEAST_EXTENSION:
            return False
        self._queue.remove(self)
        self._wait = self._pool.loop.call_later(left, self._enqueue)
        libraries.waiters.append(self._wait)
        return True

    def begin(self) -> None:
        if not self._waits_for_libraries():
            self._start_import()

    def _start_import(self) -> None:
        self.born_at = time.monotonic()
        self.fork_server = self._pool.fork_server_for(self.file).current()
        self._package_stamps = self.fork_server.stamps()
        self._parent = self._pool.parent_for(self.file)
        self._restarts = self.fork_server.libraries.restarts
        self._process = process = self._parent.fork(inspects=self._inspects)
        process.attach(NothingToCommit(), partial(self._on_message, process), self._on_exit)
        process.send(Load(self.placed, self._inspects))
        self._limit_import(process, settings.number("core", "dagbag_import_timeout"))

    def abort(self) -> None:
        if self._process:
            self._process.discard()
            self._process = None

    @property
    def is_fresh(self) -> bool:
        """Whether importing the file now would give the same graph, as far as can be told."""
        if self.loaded is None:
            return True
        is_recent = self._forks or time.monotonic() - self.born_at < FRESH_SECONDS
        return not self.loaded.error and is_recent and self._inputs_are_unchanged(self.loaded)

    @property
    def is_stale_for_a_try(self) -> bool:
        """An import that has just ended serves one try in any case, or a file that keeps changing would allow none."""
        is_new = not self._has_started_work and time.monotonic() < self.used_at + _QUICK_SECONDS
        return self.loaded is not None and self._forks and not is_new and not self._inputs_are_unchanged(self.loaded)

    def _inputs_are_unchanged(self, loaded: Loaded) -> bool:
        return dag_folder.unchanged(loaded.files_read) and all(
            self._pool.handle(GetVariable(key)) == value for key, value in self.variables.items()
        )

    @property
    def has_died(self) -> bool:
        process = self._process if self._forks else self._parent
        return self.loaded is not None and not self.loaded.error and not (process and process.is_connected)

    @property
    def has_wrong_libraries(self) -> bool:
        if not (self.loaded and self.fork_server):
            return False
        if self.fork_server.is_outdated:
            return True
        libraries, is_plain = self.fork_server.libraries, self._parent is self.fork_server.process
        if self.file in self._pool.conflicts:
            return not is_plain
        libraries.current()
        if libraries.restarts != self._restarts and not is_plain:
            return True
        # Importing the file again pays once its tasks have spent as long on libraries that are preloaded by now.
        if not self.lacking or self._seconds_importing < self.load_seconds - _QUICK_SECONDS:
            return False
        is_preloaded = libraries.current() is not self._parent and not self.lacking.isdisjoint(libraries.modules)
        return is_preloaded or libraries.is_preloading(self.lacking)

    @property
    def is_worth_keeping(self) -> bool:
        """Whether importing the file again would cost much, for how long it has been idle."""
        return not self._forks or time.monotonic() - self.used_at < self.load_seconds * _IDLE_TO_IMPORT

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

        def heard(message: Upward) -> None:
            if isinstance(message, Imported):
                self._pool.note(self.file, message, by_task=True)
                self.lacking.update(message.not_preloaded)
                self._seconds_importing += message.seconds
            else:
                on_message(message)

        self.running += counts
        self._has_started_work = True
        spare, self._spare = self._spare, None
        fork_server = None if self._forks else self._pool.fork_server_for(self.file).current()
        parent = self._process if self._forks else self._parent
        if not (parent and (self._forks or (parent.is_connected and fork_server is self.fork_server))):
            parent = self._pool.parent_for(self.file)
        process = spare if spare and spare.is_connected else parent.fork()
        process.attach(outbox, heard, exited)
        if self._forks:
            process.send(work)
            # Forked while this one works, so that the next does not wait for it. Any earlier, it would delay this one.
            outbox.after_commit(partial(self._fork_spare, work.listeners if isinstance(work, RunTry) else None))
        elif self.loaded and self.loaded.timed_out and isinstance(work, RunTry):
            # Importing the file again would hold a slot for the whole timeout.
            process.send(replace(work, import_error=self.loaded.error))
        else:
            process.send(replace(work, file=self.placed))
        return process

    def _fork_spare(self, listeners: tuple[str, ...] | None) -> None:
        if self._process and self._process.is_connected and not self._spare and not self._pool.importing:
            self._tries_with_listeners += bool(listeners)
            is_time = self._tries_with_listeners == _TRIES_BEFORE_SHARING
            self._spare = self._process.fork(listeners if listeners and is_time else ())

    def close(self) -> None:
        if self._wait:
            self._wait.cancel()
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
        elif isinstance(message, Imported):
            self._pool.note(self.file, message)
            if message.conflict and not self.loaded:
                self.abort()
                self._start_import()
        elif isinstance(message, Shared) and self.loaded:
            self.loaded = replace(self.loaded, files_read=self.loaded.files_read + message.files_read)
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

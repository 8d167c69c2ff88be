"""DAG hosts: processes that have imported one DAG file, and fork a process for each of its tasks."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from msgspec.structs import replace

from turnout import dag_folder, settings
from turnout.core.errors import UserError, process_ending
from turnout.core.records import DagFile
from turnout.core.task_requests import ApiRequest, GetVariable
from turnout.processes.fork_server import ForkServer, Spawner, new_interpreter
from turnout.processes.loop import Loop, Timer
from turnout.processes.process import OnExit, OnMessage, Outbox, Process
from turnout.runner.ipc.protocol import ApiResponse, Importing, Load, Loaded, Upward, WatchTriggers, Work

Answerer = Callable[[ApiRequest], object]

# As long as Airflow goes without reading a file again.
FRESH_SECONDS = 30.0
# Beyond the host's own alarm, which C code can ignore.
_IMPORT_GRACE_SECONDS = 3.0


def reply(process: Process, answer: Answerer, question: Upward, later: Callable[[], object] | None = None) -> object:
    """If the database is away, the process gets that as an error, unless there is a way to answer `later`.

    An answer that takes long is a Future, and goes out when it is done.
    """
    assert isinstance(question, ApiRequest)
    try:
        message = ApiResponse(answer(question))
        if isinstance(future := message.value, Future):
            when_done = partial(reply, process, lambda _: future.result(), question, later)
            future.add_done_callback(lambda _: process.loop.post(when_done))
            return None
    except UserError as refusal:
        if later and refusal.is_transient:
            return later()
        message = ApiResponse(error=str(refusal))
    process.send(message)
    return message.value


class DagProcess:
    def __init__(self, hosts: "DagProcessPool", file: DagFile) -> None:
        self.file = file
        self.loaded: Loaded | None = None
        self.born_at = self.used_at = time.monotonic()
        self.load_seconds = 0.0
        self.variables: dict[str, object] = {}
        self.running = 0
        # Until whoever asked for it has seen it loaded, it must not give way to another.
        self.has_served = False
        self._hosts = hosts
        self._spare: Process | None = None
        self._process = hosts.base.fork()
        self._process.on_message, self._process.on_exit = self._on_message, self._on_exit
        self._process.send(Load(file, hosts.inspects))
        self._timer: Timer | None = None
        self._allow(settings.number("core", "dagbag_import_timeout"))

    @property
    def is_fresh(self) -> bool:
        """Whether importing the file now would most likely give the same."""
        return self.loaded is None or (
            not self.loaded.error
            and time.monotonic() - self.born_at < FRESH_SECONDS
            and dag_folder.unchanged(self.loaded.files_read)
            and all(self._hosts.answer(GetVariable(key)) == value for key, value in self.variables.items())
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
        # Triggers may wait for days, and must not keep other files from having a host.
        pins = not isinstance(work, WatchTriggers)

        def exited(status: int | None) -> None:
            self.running -= pins
            self.used_at = time.monotonic()
            on_exit(status)

        self.running += pins
        spare, self._spare = self._spare, None
        parent = self._process if self._forks else self._hosts.base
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
            self._spare.hang_up()
        self._process.hang_up()

    @property
    def _forks(self) -> bool:
        return bool(self.loaded and not self.loaded.error and not self.loaded.unforkable)

    def _on_message(self, message: Upward) -> None:
        if isinstance(message, Loaded):
            self._settle(message)
        elif isinstance(message, Importing):
            self._allow(message.seconds)
        else:
            value = reply(self._process, self._hosts.answer, message)
            if isinstance(message, GetVariable):
                self.variables[message.key] = value

    def _on_exit(self, status: int | None) -> None:
        self._settle(Loaded(error=f"{self.file.path}: the process that was importing it {process_ending(status)}."))

    def _allow(self, limit: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._limit = limit
        if limit > 0:
            self._timer = self._hosts.loop.call_later(limit + _IMPORT_GRACE_SECONDS, lambda: self._give_up(limit))

    def _give_up(self, limit: float) -> None:
        if not self.loaded:
            self._process.kill()
            cure = "Move slow work into a task, or raise [core] dagbag_import_timeout."
            self._settle(Loaded(error=f"{self.file.path}: it was still being imported after {limit:g} s. {cure}"))

    def _settle(self, loaded: Loaded) -> None:
        if not self.loaded:
            self.loaded, self.used_at = loaded, time.monotonic()
            self.load_seconds = self.used_at - self.born_at


class DagProcessPool:
    """One for each version of a file that is in use. At most [turnout] max_hosts of them have no task running."""

    def __init__(self, loop: Loop, answer: Answerer, spawn: Spawner = new_interpreter) -> None:
        self.loop = loop
        self.answer = answer
        # Set by commands that want facts about the tasks' code.
        self.inspects = False
        self.base = ForkServer(loop, spawn)
        self._limit = max(1, settings.integer("turnout", "max_hosts"))
        self._current: dict[DagFile, DagProcess] = {}
        # Replaced by a fresher one, but still the parent of running tasks.
        self._retired: list[DagProcess] = []
        self._sweep_is_set = False

    def get(self, file: DagFile, *, fresh: bool = False) -> DagProcess | None:
        """The host may still be loading, or have failed to. None: there is no room for it until another is idle."""
        host = self._current.get(file)
        if host and (host.has_died or (fresh and not host.is_fresh)):
            self.retire(host)
        elif host:
            host.has_served = host.loaded is not None
            return host
        if not self._make_room():
            return None
        host = self._current[file] = DagProcess(self, file)
        self._sweep_later()
        return host

    def loaded(self, file: DagFile) -> DagProcess | None:
        """One that can start work now."""
        host = self.get(file)
        if not host or not host.loaded:
            return None
        if host.loaded.error:
            # This task imports the file for itself, and fails with the error in its log. The next may fare better.
            self.retire(host)
        return host

    def retire(self, host: DagProcess) -> None:
        if self._current.get(host.file) is host:
            self._retired.append(self._current.pop(host.file))

    def close(self) -> None:
        for host in [*self._current.values(), *self._retired]:
            host.close()
        self.base.close()

    def _make_room(self) -> bool:
        self._close_retired()
        if sum(not host.running for host in self._current.values()) < self._limit:
            return True
        idle = [host for host in self._current.values() if host.has_served and not host.running]
        if victim := min(idle, key=lambda host: host.used_at, default=None):
            self._current.pop(victim.file).close()
        return victim is not None

    def _close_retired(self) -> None:
        for host in self._retired:
            if not host.running:
                host.close()
        self._retired = [host for host in self._retired if host.running]

    def _sweep_later(self) -> None:
        if not self._sweep_is_set and (self._current or self._retired):
            self._sweep_is_set = True
            self.loop.call_later(FRESH_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._sweep_is_set = False
        for host in list(self._current.values()):
            if host.loaded and not host.running and time.monotonic() - host.used_at > FRESH_SECONDS:
                self.retire(host)
        self._close_retired()
        self._sweep_later()

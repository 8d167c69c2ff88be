"""Keeping a process running for each consumer of the stream of events. None of their work is done here."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial

from turnout import extensions, interpreters, settings
from turnout.control import owners
from turnout.core.errors import UserError, process_ending
from turnout.core.records import Stamp
from turnout.core.stream import hooks
from turnout.core.stream.events import Position
from turnout.core.task_links import LinkPlugins
from turnout.metrics import base as metrics
from turnout.processes.loop import Loop, Timer
from turnout.runner.ipc.protocol import Loaded
from turnout.store.db.database import Database
from turnout.store.stream import cursors, reader

_LISTENER = "listener:"
# How often it asks for a cursor that another process has, and the longest wait before a consumer is started again.
_CLAIM_SECONDS, _LONGEST_PAUSE = 2.0, 30.0


class _ConsumerProcess:
    def __init__(
        self, loop: Loop, arguments: list[str], on_line: Callable[[str], object], on_exit: Callable[[int], object]
    ) -> None:
        self._loop, self._on_line, self._on_exit = loop, on_line, on_exit
        self.began = time.monotonic()
        self._socket, theirs = socket.socketpair()
        argv, env = interpreters.server_command("turnout.operations.consumers", *arguments)
        with theirs:
            # Ctrl-C is for the owner alone, and so is its standard output.
            self._process = subprocess.Popen(argv, env=env, stdin=theirs.fileno(), stdout=2, start_new_session=True)
        loop.watch(self._socket.fileno(), self._read)

    def drain(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(b".")

    def stop(self) -> None:
        """It exits within seconds, whatever it is doing."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        self._loop.unwatch(self._socket.fileno())
        self._socket.close()
        status = self._process.wait()
        # A listener's process, or its children, may be left.
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        return status

    def _read(self) -> None:
        text = b""
        with contextlib.suppress(ConnectionError):
            text = self._socket.recv(2**16)
        for line in text.decode(errors="replace").splitlines():
            self._on_line(line)
        if not text:
            self._on_exit(self.wait())


class Consumers:
    """The scheduler that has a consumer's cursor runs it. A command runs those that no scheduler has."""

    def __init__(self, db: Database, loop: Loop, owner: str, on_trouble: Callable[[str], object]) -> None:
        self._db, self._loop, self._owner, self._on_trouble = db, loop, owner, on_trouble
        # What a try is told: see RunTry.listeners.
        self.task_listeners: tuple[str, ...] | None = None if extensions.may_have(extensions.LISTENERS) else ()
        self.link_plugins: LinkPlugins | None = None if extensions.may_have(extensions.LINKS) else {}
        self._built_in = [*metrics.backends(), *["otel-traces"] * settings.flag("traces", "otel_on")]
        # The sources of the plugins that have listeners, by the names of their consumers.
        self._listeners: dict[str, str] = {}
        self._plugin_files: set[Stamp] = set()
        self._processes: dict[str, _ConsumerProcess] = {}
        self._pauses: dict[str, float] = {}
        self._timers: dict[str, Timer] = {}
        self._start: Position | None = None
        self._is_draining = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        # A new listener gets the runs that begin while its plugin is still being imported.
        self._start = reader.end(self._db) if self.task_listeners is None else None
        try:
            for name in self._built_in:
                self._launch(name)
            yield
        finally:
            for process in self._processes.values():
                process.stop()
            while self._processes:
                self._processes.popitem()[1].wait()

    def note_plugins(self, survey: Loaded) -> None:
        """Starts the consumers of the plugins' listeners, and starts them again when the plugins' code has changed."""
        self._listeners = {_name_of(source): source for source in self._sources_to_feed(survey)}
        if not survey.error:
            self.task_listeners = tuple(
                dict.fromkeys(each.source for each in survey.plugins if each.is_loaded_by_tasks)
            )
            self.link_plugins = {}
            for plugin in survey.plugins:
                for operator in plugin.linked_operators:
                    self.link_plugins[operator] = (*self.link_plugins.get(operator, ()), plugin.source)
        files = {each for each in survey.files_read if each.size >= 0}
        has_changed, self._plugin_files = files != self._plugin_files, files
        for name in [name for name in {*self._listeners, *self._processes} if name.startswith(_LISTENER)]:
            if has_changed:
                self._pauses.pop(name, None)
            if name not in self._processes:
                self._launch(name)
            elif has_changed:
                self._processes[name].stop()
        self._start = None

    def forget_others(self) -> None:
        """For a scheduler. A consumer that is turned on again after a month must not get that month's events."""
        gone = [
            name
            for name, cursor in cursors.by_consumer(self._db).items()
            if not self._is_wanted(name) and (cursor.owner == self._owner or not owners.is_alive(cursor.owner))
        ]
        cursors.remove(self._db, gone)

    def drain(self) -> None:
        """For a command that is about to end. What is not delivered in time waits for the next command or scheduler."""
        self._is_draining, seconds = True, settings.number("turnout", "max_consumer_lag")
        for process in self._processes.values():
            process.drain()
        deadline = time.monotonic() + seconds
        while self._processes and (left := deadline - time.monotonic()) > 0:
            self._loop.wake_in(left)
            self._loop.wait()
        for name in self._processes:
            self._on_trouble(
                f"The consumer {name} has not finished in {seconds:g} s. Its events wait for the next run."
            )

    def _sources_to_feed(self, survey: Loaded) -> set[str]:
        """One that does not import has a consumer too, which shows the error and keeps its events for later."""
        failed = {path.removeprefix(f"{extensions.plugins_folder()}/") for path in survey.plugin_errors}
        failed |= {each.source for each in survey.plugins if each.source and each.idle_because}
        known = cursors.by_consumer(self._db) if failed else {}
        likely = set(extensions.files_that_mention(b"listeners")) if failed or survey.error else set()
        if survey.error:
            return {*self._listeners.values(), *likely}
        listening = {each.source for each in survey.plugins if hooks.IN_CONSUMER.intersection(each.hooks)}
        return listening | {source for source in failed if source in likely or _name_of(source) in known}

    def _is_wanted(self, name: str) -> bool:
        return name in self._built_in or name in self._listeners

    def _launch(self, name: str) -> None:
        if timer := self._timers.pop(name, None):
            timer.cancel()
        if self._is_draining or not self._is_wanted(name):
            return

        def on_line(line: str) -> None:
            self._on_trouble(f"The consumer {name}: {line}")

        try:
            if cursors.claim(self._db, name, self._owner, owners.is_alive, self._start or reader.end(self._db)):
                arguments = [name, self._owner, self._listeners.get(name, "")]
                self._processes[name] = _ConsumerProcess(self._loop, arguments, on_line, partial(self._on_exit, name))
                return
        except (UserError, OSError) as error:
            on_line(f"It cannot be started: {error}")
        self._timers[name] = self._loop.call_later(_CLAIM_SECONDS, partial(self._launch, name))

    def _on_exit(self, name: str, status: int) -> None:
        lived = time.monotonic() - self._processes.pop(name).began
        if status < 0:
            self._on_trouble(f"The consumer {name}: Its process {process_ending(status)}.")
        before = self._pauses.get(name, 0.5) if lived < _LONGEST_PAUSE else 0.5
        self._pauses[name] = pause = min(2 * before, _LONGEST_PAUSE)
        self._timers[name] = self._loop.call_later(pause if status else 0, partial(self._launch, name))


def _name_of(source: str) -> str:
    """After its file or, for an entry point, its class."""
    return _LISTENER + source.rpartition(":")[2].removesuffix(".py")

"""Starting the fork server: one light process, from which every process for user code is forked."""

import os
import signal
import socket
import sys
from collections.abc import Callable

from turnout import dag_folder, interpreters, settings
from turnout.core.errors import UserError
from turnout.core.records import Stamp
from turnout.dag_sources import DagSource
from turnout.interpreters.installed import InstalledPackages
from turnout.processes.library_record import LibraryRecord
from turnout.processes.library_server import LibraryServer, names_in
from turnout.processes.loop import Loop
from turnout.processes.process import Process
from turnout.runner.ipc.protocol import PROTOCOL, Hello, Imported, Upward, mismatch

# Starts a fork server that serves on the second socket and closes the first. Returns its pid, if it is our child.
Spawner = Callable[[DagSource, socket.socket, socket.socket], int | None]

_SWEEP_SECONDS = 5.0


def new_interpreter(source: DagSource, ours: socket.socket, theirs: socket.socket) -> int:
    """In a session of its own, so that Ctrl-C reaches only the scheduler. It never writes to our standard output."""
    argv, env = interpreters.runtime_command(source.interpreter, "turnout.runner.fork_server", str(theirs.fileno()))
    theirs.set_inheritable(True)
    return os.posix_spawn(
        argv[0],
        argv,
        env,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1)],
        # SIGINT is blocked until it has made its session, since some builds of Python, as conda's, lack `setsid=`.
        setsigmask=[signal.SIGINT],
    )


class ForkServerProcess:
    """If it cannot start, each of its children ends at once with no status, and `problem` says why."""

    def __init__(self, loop: Loop, source: DagSource, spawn: Spawner) -> None:
        self._interpreter = source.interpreter
        self._problem: str | None = None
        self._has_greeted = False
        self._packages = InstalledPackages(())
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                # One that a script has forked from itself has nothing to do with the source's interpreter.
                if pid := spawn(source, ours, theirs):
                    self._packages = InstalledPackages(interpreters.watched_folders(source.interpreter))
            except (UserError, OSError) as error:
                pid, self._problem = None, str(error)
        self.process = Process(loop, ours)
        self.process.pid, self.process.on_message = pid, self._on_message
        self.process.send(Hello(PROTOCOL))
        self.libraries = LibraryServer(loop, self.process)

    @property
    def is_outdated(self) -> bool:
        """Whether a package has been installed or removed since it started."""
        return self._packages.have_changed()

    @property
    def problem(self) -> str | None:
        if self._problem or self._has_greeted or self.process.is_connected:
            return self._problem
        return f"Turnout's runtime failed to start in {self._interpreter}. It printed the reason to standard error."

    def stamps(self) -> tuple[Stamp, ...]:
        """They change with the installed packages, and when an interpreter that was missing is back."""
        return tuple(map(dag_folder.stamp, self._packages.folders or [self._interpreter]))

    def close(self) -> None:
        self.libraries.close()
        self.process.disconnect()
        if self.process.pid:
            os.waitpid(self.process.pid, 0)

    def _on_message(self, message: Upward) -> None:
        if isinstance(message, Hello):
            self._has_greeted, self._problem = True, mismatch(running=PROTOCOL, installed=message.protocol)


class ForkServer:
    """Started when first needed, and again if it has died or the installed packages have changed."""

    def __init__(self, loop: Loop, source: DagSource, spawn: Spawner) -> None:
        self._loop, self._source, self._spawn = loop, source, spawn
        self._current: ForkServerProcess | None = None
        # Each stays until its children have ended, to report how they did.
        self._retired: list[ForkServerProcess] = []
        self._record: LibraryRecord | None = None
        # On macOS, system libraries do not survive a fork. With dag.test(), a test's patches must stay as they are.
        self._shares_libraries = (
            sys.platform != "darwin"
            and spawn is new_interpreter
            and not settings.flag("turnout", "import_per_task")
            and "*" not in names_in("unshared_libraries")
        )

    def keep_libraries(self) -> None:
        """For a service. It preloads each library once it is first imported, and at its next start."""
        self._record = LibraryRecord(self._source.interpreter)
        if self._shares_libraries and self._record.modules:
            self.current()

    def note(self, imported: Imported, *, by_task: bool) -> None:
        """A command may have no more to do than import one file, so it preloads only when it goes on."""
        if self._shares_libraries and self._current:
            self._current.libraries.want(imported.not_preloaded)
            if self._record:
                self._record.add(imported.modules)
            if self._record or by_task:
                self._current.libraries.advance()

    def current(self) -> ForkServerProcess:
        if self._current and (not self._current.process.is_connected or self._current.is_outdated):
            if not self._retired:
                self._loop.call_later(0, self._close_retired)
            self._retired.append(self._current)
            self._current = None
        if not self._current:
            self._current = ForkServerProcess(self._loop, self._source, self._spawn)
            self._current.libraries.want(self._record.modules if self._record and self._shares_libraries else ())
        self._current.libraries.advance()
        return self._current

    def close(self) -> None:
        closing, self._current, self._retired = [self._current, *self._retired], None, []
        for each in filter(None, closing):
            each.close()

    def _close_retired(self) -> None:
        for idle in [each for each in self._retired if not (each.process.has_children or each.libraries.has_children)]:
            self._retired.remove(idle)
            idle.close()
        if self._retired:
            self._loop.call_later(_SWEEP_SECONDS, self._close_retired)

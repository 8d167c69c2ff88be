"""Starting the fork server: one light process, from which every process for user code is forked."""

import os
import signal
import socket
from collections.abc import Callable

from turnout import interpreters
from turnout.dag_sources import DagSource
from turnout.processes.loop import Loop
from turnout.processes.process import Process

# Starts a fork server that serves on the second socket and closes the first. Returns its id, if it is our child.
Spawner = Callable[[DagSource, socket.socket, socket.socket], int | None]


def new_interpreter(source: DagSource, ours: socket.socket, theirs: socket.socket) -> int:
    """In a session of its own, so that Ctrl-C reaches only the scheduler. It never writes to our standard output."""
    arguments = str(theirs.fileno()), *source.preload
    argv, env = interpreters.runtime_command(source.interpreter, "turnout.runner.fork_server", *arguments)
    theirs.set_inheritable(True)
    return os.posix_spawn(
        argv[0],
        argv,
        env,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1)],
        # SIGINT is blocked until it has made its session, since some builds of Python, as conda's, lack `setsid=`.
        setsigmask=[signal.SIGINT],
    )


class ForkServer:
    """Started when first needed, and again if it has died."""

    def __init__(self, loop: Loop, source: DagSource, spawn: Spawner) -> None:
        self._loop, self._source, self._spawn = loop, source, spawn
        self._process: Process | None = None

    def fork(self) -> Process:
        if not self._process or not self._process.is_connected:
            self.close()
            ours, theirs = socket.socketpair()
            with theirs:
                pid = self._spawn(self._source, ours, theirs)
            self._process = Process(self._loop, ours)
            self._process.pid = pid
        return self._process.fork()

    def close(self) -> None:
        if self._process:
            self._process.disconnect()
            if self._process.pid:
                os.waitpid(self._process.pid, 0)
            self._process = None

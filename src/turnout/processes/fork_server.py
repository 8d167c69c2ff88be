"""Starting the process that all others are forked from."""

import os
import signal
import socket
import sys
from collections.abc import Callable

from turnout.processes.loop import Loop
from turnout.processes.process import Process

# Starts a process that serves as the base on the second socket, and does not keep the first. Returns its id.
Spawner = Callable[[socket.socket, socket.socket], int]


def new_interpreter(ours: socket.socket, theirs: socket.socket) -> int:
    """In a session of its own, so that Ctrl-C reaches only the scheduler. It never writes to our standard output."""
    theirs.set_inheritable(True)
    return os.posix_spawn(
        sys.executable,
        # -P: a file in the current folder must not stand in for one of Python's modules.
        [sys.executable, "-P", "-m", "turnout.runner.fork_server", str(theirs.fileno())],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1)],
        # Until it has made its session. Builds of Python for old systems, such as conda's, lack `setsid=`.
        setsigmask=[signal.SIGINT],
    )


class ForkServer:
    """Started when first needed, and again if it has died."""

    def __init__(self, loop: Loop, spawn: Spawner) -> None:
        self._loop = loop
        self._spawn = spawn
        self._process: Process | None = None

    def fork(self) -> Process:
        if not self._process or not self._process.is_connected:
            self.close()
            ours, theirs = socket.socketpair()
            with theirs:
                pid = self._spawn(ours, theirs)
            self._process = Process(self._loop, ours)
            self._process.pid = pid
        return self._process.fork()

    def close(self) -> None:
        if self._process and self._process.pid:
            self._process.hang_up()
            os.waitpid(self._process.pid, 0)
            self._process = None

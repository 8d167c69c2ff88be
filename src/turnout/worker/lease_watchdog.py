"""A process that kills a worker's tasks once its lease may have run out, even if the worker is dead or frozen.

That is what makes it safe to start a task again elsewhere.
"""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys

from turnout import interpreters
from turnout.processes.adopted import clock
from turnout.runner.ipc import status_file

_CHECK_SECONDS = 0.25


class LeaseWatchdog:
    """Starts the watchdog, which finds the worker's tasks by their status files in `folder`."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        os.makedirs(folder)
        self._process = self._start()

    def allow_until(self, deadline: float) -> None:
        if self._process.poll() is not None:
            self._process = self._start()
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"%f\n" % deadline)

    def close(self) -> None:
        self._process.communicate()

    def _start(self) -> subprocess.Popen[bytes]:
        argv, env = interpreters.server_command(__name__, self.folder)
        return subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)


def _watch(folder: str) -> None:
    # A service manager that stops the worker signals every process, and the worker then waits for its tasks.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    deadline = float("inf")
    while True:
        if select.select([sys.stdin], [], [], _CHECK_SECONDS)[0]:
            if not (deadlines := os.read(sys.stdin.fileno(), 2**16).split()):
                break
            deadline = float(deadlines[-1])
        if clock() > deadline:
            _kill_all(folder)
    _kill_all(folder)
    shutil.rmtree(folder, ignore_errors=True)


def _kill_all(folder: str) -> None:
    for name in os.listdir(folder):
        status_file.send_signal(os.path.join(folder, name), signal.SIGKILL)


if __name__ == "__main__":
    _watch(sys.argv[1])

"""The status file of a task's launch, from which a later scheduler learns what became of that launch.

The scheduler creates it empty before the launch, and removes it once the result is committed. The task's process locks
it for as long as it lives, writes its process id on the first line, and writes its TaskResult after that.
"""

import contextlib
import fcntl
import os
import signal
from typing import NamedTuple

import msgspec

from turnout.runner.ipc.protocol import TaskResult

_CANCELLED = b"revoked\n"
_ENCODER = msgspec.msgpack.Encoder()


class LaunchCancelled(Exception):
    """Another scheduler found that no process had claimed this launch, and has launched the task again."""


class LaunchStatus(NamedTuple):
    is_alive: bool = False
    pid: int | None = None
    result: TaskResult | None = None
    exists: bool = True


def create(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))


def claim(path: str) -> int:
    """Locks the file for this process, and returns the descriptor, which must stay open to keep the lock."""
    try:
        file = os.open(path, os.O_WRONLY)
    except FileNotFoundError:
        raise LaunchCancelled from None
    # Unlike flock(), this lock does not pass to children that the task leaves behind.
    fcntl.lockf(file, fcntl.LOCK_EX)
    if (status := os.fstat(file)).st_size or not status.st_nlink:
        raise LaunchCancelled
    os.write(file, b"%d\n" % os.getpid())
    return file


def write_result(file: int, result: TaskResult) -> None:
    data = memoryview(_ENCODER.encode(result))
    # If the disk is full, a scheduler that is still running gets the result over the socket anyway.
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(file, data) :]


def read(path: str) -> LaunchStatus:
    """Also cancels a launch that no process has claimed, so that none can start it later."""
    try:
        with open(path, "r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_alive = False
            except (BlockingIOError, PermissionError):
                is_alive = True
            pid, _, rest = file.read().partition(b"\n")
            if not (pid or is_alive):
                file.write(_CANCELLED)
    except FileNotFoundError:
        return LaunchStatus(exists=False)
    try:
        result = msgspec.msgpack.decode(rest, type=TaskResult)
    except msgspec.DecodeError:
        result = None
    return LaunchStatus(is_alive, int(pid) if pid.isdigit() else None, result)


def send_signal(path: str, which: signal.Signals) -> bool:
    """Signals the process, or its group for SIGKILL, only if it is alive, since ids are reused. Returns is_alive."""
    status = read(path)
    if status.is_alive and status.pid:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            (os.killpg if which is signal.SIGKILL else os.kill)(status.pid, which)
    return status.is_alive


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)

"""A file for each launch of a task, by which a scheduler that starts later finds out what became of it.

The scheduler makes it empty before the launch, and removes it once the result is committed. The task's process holds
a lock on it for life, and writes its id on the first line and its Report after that.
"""

import contextlib
import fcntl
import os
import signal
from typing import NamedTuple

import msgspec

from turnout.runner.ipc.protocol import TaskResult

_REVOKED = b"revoked\n"
_ENCODER = msgspec.msgpack.Encoder()


class LaunchCancelled(Exception):
    """Another scheduler found the launch unclaimed, and has made it again."""


class LaunchStatus(NamedTuple):
    is_alive: bool = False
    pid: int | None = None
    result: TaskResult | None = None
    exists: bool = True


def create(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))


def claim(path: str) -> int:
    """Returns a descriptor, which must stay open."""
    try:
        receipt = os.open(path, os.O_WRONLY)
    except FileNotFoundError:
        raise LaunchCancelled from None
    # Unlike flock(), this lock does not pass to children that the task leaves behind.
    fcntl.lockf(receipt, fcntl.LOCK_EX)
    if (status := os.fstat(receipt)).st_size or not status.st_nlink:
        raise LaunchCancelled
    os.write(receipt, b"%d\n" % os.getpid())
    return receipt


def write_result(receipt: int, report: TaskResult) -> None:
    data = memoryview(_ENCODER.encode(report))
    # With a full disk, the scheduler that is running still gets the report.
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(receipt, data) :]


def read(path: str) -> LaunchStatus:
    """A launch that no process has claimed is revoked by this."""
    try:
        with open(path, "r+b") as receipt:
            try:
                fcntl.lockf(receipt, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_alive = False
            except (BlockingIOError, PermissionError):
                is_alive = True
            pid, _, rest = receipt.read().partition(b"\n")
            if not (pid or is_alive):
                receipt.write(_REVOKED)
    except FileNotFoundError:
        return LaunchStatus(exists=False)
    try:
        report = msgspec.msgpack.decode(rest, type=TaskResult)
    except msgspec.DecodeError:
        report = None
    return LaunchStatus(is_alive, int(pid) if pid.isdigit() else None, report)


def send_signal(path: str, which: signal.Signals) -> bool:
    """Whether the process was still alive. Only then is its id sure to be its own. SIGKILL goes to its whole group."""
    sighting = read(path)
    if sighting.is_alive and sighting.pid:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            (os.killpg if which is signal.SIGKILL else os.kill)(sighting.pid, which)
    return sighting.is_alive


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)

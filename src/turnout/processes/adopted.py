"""The process of a try that has outlived its scheduler. It has no socket to us, so its status file is polled."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from turnout.core import events, reasons
from turnout.processes.loop import Loop
from turnout.processes.process import Outbox
from turnout.runner.ipc import status_file
from turnout.runner.ipc.protocol import TaskResult

POLL_SECONDS = 0.1


class AdoptedProcess:
    """`on_exit` gets the failure that applies if `on_result` has not been called."""

    def __init__(
        self,
        loop: Loop,
        outbox: Outbox,
        path: str,
        started_at: float,
        on_result: Callable[[TaskResult], object],
        on_exit: Callable[[reasons.Failure], object],
    ) -> None:
        self._loop, self._outbox, self._path, self._started_at = loop, outbox, path, started_at
        self._on_result, self._on_exit = on_result, on_exit
        self._group: int | None = None
        self._is_stopping = False
        loop.call_later(0, self._poll)

    def terminate(self) -> None:
        self._is_stopping = True
        self._outbox.after_commit(partial(status_file.send_signal, self._path, signal.SIGTERM))

    def kill(self) -> None:
        if self._group:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, signal.SIGKILL)

    def _poll(self) -> None:
        status = status_file.read(self._path)
        if status.is_alive:
            self._group = status.pid
            if self._is_stopping or not status.result:
                self._loop.call_later(POLL_SECONDS, self._poll)
                return
        if status.result:
            # Its callbacks get their state from the fallback server, and nothing here waits for them.
            self._on_result(replace(status.result, lingers=False, was_cut_short=False))
        elif status.exists and not status.pid and self._started_at > _booted_at():
            # Status files are not synced to disk, so one from before a reboot may be empty although its task ran.
            self._on_result(TaskResult(events.NeverStarted()))
        self._on_exit(reasons.Died(None) if self._group else reasons.Lost())


def clock() -> float:
    """Seconds since the boot: the same in every process, and running on while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def _booted_at() -> float:
    return time.time() - clock()

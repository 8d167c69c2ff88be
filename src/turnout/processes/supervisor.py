"""Seeing the process of one try to its end, for a scheduler or a worker alike."""

import contextlib
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol, Self

from turnout import settings
from turnout.core import events, reasons
from turnout.core.errors import process_ending
from turnout.core.states import TaskState
from turnout.processes.adopted import AdoptedProcess
from turnout.processes.dag_process import DagProcess
from turnout.processes.loop import Loop, Timer
from turnout.processes.process import Outbox, Process
from turnout.processes.requests import Handle, respond
from turnout.runner.ipc.protocol import ApiResponse, RunTry, TaskResult, Upward


class TimeLimits(NamedTuple):
    """In seconds: from SIGTERM to SIGKILL, and for a task's or a run's callbacks."""

    cleanup: float
    callback: float

    @property
    def callback_overran(self) -> str:
        return f"was killed after {self.callback:g} s, by [turnout] callback_timeout"

    @classmethod
    def from_settings(cls) -> Self:
        return cls(settings.number("core", "killed_task_cleanup_time"), settings.number("turnout", "callback_timeout"))


def log_cut_short(log: str, ending: str) -> None:
    """A callback changes no state, so only its log can tell that it did not finish."""
    with contextlib.suppress(OSError), open(log, "a") as file:
        file.write(f"The callback did not finish: its process {ending}.\n")


class OnResult(Protocol):
    def __call__(self, result: TaskResult, *, is_lost: bool) -> None:
        """`is_lost`: the process gave no result, so this one is ours, and the task's callback has not run."""


class Supervisor:
    """Enforces the timeout, stops the process when asked, and turns a death without a result into a failure.

    Call `start` or `adopt` once. Then `on_result` is called once, and `on_exit` once after it.
    """

    def __init__(
        self, loop: Loop, outbox: Outbox, limits: TimeLimits, on_result: OnResult, on_exit: Callable[[], object]
    ) -> None:
        self.has_exited = self.is_stopped = False
        self._loop, self._outbox, self._limits = loop, outbox, limits
        self._on_result, self._on_exit = on_result, on_exit
        self._process: Process | AdoptedProcess | None = None
        self._has_result = False
        self._callback_ends: float | None = None
        # Why we killed the process, if its exit status would not say.
        self._failure: reasons.Failure | None = None
        self._timers: list[Timer] = []

    @property
    def awaits_start(self) -> bool:
        return not (self._process or self.has_exited)

    def start(self, dag_process: DagProcess, work: RunTry, handle: Handle, timeout: float | None) -> None:
        def on_message(message: Upward) -> None:
            if isinstance(message, TaskResult):
                self._take_result(message)
                if work.listeners != () and not message.lingers:
                    self._kill_after(self._limits.callback)
            else:
                respond(process, handle, message, retries=True)

        def on_exit(status: int | None) -> None:
            if status and self._callback_ends is not None and not self.is_stopped:
                is_late = time.monotonic() >= self._callback_ends
                log_cut_short(work.log, self._limits.callback_overran if is_late else process_ending(status))
            self._exit(reasons.Died(status))

        process = dag_process.start(work, self._outbox, on_message, on_exit)
        self._process = process
        for_listeners = 0 if work.listeners == () else self._limits.callback
        self._limit_to(timeout, dag_process.start_up_seconds + for_listeners)

    def adopt(self, status_path: str, started_at: float, timeout: float | None) -> None:
        self._process = AdoptedProcess(self._loop, self._outbox, status_path, started_at, self._take_result, self._exit)
        self._limit_to(timeout, 0)

    def start_callback(self, state: TaskState) -> None:
        """For a process whose result `lingers`: it waits to hear which state its callback is for."""
        if isinstance(self._process, Process):
            self._process.send(ApiResponse(state))
            self._callback_ends = time.monotonic() + self._limits.callback
            self._kill_after(self._limits.callback)

    def stop(self) -> None:
        """SIGTERM goes to the process alone, so that `on_kill` runs before its children die. SIGKILL follows."""
        if self._process and not (self.is_stopped or self.has_exited):
            self.is_stopped = True
            self._process.terminate()
            self._kill_after(self._limits.cleanup)

    def kill(self, failure: reasons.Failure | None = None) -> None:
        """Kills the whole process group. A try that has not started fails at once."""
        self._failure = self._failure or failure
        if self.awaits_start:
            self._exit(reasons.Died(None))
        elif self._process and not self.has_exited:
            self._process.kill()

    def _limit_to(self, timeout: float | None, start_up: float) -> None:
        # The task's own alarm comes first. This is for code that ignores it.
        if timeout:
            self._kill_after(timeout + start_up + self._limits.cleanup, reasons.Overran(timeout))

    def _kill_after(self, seconds: float, failure: reasons.Failure | None = None) -> None:
        """Counted from the commit, since the process hears of nothing before that."""

        def set_timer() -> None:
            if not self.has_exited:
                self._timers.append(self._loop.call_later(seconds, partial(self.kill, failure)))

        self._outbox.after_commit(set_timer)

    def _take_result(self, result: TaskResult) -> None:
        self._has_result = True
        if not self.is_stopped:
            self._cancel_timers()
        self.is_stopped |= result.was_cut_short
        self._on_result(result, is_lost=False)

    def _exit(self, failure: reasons.Failure) -> None:
        self.has_exited = True
        self._cancel_timers()
        if self._process and (self.is_stopped or not self._has_result):
            # Its children must not work on beside the next try.
            self._process.kill()
        if not self._has_result:
            self._on_result(TaskResult(events.Failed(self._failure or failure)), is_lost=True)
        self._on_exit()
        # The callbacks lead back here, and such a cycle would stay in memory until a full garbage collection.
        del self._on_result, self._on_exit

    def _cancel_timers(self) -> None:
        for timer in self._timers:
            timer.cancel()

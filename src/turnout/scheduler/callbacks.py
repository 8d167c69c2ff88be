"""A callback in a process of its own: a run's, a deadline's, or that of a task whose process died before calling it."""

from collections.abc import Callable
from functools import partial

from turnout.core.errors import process_ending
from turnout.core.states import TaskKey
from turnout.core.task_requests import ApiRequest
from turnout.executors.base import CALLBACK_HEAD_START, Attempt, AttemptOwner
from turnout.processes.dag_process import DagProcess
from turnout.processes.loop import Timer
from turnout.processes.requests import Handle, respond
from turnout.processes.supervisor import log_cut_short
from turnout.runner.ipc.protocol import RunCallback, Upward
from turnout.scheduler.context import SchedulerContext


class CallbackProcess:
    """It begins after the next commit, and is killed if it overruns the limit for callbacks."""

    def __init__(
        self,
        context: SchedulerContext,
        dag_process: DagProcess,
        work: RunCallback,
        handle: Handle,
        on_end: Callable[[], object],
    ) -> None:
        self._context, self._log, self._handle, self._on_end = context, work.log, handle, on_end
        self._close_log = context.ship_log(work.run, *_try_of(work))
        self._process = dag_process.start(work, context.batch, self._on_message, self._on_exit)
        self._timers: list[Timer] = []
        self._ending: str | None = None
        self.unless_ended_after(context.local.limits.callback, self._time_out)

    def kill(self) -> None:
        self._process.kill()

    def terminate(self) -> None:
        self._process.terminate()

    def unless_ended_after(self, seconds: float, action: Callable[[], object]) -> None:
        def set_timer() -> None:
            if not self._process.has_ended:
                self._timers.append(self._context.loop.call_later(seconds, action))

        self._context.batch.after_commit(set_timer)

    def _time_out(self) -> None:
        self._ending = self._context.local.limits.callback_overran
        self.kill()

    def _on_message(self, message: Upward) -> None:
        respond(self._process, self._handle, message, retries=True)

    def _on_exit(self, status: int | None) -> None:
        for timer in self._timers:
            timer.cancel()
        if status:
            log_cut_short(self._log, self._ending or process_ending(status))
        self._close_log()
        self._on_end()


class CallbackAttempt(Attempt):
    """One that its run waits for. `release` lifts the barrier behind which the run's other tasks do so."""

    def __init__(
        self,
        context: SchedulerContext,
        owner: AttemptOwner,
        dag_process: DagProcess,
        work: RunCallback,
        release: Callable[[], None],
    ) -> None:
        key, try_number = _try_of(work)
        super().__init__(owner, key, 0, try_number)
        self._barriers.append(release)
        owner.begin_callback(self)
        self._process = CallbackProcess(context, dag_process, work, partial(self._handle, context), self._close)
        self._process.unless_ended_after(CALLBACK_HEAD_START, release)

    def kill(self) -> None:
        self._process.kill()

    def _terminate(self) -> None:
        self._process.terminate()

    def _handle(self, context: SchedulerContext, request: ApiRequest) -> object:
        return context.local.api_for(self._owner).handle(request)


def _try_of(work: RunCallback) -> tuple[TaskKey | None, int]:
    return (work.instance.key, work.instance.try_number) if work.instance else (None, 0)

"""A callback in a process of its own: a run's, or that of a task whose process died before it could call it."""

from collections.abc import Callable
from functools import partial

from turnout.core.errors import process_ending
from turnout.core.task_requests import ApiRequest
from turnout.executors.base import CALLBACK_HEAD_START, Attempt, AttemptOwner
from turnout.processes.dag_process import DagProcess
from turnout.processes.loop import Timer
from turnout.processes.requests import respond
from turnout.processes.supervisor import log_cut_short
from turnout.runner.ipc.protocol import RunCallback, Upward
from turnout.scheduler.context import SchedulerContext


class CallbackAttempt(Attempt):
    """`release` lifts the barrier behind which the run's other tasks wait for it."""

    def __init__(
        self,
        context: SchedulerContext,
        owner: AttemptOwner,
        dag_process: DagProcess,
        work: RunCallback,
        release: Callable[[], None],
    ) -> None:
        key, try_number = (work.instance.key, work.instance.try_number) if work.instance else (None, 0)
        super().__init__(owner, key, 0, try_number)
        self._context = context
        self._barriers.append(release)
        owner.begin_callback(self)
        self._close_log = context.ship_log(owner.record, key, try_number)
        self._process = dag_process.start(work, context.batch, self._on_message, self._on_exit)
        self._timers: list[Timer] = []
        self._ending: str | None = None
        context.batch.after_commit(partial(self._set_timers, release))

    def kill(self) -> None:
        self._process.kill()

    def _terminate(self) -> None:
        self._process.terminate()

    def _set_timers(self, release: Callable[[], None]) -> None:
        if not self._process.has_ended:
            loop, limit = self._context.loop, self._context.local.limits.callback
            self._timers = [loop.call_later(CALLBACK_HEAD_START, release), loop.call_later(limit, self._time_out)]

    def _time_out(self) -> None:
        self._ending = self._context.local.limits.callback_overran
        self.kill()

    def _on_message(self, message: Upward) -> None:
        respond(self._process, self._handle, message, retries=True)

    def _handle(self, request: ApiRequest) -> object:
        return self._context.local.api_for(self._owner).handle(request)

    def _on_exit(self, status: int | None) -> None:
        for timer in self._timers:
            timer.cancel()
        if status:
            log_cut_short(self.log, self._ending or process_ending(status))
        self._close_log()
        self._close()

"""The life of one process that works for a run: a try of a task, or a callback."""

import time
from abc import ABC, abstractmethod
from functools import partial
from typing import TYPE_CHECKING

from turnout.core import events, reasons, task_requests
from turnout.core.events import TaskInstanceRecord
from turnout.core.states import TaskState
from turnout.core.task_requests import ApiRequest
from turnout.processes.dag_processes import DagProcess, reply
from turnout.processes.loop import Timer
from turnout.runner.ipc import status_file
from turnout.runner.ipc.protocol import ApiResponse, RunCallback, RunTry, TaskResult, Upward
from turnout.scheduler.ready_queue import Barrier

if TYPE_CHECKING:
    from turnout.scheduler.run_driver import RunDriver

# In Airflow a task starts about a second after the one above it, and DAGs come to rely on that: the callback of that
# one has run, and the other indexes of it have pushed their values. This is how long we wait for each.
_CALLBACK_HEAD_START, SIBLING_HEAD_START = 5.0, 0.5
_SIBLING_POLL_SECONDS = 0.005
_RETRY_SECONDS = 1.0


class Attempt(ABC):
    """Something that the run must see to its end."""

    def __init__(self, run: "RunDriver", log: str, label: str) -> None:
        self._run = run
        self._services = run.services
        self._log = log
        self._timers: list[Timer] = []
        self._holds: list[Barrier] = []
        self._was_stopped = False
        run.jobs.add(self)
        self._services.batch.after_commit(partial(self._services.observer.log_opened, log, label))

    def stop(self) -> None:
        """A teardown, or the next try, must not begin while this one is still dying."""
        self._was_stopped = True
        self._holds.append(self._run.hold())
        self._terminate()
        self._timers.append(self._services.loop.call_later(self._services.cleanup_seconds, self.kill))

    @abstractmethod
    def kill(self) -> None:
        """The whole process group."""

    @abstractmethod
    def _terminate(self) -> None:
        """The process alone, so that its on_kill can run before its children die."""

    def _calling_back(self, hold: Barrier) -> None:
        self._holds.append(hold)
        self._timers.append(self._services.loop.call_later(_CALLBACK_HEAD_START, hold.release))
        self._timers.append(self._services.loop.call_later(self._services.callback_seconds, self.kill))

    def _close(self) -> None:
        for timer in self._timers:
            timer.cancel()
        for hold in self._holds:
            hold.release()
        if self._was_stopped:
            self.kill()
        self._run.jobs.remove(self)
        self._run.stir()
        self._services.batch.after_commit(partial(self._services.observer.log_closed, self._log))


class _Forked(Attempt):
    def __init__(self, run: "RunDriver", host: DagProcess, work: RunTry | RunCallback) -> None:
        super().__init__(run, work.log, str(work.instance.key) if work.instance else run.record.dag_id)
        self._process = host.start(work, self._services.batch, self._on_message, self._on_exit)

    def kill(self) -> None:
        self._process.kill()

    def _terminate(self) -> None:
        self._process.terminate()

    def _on_message(self, message: Upward) -> None:
        if self._process.is_connected:
            again = partial(self._services.loop.call_later, _RETRY_SECONDS, partial(self._on_message, message))
            reply(self._process, self._answer, message, again)

    def _answer(self, question: ApiRequest) -> object:
        if isinstance(question, task_requests.PushXCom):
            run = self._run.record.id
            self._services.batch.push_xcom(run, question.task, question.key, question.value, time.time())
            return None
        if isinstance(question, task_requests.PullItem | task_requests.CountItems):
            return self._run.outputs.answer(question)
        return self._services.answer(question)

    def _on_exit(self, status: int | None) -> None:
        self._close()


class Callback(_Forked):
    def __init__(self, run: "RunDriver", host: DagProcess, work: RunCallback, hold: Barrier) -> None:
        super().__init__(run, host, work)
        self._calling_back(hold)
        key, try_number = (work.instance.key, work.instance.try_number) if work.instance else (None, 0)
        self._close_log = run.services.sharing_log(run.record, key, try_number)

    def _on_exit(self, status: int | None) -> None:
        self._close_log()
        self._close()


class LocalAttempt(_Forked):
    def __init__(self, run: "RunDriver", host: DagProcess, instance: TaskInstanceRecord, receipt: str) -> None:
        work = RunTry(
            run=run.record,
            instance=instance,
            log=run.services.log_path(run.record, instance.key, instance.try_number),
            receipt=receipt,
            inputs=run.outputs.above(instance.task_id),
            item=run.outputs.item_of(instance.key),
        )
        super().__init__(run, host, work)
        self.began = time.monotonic()
        self._key, self._launch = instance.key, instance.launch
        self._receipt = receipt
        self._has_reported = False
        self._overran: reasons.Overran | None = None
        self._backstop: Timer | None = None
        if timeout := run.core.topology.tasks[instance.task_id].timeout:
            # The task's own alarm comes first. This is for code that ignores it.
            late = timeout + host.start_up_seconds + self._services.cleanup_seconds
            self._backstop = self._services.loop.call_later(late, partial(self._overrun, timeout))

    def _overrun(self, timeout: float) -> None:
        self._overran = reasons.Overran(timeout)
        self.kill()

    def _on_message(self, message: Upward) -> None:
        loop = self._services.loop
        if isinstance(message, TaskResult):
            self._on_report(message)
        elif isinstance(message, task_requests.PullXComs) and self._is_ahead_of(message):
            loop.call_later(
                _SIBLING_POLL_SECONDS, lambda: self._services.batch.after_commit(partial(self._on_message, message))
            )
        elif isinstance(message, task_requests.PullXComs) and self._services.batch.holds_xcoms:
            # What it asks for may have come in this very turn.
            self._services.batch.after_commit(partial(self._on_message, message))
        elif isinstance(message, task_requests.PushXCom) and self._was_cleared():
            self._process.send(ApiResponse())
        else:
            super()._on_message(message)

    def _is_ahead_of(self, pull: task_requests.PullXComs) -> bool:
        """Whether it asks for what an upstream task that has only just started is about to give."""
        young = time.monotonic() - SIBLING_HEAD_START
        return pull.run_id == self._run.record.run_id and any(
            isinstance(other, LocalAttempt)
            and other.began > young
            and key.task_id in (pull.task_ids or ())
            and key.task_id in self._run.core.topology.upstream[self._key.task_id]
            and (pull.map_indexes is None or key.map_index in pull.map_indexes)
            for key, other in self._run.tries.items()
        )

    def _was_cleared(self) -> bool:
        instance = self._run.core.table.get(self._key)
        return not instance or instance.started_at is None

    def _on_report(self, report: TaskResult) -> None:
        self._has_reported = True
        if report.lingers:
            self._was_stopped |= report.was_cut_short
            self._calling_back(self._run.hold())
        self._end(report)
        if report.lingers:
            instance = self._run.core.table.get(self._key)
            self._process.send(ApiResponse(instance.state if instance else TaskState.PENDING))

    def _on_exit(self, status: int | None) -> None:
        if not self._has_reported:
            # Its children must not work on beside the next try.
            self._was_stopped = True
            self._end(TaskResult(events.Failed(self._overran or reasons.Died(status))), unreported=True)
        self._close()

    def _end(self, report: TaskResult, *, unreported: bool = False) -> None:
        if self._backstop:
            self._backstop.cancel()
        self._run.end_try(self._key, self._launch, report, unreported=unreported)
        self._services.batch.after_commit(partial(status_file.remove, self._receipt))

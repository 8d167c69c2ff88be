"""One ticket on a worker, from its grant until the database knows that its process is gone."""

import os
import time
from functools import partial
from typing import TYPE_CHECKING

from turnout import settings
from turnout.core import events, reasons
from turnout.core.errors import UserError
from turnout.core.log_names import log_name
from turnout.core.states import TaskState
from turnout.core.task_requests import ApiRequest, SessionRequest
from turnout.executors.remote import assignment
from turnout.executors.remote.assignment import AssignmentPayload
from turnout.processes.dag_processes import DagProcess, reply
from turnout.processes.loop import Timer
from turnout.processes.process import NothingToCommit, Process
from turnout.runner.ipc import status_file
from turnout.runner.ipc.protocol import ApiResponse, RunTry, TaskResult, Upward
from turnout.store.cluster import assignments
from turnout.store.db.database import DatabaseUnavailable
from turnout.task_api.handlers import JobAnswers
from turnout.task_api.xcom_cache import XComCache

if TYPE_CHECKING:
    from turnout.worker.daemon import Worker

_RETRY_SECONDS = 1.0


class WorkerAttempt:
    def __init__(self, worker: "Worker", ticket_id: str, order: AssignmentPayload, outputs: XComCache) -> None:
        self.order = order
        self._worker, self._db, self._loop = worker, worker.db, worker.loop
        self._id = ticket_id
        run, instance = order.run, order.instance
        self._answers = JobAnswers(worker.db, run.id, instance, outputs)
        self._log = worker.shipper.follow(run.id, log_name(run.dag_id, run.run_id, instance.key, instance.try_number))
        self._receipt = os.path.join(worker.warden.folder, ticket_id)
        self._process: Process | None = None
        self._timers: list[Timer] = []
        self._report: TaskResult | None = None
        # Why it was killed, if the process's status would not say.
        self._failure: reasons.Failure | None = None
        self._is_lost = self._is_stopped = self._is_gone = self._is_settled = False

    @property
    def awaits_host(self) -> bool:
        return not (self._process or self._is_gone)

    def start(self, host: DagProcess, timeout: float | None) -> None:
        run, instance = self.order.run, self.order.instance
        instance.state = TaskState.RUNNING
        if not instance.resumes:
            instance.started_at = time.time()
        try:
            status_file.create(self._receipt)
        except OSError as error:
            return self.write_off(reasons.Raised(type(error).__name__, str(error)))
        work = RunTry(run=run, instance=instance, log=self._log.path, receipt=self._receipt, inputs=self.order.inputs)
        self._process = host.start(work, NothingToCommit(), self._on_message, self._on_exit)
        if timeout:
            # The task's own alarm comes first. This is for code that ignores it.
            late = timeout + host.start_up_seconds + settings.number("core", "killed_task_cleanup_time")
            self._timers.append(self._loop.call_later(late, partial(self.write_off, reasons.Overran(timeout))))
        return None

    def stop(self) -> None:
        if not self._process:
            self.write_off(reasons.Lost(self._worker.hostname))
        elif not self._is_stopped:
            self._is_stopped = True
            self._process.terminate()
            self._kill_after(settings.number("core", "killed_task_cleanup_time"))

    def write_off(self, failure: reasons.Failure) -> None:
        self._failure = self._failure or failure
        if self._process and not self._is_gone:
            self._process.kill()
        elif not self._is_gone:
            self._on_exit(None)

    def _kill_after(self, seconds: float) -> None:
        assert self._process is not None
        self._timers.append(self._loop.call_later(seconds, self._process.kill))

    def _on_message(self, message: Upward) -> None:
        if isinstance(message, TaskResult):
            self._report = message
            self._is_stopped |= message.was_cut_short
            if not self._is_stopped:
                self._cancel_timers()
            if message.lingers:
                self._kill_after(settings.number("turnout", "callback_timeout"))
        self._respond(message)

    def _respond(self, message: Upward) -> None:
        """While the database is away, the task waits for it."""
        assert self._process is not None
        try:
            if isinstance(message, TaskResult):
                self._deliver()
                if message.lingers:
                    self._process.send(ApiResponse(self._answers.state_after(message.outcome)))
            elif isinstance(message, SessionRequest):
                reply(
                    self._process,
                    self._worker.dag_processes.answer,
                    message,
                    partial(self._later, _RETRY_SECONDS, message),
                )
            elif self._answers.is_early(message):
                self._later(self._answers.EARLY_POLL_SECONDS, message)
            else:
                assert isinstance(message, ApiRequest)
                self._process.send(ApiResponse(self._answers.answer(message)))
        except UserError as refusal:
            if refusal.is_transient:
                self._worker.note(refusal)
                self._later(_RETRY_SECONDS, message)
            else:
                self._process.send(ApiResponse(error=str(refusal)))

    def _later(self, seconds: float, message: Upward) -> None:
        self._loop.call_later(seconds, lambda: None if self._is_gone else self._respond(message))

    def _on_exit(self, status: int | None) -> None:
        self._is_gone = True
        self._cancel_timers()
        if not self._report:
            self._worker.check_lease()
            self._report, self._is_lost = TaskResult(events.Failed(self._failure or reasons.Died(status))), True
        if self._process and (self._is_lost or self._is_stopped):
            # Its children must not work on beside the next try.
            self._process.kill()
        self._finish()

    def _finish(self) -> None:
        try:
            self._deliver()
        except DatabaseUnavailable as trouble:
            self._worker.note(trouble)
            self._loop.call_later(_RETRY_SECONDS, self._finish)
            return
        status_file.remove(self._receipt)
        self._worker.shipper.release(self._log)
        self._worker.forget(self._id)

    def _deliver(self) -> None:
        assert self._report is not None
        if self._is_settled:
            return
        is_over = self._is_gone or not (self._report.lingers or self._is_stopped)
        with self._db.transaction(exclusive=False):
            self._worker.shipper.ship_rest(self._log)
            report = assignment.encode(self._report)
            assignments.report(self._db, self._id, self._worker.id, report, is_lost=self._is_lost, is_over=is_over)
        self._is_settled = is_over

    def _cancel_timers(self) -> None:
        for timer in self._timers:
            timer.cancel()

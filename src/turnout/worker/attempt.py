"""One assignment on a worker, from its claim until the database knows that its process is gone."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

from turnout.core import events, reasons
from turnout.core.states import TaskState
from turnout.executors.logs.shipping import LogShipper
from turnout.executors.remote import payloads
from turnout.processes.dag_process import DagProcess
from turnout.processes.loop import Loop, Timer
from turnout.processes.process import NothingToCommit
from turnout.processes.requests import RETRY_SECONDS
from turnout.processes.supervisor import Supervisor, TimeLimits
from turnout.runner.ipc import status_file
from turnout.runner.ipc.protocol import RunTry, TaskResult
from turnout.store.cluster import assignments
from turnout.store.db.database import Database, DatabaseUnavailable, Rejected
from turnout.task_api.detached import DetachedTry


class WorkerContext(NamedTuple):
    """What all attempts of one worker share."""

    worker_id: str
    db: Database
    loop: Loop
    shipper: LogShipper
    limits: TimeLimits
    status_folder: str
    on_trouble: Callable[[DatabaseUnavailable], object]
    # These two are called with the assignment's id. A callback holds no slot.
    on_callback: Callable[[str], object]
    on_done: Callable[[str], object]
    # Returns the failure that every try has once the worker's lease has run out, and else None.
    check_lease: Callable[[], reasons.Failure | None]


class WorkerAttempt:
    def __init__(
        self, context: WorkerContext, assignment_id: str, payload: payloads.AssignmentPayload, api: DetachedTry
    ) -> None:
        self.payload, self._context, self._id, self._api = payload, context, assignment_id, api
        # The claim was committed before this was made, and a worker stores each change before it acts on it.
        self.supervisor = Supervisor(context.loop, NothingToCommit(), context.limits, self._on_result, self._deliver)
        self._log = context.shipper.follow(payload.run, payload.instance.key, payload.instance.try_number)
        self._status_path = os.path.join(context.status_folder, assignment_id)
        self._result: TaskResult | None = None
        self._retry: Timer | None = None
        self._is_lost = self._is_stored_as_over = False

    def start(self, dag_process: DagProcess, timeout: float | None) -> None:
        run, task, inputs = self.payload.run, self.payload.instance, self.payload.inputs
        task.state = TaskState.RUNNING
        if not task.resumes:
            task.started_at = time.time()
        try:
            status_file.create(self._status_path)
        except OSError as error:
            return self.supervisor.kill(reasons.Raised(type(error).__name__, str(error)))
        work = RunTry(
            run=run,
            instance=task,
            log=self._log.path,
            status_path=self._status_path,
            inputs=inputs,
            listeners=self.payload.listeners,
            link_plugins=self.payload.link_plugins,
        )
        return self.supervisor.start(dag_process, work, self._api.handle, timeout)

    def _on_result(self, result: TaskResult, *, is_lost: bool) -> None:
        failure = self._context.check_lease() if is_lost else None
        self._result, self._is_lost = TaskResult(events.Failed(failure)) if failure else result, is_lost
        if not is_lost:
            self._deliver()

    def _deliver(self) -> None:
        """Stores the result, and then starts the callback or, after the exit, cleans up. It waits for the database."""
        context, result, has_exited = self._context, self._result, self.supervisor.has_exited
        assert result is not None
        if self._retry:
            self._retry.cancel()
        try:
            # First, so that the run's owner cannot have moved the task on.
            state = self._api.prepare_callback(result) if result.lingers and not has_exited else None
            self._store(result, is_over=has_exited or not (result.lingers or self.supervisor.is_stopped))
            if state:
                self.supervisor.start_callback(state)
                context.on_callback(self._id)
        except DatabaseUnavailable as error:
            if isinstance(error, Rejected):
                self._result = TaskResult(error.outcome, lingers=result.lingers)
            context.on_trouble(error)
            self._retry = context.loop.call_later(RETRY_SECONDS, self._deliver)
            return
        if has_exited:
            status_file.remove(self._status_path)
            context.shipper.release(self._log)
            context.on_done(self._id)

    def _store(self, result: TaskResult, *, is_over: bool) -> None:
        if not self._is_stored_as_over:
            db, worker, encoded = self._context.db, self._context.worker_id, payloads.encode(result)
            with db.transaction(exclusive=False):
                self._context.shipper.ship_rest(self._log)
                assignments.store_result(db, self._id, worker, encoded, is_lost=self._is_lost, is_over=is_over)
            self._is_stored_as_over = is_over

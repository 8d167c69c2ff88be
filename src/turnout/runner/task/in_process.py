"""Runs one task in the calling process, with no scheduler, so that a debugger can use the terminal."""

import asyncio
import contextlib
import copy
import logging
import os
import pwd
import signal
import time
from collections.abc import Mapping

from msgspec.structs import replace

from turnout.core import reasons
from turnout.core.backports import Self
from turnout.core.errors import UserError
from turnout.core.events import Deferral, TaskInstanceRecord, TriggerResult
from turnout.core.reasons import Reason
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import TaskState
from turnout.core.topology import Topology
from turnout.runner import loader, logs, triggerer
from turnout.runner.task import callbacks, execution
from turnout.runner.task.own_process import CUT_SHORT, OwnProcess
from turnout.runner.task.rendered import Rendered
from turnout.runner.task.task_runner import NO_RETRY, raised
from turnout.sdk import exceptions
from turnout.sdk.definition import scope
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.runtime import answers, context, tracebacks
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.runtime.serialization import encode
from turnout.sdk.task_instance import TaskInstance

log = logging.getLogger("airflow.task")


class InProcessTaskRunner:
    """The caller must first connect `client` to a handler for the task's requests."""

    def __init__(
        self, task: BaseOperator, topology: Topology, run: RunRecord, instance: TaskInstanceRecord, *, test_mode: bool
    ) -> None:
        self._task, self._topology, self._run = task, topology, run
        self._process = OwnProcess()
        self._record = replace(instance, state=TaskState.RUNNING, started_at=time.time())
        self._test_mode, self._is_command = test_mode, False
        self.ti = self._set_up()
        # run() sets these to say how the try ended.
        self.error: BaseException | None = None
        self.reason: Reason = reasons.Completed()
        self.xcoms: dict[str, str] = {}

    @classmethod
    def of_file(cls, file: DagFile, run: RunRecord, instance: TaskInstanceRecord, params: Mapping[str, object]) -> Self:
        dags, loaded = loader.load(file, None)
        if loaded.error:
            raise UserError(loaded.error)
        if run.dag_id not in dags or not dags[run.dag_id].dag.has_task(instance.task_id):
            raise UserError(f"Imported again, {file.path} no longer defines {instance.task_id} in {run.dag_id}.")
        dag, topology = dags[run.dag_id]
        dag.get_task(instance.task_id).params.update(params)
        runner = cls(dag.get_task(instance.task_id), topology, run, instance, test_mode=True)
        runner._is_command = True
        return runner

    def render(self) -> dict[str, object]:
        try:
            self.ti.task.render_template_fields(self.ti.context)
        except Exception as error:
            raise UserError(f"{self._record.key} cannot be rendered:\n{tracebacks.formatted(error)}") from None
        return {field: getattr(self.ti.task, field) for field in self.ti.task.template_fields}

    def run(self) -> TaskState:
        """Runs one try and its callbacks. In `test_mode` a failure is final, whatever retries are left."""
        logs.note(f"Trying out {self._record.key} for {self._run.run_id}")
        state = self._outcome()
        if state is TaskState.FAILED and not self._test_mode and not isinstance(self.error, NO_RETRY):
            state = TaskState.UP_FOR_RETRY if self.ti.is_eligible_to_retry() else state
        self.ti._end(state, time.time())
        callbacks.call_in_process(self.ti, state, self.reason)
        return state

    def _set_up(self) -> TaskInstance:
        """Copies the task, so that each launch renders it afresh, as it would in a process of its own."""
        ti = TaskInstance.of(self._record, DagRun.of(self._run, self._task.dag))
        ti.task, ti.topology, ti.log_filepath = copy.copy(self._task), self._topology, "/dev/stdout"
        ti.context = scope.task_context = context.Context.of(ti)
        ti.context["test_mode"] = ti.test_mode = self._test_mode
        return ti

    def _run_as(self, user: str) -> None:
        """The caller's process goes on afterwards, so it cannot become another user."""
        with contextlib.suppress(KeyError, ValueError):
            if pwd.getpwnam(user).pw_uid == os.geteuid():
                return
        if self._is_command:
            raise exceptions.AirflowException(f"The task is to run as {user}. Run this command as {user}.")
        log.warning("The task is to run as %s, but ti.run() calls it in the caller's process, as in Airflow.", user)

    def _outcome(self) -> TaskState:
        handler = signal.signal(signal.SIGTERM, self._process.terminate)
        try:
            while not self._launch():
                self.ti = self._set_up()
        except exceptions.AirflowSkipException as skip:
            log.info("Marking task %s as SKIPPED: %s", self._record.key, skip)
            self.reason = reasons.SkippedItself(tracebacks.message(skip), tracebacks.origin(skip))
            return TaskState.SKIPPED
        except BaseException as error:
            log.error("Task failed with exception", exc_info=error)
            self.error = self.ti.context["exception"] = error
            self.reason = raised(error)
            if isinstance(error, (*CUT_SHORT, KeyboardInterrupt)):
                callbacks.call(lambda _: self.ti.task.on_kill(), self.ti.context)
            return TaskState.FAILED
        finally:
            signal.signal(signal.SIGTERM, handler)
        return TaskState.SUCCESS

    def _launch(self) -> bool:
        """Returns False if the task was rescheduled or deferred, has waited, and must now be launched again."""
        began = time.time()
        try:
            succeeded, self.xcoms = execution.execute(self.ti, began, Rendered(), self._run_as)
            self.reason = succeeded.reason
        except exceptions.AirflowRescheduleException as later:
            log.info("Not yet. The next poke is at %s.", later.reschedule_date)
            time.sleep(max(0.0, later.reschedule_date.timestamp() - time.time()))
            self._record.pokes, self._record.deferral = self._record.pokes + 1, None
            return False
        except exceptions.TaskDeferred as deferred:
            self._record.deferral = self._wait_for(deferred, execution.deadline(self.ti, began))
            return False
        except SystemExit as system_exit:
            if system_exit.code:
                raise
        finally:
            self._process.leave_if_forked()
        return True

    def _wait_for(self, deferred: exceptions.TaskDeferred, deadline: float | None) -> Deferral:
        # The trigger is rebuilt from its stored form, as in a real run, so that a faulty serialize() fails here too.
        deferral = execution.stored_deferral(deferred)
        if deferral.question:
            advice = "Run its DAG with `turnout run` or dag.test(), which say how to answer."
            answer = answers.without_a_person(deferral.question, times_out=bool(deferred.timeout), advice=advice)
            log.info("Nobody can answer here, so the response_timeout passes at once.")
            return replace(deferral, result=TriggerResult(answer=answer))
        trigger = triggerer.rebuilt(deferral)
        trigger.task_instance = self.ti
        limits = [deadline - time.time()] if deadline else []
        limits += [deferred.timeout.total_seconds()] if deferred.timeout else []
        log.info("Deferred until %s fires.", type(deferred.trigger).__name__)

        async def result() -> TriggerResult:
            waiting = asyncio.create_task(triggerer.first_event(trigger))
            await asyncio.wait([waiting], timeout=min(limits, default=None))
            if not waiting.done():
                # asyncio.run() cancels it, and waits for its cleanup.
                return TriggerResult(timed_out=True)
            try:
                event = waiting.result()
            except Exception as error:
                log.exception("The trigger failed.")
                return TriggerResult(error=f"The trigger failed with {error!r}")
            return TriggerResult(encode(event.payload), event.ends_as)

        return replace(deferral, result=asyncio.run(result()))

"""One task, tried out in this very process, where a debugger has the terminal. No scheduler is above it."""

import asyncio
import copy
import logging
import signal
import time
from collections.abc import Mapping

from msgspec.structs import replace

from turnout.core.errors import Refusal
from turnout.core.events import Deferral, Instance, TriggerResult
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import TaskState
from turnout.runner import callbacks, execution, loading, logs, triggerer
from turnout.runner.own_process import CUT_SHORT, OwnProcess
from turnout.sdk import context, exceptions, task_callbacks, tracebacks
from turnout.sdk.dag_run import DagRun
from turnout.sdk.serialization import encode
from turnout.sdk.task_instance import TaskInstance

log = logging.getLogger("airflow.task")


class Tryout:
    """Imports the file. The caller has connected `link` to whatever is to answer the task's questions."""

    def __init__(self, file: DagFile, run: RunRecord, instance: Instance, params: Mapping[str, object]) -> None:
        dags, loaded = loading.load(file, None)
        if loaded.error:
            raise Refusal(loaded.error)
        if run.dag_id not in dags or not dags[run.dag_id].dag.has_task(instance.task_id):
            raise Refusal(f"Imported again, {file.path} no longer defines {instance.task_id} in {run.dag_id}.")
        self._dag, self._topology = dags[run.dag_id]
        self._dag.get_task(instance.task_id).params.update(params)
        self._run = run
        self._process = OwnProcess()
        self._record = replace(instance, state=TaskState.RUNNING, started_at=time.time())
        self._ti = self._enter()
        self.error: BaseException | None = None

    def render(self) -> dict[str, object]:
        try:
            execution.prepare(self._ti)
        except Exception as error:
            raise Refusal(f"{self._record.key} cannot be rendered:\n{tracebacks.formatted(error)}") from None
        return {field: getattr(self._ti.task, field) for field in self._ti.task.template_fields}

    def run(self) -> TaskState:
        """One try, with its callbacks and no retry."""
        logs.note(f"Trying out {self._record.key} for {self._run.run_id}")
        self._record.state, self._record.ended_at = self._outcome(), time.time()
        callbacks.call(task_callbacks.by_state(self._ti.task).get(self._record.state), self._ti.context)
        return self._record.state

    def _enter(self) -> TaskInstance:
        """Each launch gets a task that is yet to be rendered, as it would in a process of its own."""
        ti = TaskInstance(self._record, DagRun(self._run, self._dag))
        ti.task, ti.topology, ti.log_filepath = copy.copy(ti.task), self._topology, "/dev/stdout"
        ti.context = context.current = context.Context.of(ti)
        ti.context["test_mode"] = True
        return ti

    def _outcome(self) -> TaskState:
        signal.signal(signal.SIGTERM, self._process.terminate)
        try:
            while not self._launch():
                self._ti = self._enter()
        except exceptions.AirflowSkipException as skip:
            log.info("Marking task %s as SKIPPED: %s", self._record.key, skip)
            return TaskState.SKIPPED
        except BaseException as error:
            log.error("Task failed with exception", exc_info=error)
            self.error = self._ti.context["exception"] = error
            if isinstance(error, (*CUT_SHORT, KeyboardInterrupt)):
                callbacks.call(lambda _: self._ti.task.on_kill(), self._ti.context)
            return TaskState.FAILED
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        return TaskState.SUCCESS

    def _launch(self) -> bool:
        """False if the task has waited for something, and is to be launched again."""
        began = time.time()
        try:
            execution.execute(self._ti, began)
        except exceptions.AirflowRescheduleException as later:
            log.info("Not yet. The next poke is at %s.", later.reschedule_date)
            time.sleep(max(0.0, later.reschedule_date.timestamp() - time.time()))
            self._record.pokes, self._record.deferral = self._record.pokes + 1, None
            return False
        except exceptions.TaskDeferred as deferred:
            self._record.deferral = self._wait_for(deferred, execution.deadline(self._ti, began))
            return False
        except SystemExit as leaving:
            if leaving.code:
                raise
        finally:
            self._process.leave_if_forked()
        return True

    def _wait_for(self, deferred: exceptions.TaskDeferred, deadline: float | None) -> Deferral:
        # Built again from its stored form, as in a run, so that a faulty serialize() shows here too.
        deferral = execution.stored_deferral(deferred)
        trigger = triggerer.rebuilt(deferral)
        trigger.task_instance = self._ti
        limits = [deadline - time.time()] if deadline else []
        limits += [deferred.timeout.total_seconds()] if deferred.timeout else []
        log.info("Deferred until %s fires.", type(deferred.trigger).__name__)

        async def result() -> TriggerResult:
            limit = asyncio.timeout(min(limits, default=None))
            try:
                async with limit:
                    event = await triggerer.first_event(trigger)
            except Exception as error:
                if limit.expired():
                    return TriggerResult(timed_out=True)
                log.exception("The trigger failed.")
                return TriggerResult(error=f"The trigger failed with {error!r}")
            return TriggerResult(encode(event.payload), event.ends_as)

        return replace(deferral, result=asyncio.run(result()))

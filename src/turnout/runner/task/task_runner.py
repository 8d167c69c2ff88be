"""One try of one task, in a process of its own."""

import contextlib
import logging
import os
import signal
import time
from typing import TYPE_CHECKING

from turnout import settings
from turnout.core import events, reasons
from turnout.core.assets import AssetEvent
from turnout.core.errors import UserError, listing
from turnout.core.events import Outcome
from turnout.core.states import TaskState
from turnout.core.task_links import EVERY_OPERATOR, LinkPlugins
from turnout.core.task_requests import MOST_THROUGH_SUPERVISOR, PushXCom
from turnout.runner import alarm, logs, raw_output, signals
from turnout.runner.forking import exit_hooks
from turnout.runner.forking.children import flush_streams
from turnout.runner.ipc.connection import SupervisorConnection
from turnout.runner.ipc.protocol import RunTry, TaskResult
from turnout.runner.libraries import usage
from turnout.runner.task import callbacks, execution
from turnout.runner.task.listeners import TaskListeners
from turnout.runner.task.own_process import CUT_SHORT, OwnProcess
from turnout.runner.task.rendered import Rendered
from turnout.sdk import exceptions
from turnout.sdk.assets import outlets
from turnout.sdk.definition import pinned_code
from turnout.sdk.notify import task_callbacks
from turnout.sdk.runtime import tracebacks, xcom_backend
from turnout.sdk.task_instance import TaskInstance

if TYPE_CHECKING:
    from turnout.runner.task.write_back import WriteBack
    from turnout.sdk.retry_policies import RetryPolicy

log = logging.getLogger("airflow.task")

NO_RETRY = (exceptions.AirflowFailException, exceptions.AirflowSensorTimeout)


class TaskRunner:
    def __init__(self, ti: TaskInstance, connection: SupervisorConnection, work: RunTry) -> None:
        self._ti = ti
        self._listeners = None if work.listeners == () else TaskListeners(ti, work.listeners)
        self._link_plugins = work.link_plugins
        self._error: BaseException | None = None
        self._connection = connection
        self._process = OwnProcess()
        self._began = time.time()
        self._was_cut_short = False
        self._asset_events: tuple[AssetEvent, ...] = ()
        self._rendered = Rendered()

    def run(self) -> None:
        ti = self._ti
        verb = "Resuming" if ti.record.resumes else "Starting"
        logs.note(f"{verb} {ti.record.key}, try {ti.try_number} of {ti.max_tries + 1}")
        write_back = _write_back(ti)
        outcome, xcoms = self._outcome()
        if self._was_cut_short:
            self._end_children()
        if not isinstance(outcome, events.Succeeded):
            # The template may need a value that the task did not get as far as setting.
            with contextlib.suppress(Exception):
                self._rendered.render_name(ti)
        if _may_have_links(ti, self._link_plugins):
            self._store_links(xcoms)
        lingers = bool(task_callbacks.by_state(ti.task)) or self._was_cut_short
        # Past a limit, a try holds its slot while its listeners work, or a slow one could fill the machine.
        if (listeners := self._listeners) and not lingers and not listeners.may_outlast_try():
            listeners.ended(outcome, self._error, time.time())
            listeners = None
        if not lingers:
            # The next task must find the files that they write. It waits for a process that lingers.
            exit_hooks.run()
        if write_back:
            write_back.finish()
        flush_streams()
        raw_output.settle()
        fields, name = self._rendered.fields, self._rendered.name
        result = TaskResult(outcome, xcoms, lingers, self._was_cut_short, self._asset_events, fields, name)
        # Before the result, so that the next task need not import the same.
        usage.report_if_slow(self._connection.send)
        state = self._connection.send_result(result)
        if lingers:
            self._run_callbacks(TaskState(str(state)), outcome)
        if listeners:
            listeners.ended(outcome, self._error, time.time())

    def _outcome(self) -> tuple[Outcome, dict[str, str]]:
        try:
            signals.handle(signal.SIGTERM, self._process.terminate)
            try:
                ended = self._execute()
                if self._ti.task.outlets and isinstance(ended[0], events.Succeeded):
                    self._asset_events = tuple(outlets.emitted(self._ti.context))
            finally:
                self._process.leave_if_forked()
                signals.handle(signal.SIGTERM, lambda *_: None)
                flush_streams()
                logs.reopen()
        except exceptions.AirflowSkipException as skip:
            log.info("Marking task %s as SKIPPED: %s", self._ti.record.key, skip)
            return events.Skipped(reasons.SkippedItself(tracebacks.message(skip), tracebacks.origin(skip))), {}
        except BaseException as error:
            return self._failure(error), {}
        return ended

    def _execute(self) -> tuple[Outcome, dict[str, str]]:
        try:
            _skip_outside_own_dates(self._ti)
            xcom_backend.begin_try(self._ti.dag_id, self._ti.run_id, self._ti.record.key)
            on_start = self._listeners.running if self._listeners else None
            succeeded, xcoms = execution.execute(self._ti, self._began, self._rendered, self._run_as, on_start)
            for key in [key for key, value in xcoms.items() if len(value) > MOST_THROUGH_SUPERVISOR]:
                self._connection.request(PushXCom(self._ti.record.key, key, xcoms.pop(key)))
            return succeeded, xcoms
        except exceptions.TaskDeferred as deferred:
            return self._deferral(deferred), {}
        except exceptions.AirflowRescheduleException as later:
            log.info("Not yet. The next poke is at %s.", later.reschedule_date)
            return events.PokeLater(later.reschedule_date.timestamp(), self._ti.other_runs), {}
        except SystemExit as system_exit:
            if system_exit.code:
                raise
            return events.Succeeded(self._ti.decision or reasons.Completed()), {}

    def _run_as(self, user: str) -> None:
        from turnout.runner import impersonation

        try:
            account = impersonation.account_of(user)
        except UserError as error:
            raise exceptions.AirflowException(str(error)) from None
        if account:
            folders = impersonation.folders_of_code()
            self._connection.keep_standby()
            impersonation.become(account)
            logs.note(f"Running as {user}")
            if hidden := [each for each in folders if not os.access(each, os.R_OK | os.X_OK)]:
                log.warning("%s cannot read %s, so an import from there will fail.", user, listing(hidden))

    def _deferral(self, deferred: exceptions.TaskDeferred) -> events.Deferred:
        deferral = execution.stored_deferral(deferred)
        timeout_at = time.time() + deferred.timeout.total_seconds() if deferred.timeout else None
        if deferral.question:
            log.info("Waiting for an answer to: %s", deferral.question.subject)
            return events.Deferred(deferral, timeout_at)
        limits = [execution.deadline(self._ti, self._began), timeout_at]
        log.info("Deferred until %s fires.", type(deferred.trigger).__name__)
        timeout_at = min((limit for limit in limits if isinstance(limit, float)), default=None)
        return events.Deferred(deferral, timeout_at, self._ti.other_runs)

    def _store_links(self, xcoms: dict[str, str]) -> None:
        from turnout.runner.task import extra_links

        if links := extra_links.of_task(self._ti, self._link_plugins):
            extra_links.store(self._ti, links, xcoms)

    def _failure(self, error: BaseException) -> events.Failed:
        log.error("Task failed with exception", exc_info=error)
        self._ti.context["exception"] = self._error = error
        if isinstance(error, CUT_SHORT):
            self._was_cut_short = True
            callbacks.call(lambda _: self._ti.task.on_kill(), self._ti.context)
        may_retry = not isinstance(error, NO_RETRY)
        if may_retry and (policy := vars(self._ti.task).get("retry_policy")):
            try:
                return self._by_policy(policy, error)
            except Exception:
                log.exception("The retry_policy failed, so the task's own settings decide.")
        return events.Failed(raised(error), may_retry)

    def _by_policy(self, policy: "RetryPolicy", error: BaseException) -> events.Failed:
        ti = self._ti
        decision = policy.evaluate(
            exception=error, try_number=ti.try_number, max_tries=ti.max_tries, context=ti.context
        )
        action = decision.action.value
        log.info("The retry_policy decided: %s. %s", action, decision.reason or "")
        delay = decision.retry_delay if action == "retry" else None
        return events.Failed(raised(error), action != "fail", None if delay is None else delay.total_seconds())

    def _end_children(self) -> None:
        """Sends SIGTERM to the group, and waits a while. The supervisor kills the rest when this process exits."""
        os.killpg(0, signal.SIGTERM)
        grace_seconds = settings.number("core", "killed_task_cleanup_time") / 2
        with contextlib.suppress(ChildProcessError, TimeoutError), alarm.raising_after(grace_seconds, TimeoutError()):
            while True:
                os.wait()

    def _run_callbacks(self, state: TaskState, outcome: Outcome) -> None:
        ti = self._ti
        ti._end(state, time.time())
        # on_skipped_callback is only for a task that skipped itself, not for one that the run's timeout skipped.
        if state is not TaskState.SKIPPED or isinstance(outcome, events.Skipped):
            callbacks.call_for_state(ti, state, getattr(outcome, "reason", None))


def _may_have_links(ti: TaskInstance, plugins: LinkPlugins | None) -> bool:
    """It runs no user code, though `operator_extra_links` may be a property."""
    kind = type(ti.task)
    own = vars(ti.task).get("operator_extra_links", kind.operator_extra_links)
    return own != () or plugins is None or EVERY_OPERATOR in plugins or kind.__name__ in plugins


def _write_back(ti: TaskInstance) -> "WriteBack | None":
    """Only for a try that runs in a copy, on a machine that has the source's folder."""
    if not ((placement := pinned_code.placement) and placement.data and os.path.isdir(placement.data)):
        return None
    from turnout.runner.task.write_back import WriteBack

    return WriteBack(placement, placement.data, ti.bundle_instance.name)


def _skip_outside_own_dates(ti: TaskInstance) -> None:
    """A task's start_date applies only to scheduled runs, since many files pass now(). Backfills ignore both dates."""
    task, run = ti.task, ti.dag_run.record
    if run.run_type == "scheduled" and task._start_date and run.logical_date < task._start_date.timestamp():
        raise exceptions.AirflowSkipException("The run's date is before the task's start_date.")
    end = task._end_date
    if end and end != task.dag._end_date and run.run_type != "backfill" and run.logical_date > end.timestamp():
        raise exceptions.AirflowSkipException("The run's date is after the task's end_date.")


def raised(error: BaseException) -> reasons.Raised:
    return reasons.Raised(type(error).__name__, tracebacks.message(error), tracebacks.origin(error))

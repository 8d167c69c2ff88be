"""A sensor that waits for another DAG's run, or for tasks in it."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any

from turnout import settings
from turnout.core.errors import did_you_mean
from turnout.core.graph import Awaited
from turnout.core.states import FINISHED, RunState
from turnout.core.task_links import OtherRuns
from turnout.sdk import dates
from turnout.sdk.exceptions import AirflowSkipException
from turnout.sdk.runtime import callables, other_dags
from turnout.sdk.runtime.context import Context
from turnout.sdk.sensors.base import BaseSensorOperator
from turnout.sdk.states import TaskInstanceState
from turnout.sdk.triggers.external_task import WorkflowTrigger


class ExternalTaskSensor(BaseSensorOperator):
    """Looks at the run with this run's logical date, unless execution_delta or execution_date_fn names others."""

    template_fields = ("external_dag_id", "external_task_id", "external_task_ids", "external_task_group_id")
    ui_color = "#4db7db"

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Collection[str | None] | None = None,
        skipped_states: Collection[str | None] | None = None,
        failed_states: Collection[str | None] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        check_existence: bool = False,
        poll_interval: float | None = None,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs if poll_interval is None else {"poke_interval": poll_interval} | kwargs)
        awaited = [each for each in (external_task_id, external_task_ids, external_task_group_id) if each]
        if len(awaited) > 1:
            raise ValueError("Give only one of external_task_id, external_task_ids and external_task_group_id.")
        if execution_delta is not None and execution_date_fn is not None:
            raise ValueError("Give only one of execution_delta and execution_date_fn.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.external_task_ids = [external_task_id] if external_task_id else external_task_ids or None
        self.external_task_group_id = external_task_group_id

        known = TaskInstanceState if awaited else RunState
        self.allowed_states = other_dags.checked_states(allowed_states or ["success"], known, "allowed_states")
        self.skipped_states = other_dags.checked_states(skipped_states, known, "skipped_states")
        self.failed_states = other_dags.checked_states(failed_states, known, "failed_states")
        states = [*{*self.allowed_states}, *{*self.skipped_states}, *{*self.failed_states}]
        if twice := [state for state in states if states.count(state) > 1]:
            raise other_dags.DuplicateStateError(
                f"{twice[0]!r} is in more than one of allowed_states, skipped_states and failed_states. Keep it in one."
            )

        self.execution_delta = execution_delta
        self.execution_date_fn = execution_date_fn
        self.check_existence = check_existence
        self.deferrable = settings.flag("operators", "default_deferrable") if deferrable is None else deferrable
        # The default poke_interval is meant for a task's process. With it, a trigger would notice a minute late.
        self.poll_interval = self.poke_interval if "poke_interval" in kwargs else poll_interval or 2.0
        self._has_checked_existence = False
        self.external_dates_filter: str | None = None

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        if not self._poke_guarded(context):
            self.defer(trigger=self._trigger(context), method_name="execute_complete", timeout=self.timeout or None)
        return None

    def poke(self, context: Context) -> bool:
        if self.check_existence and not self._has_checked_existence:
            self._check_for_existence()
            self._has_checked_existence = True
        trigger = self._trigger(context)
        self.external_dates_filter = ",".join(date.isoformat() for date in trigger.logical_dates)
        self.log.info("Poking for %s on %s ...", self._awaited, self.external_dates_filter.replace(",", ", "))
        other_dags.note_runs(self._other_runs(trigger))
        return self._is_over(trigger.status())

    def execute_complete(self, context: Context, event: dict[str, Any] | None = None) -> None:
        status = event["status"] if event else None
        if status not in ("success", "skipped", "failed"):
            error = AirflowSkipException if self.soft_fail else other_dags.ExternalTaskNotFoundError
            raise error(f"The wait for {self._awaited} ended with the status {status!r}.")
        self._is_over(status)

    def _awaits(self) -> Awaited | None:
        if type(self).poke is not ExternalTaskSensor.poke or type(self).execute is not ExternalTaskSensor.execute:
            return None
        given, group, delta = self.external_task_ids, self.external_task_group_id, self.execution_delta or timedelta()
        # The names may be the output of a task.
        task_ids = self._task_ids if isinstance(given, str | Collection | None) else [given]
        if not all(isinstance(each, str) for each in [*task_ids, group or ""]):
            return None
        may_change_itself = self._pre_execute_hook or self._overrides("pre_execute")
        has_own_dates = self.execution_date_fn or type(self)._get_dttm_filter is not ExternalTaskSensor._get_dttm_filter
        is_known = isinstance(delta, timedelta) and not (has_own_dates or may_change_itself)
        return Awaited(
            tuple(sorted(map(str, task_ids))),
            str(group) if group else None,
            delta.total_seconds() if is_known else None,
            until_end=FINISHED.issuperset(self.allowed_states),
        )

    def _get_dttm_filter(self, context: Context) -> list[datetime]:
        date = context["logical_date"]
        if not self.execution_date_fn:
            return [date - self.execution_delta if self.execution_delta else date]
        offered = context.copy()
        offered["context"] = context
        # The function's first parameter gets the date, whatever its name.
        for name in list(callables.signature(self.execution_date_fn).parameters)[:1]:
            offered.pop(name, None)
        result = self.execution_date_fn(date, **callables.determine_kwargs(self.execution_date_fn, [date], offered))
        found = list(result) if isinstance(result, list | tuple | set) else [result]
        if not all(isinstance(each, datetime) for each in found):
            raise TypeError(f"execution_date_fn must return a datetime or a list of them, but gave {result!r:.200}.")
        return found

    @property
    def _task_ids(self) -> list[str]:
        given = self.external_task_ids
        return [given] if isinstance(given, str) else list(given or ())

    @property
    def _awaited(self) -> str:
        if self.external_task_group_id:
            return f"the task group {self.external_task_group_id} of {self.external_dag_id}"
        if self._task_ids:
            return f"{', '.join(self._task_ids)} of {self.external_dag_id}"
        return f"the DAG {self.external_dag_id}"

    def _trigger(self, context: Context) -> WorkflowTrigger:
        return WorkflowTrigger(
            self.external_dag_id,
            logical_dates=self._get_dttm_filter(context),
            external_task_ids=self._task_ids,
            external_task_group_id=self.external_task_group_id,
            allowed_states=self.allowed_states,
            skipped_states=self.skipped_states,
            failed_states=self.failed_states,
            poke_interval=self.poll_interval,
        )

    def _other_runs(self, trigger: WorkflowTrigger) -> OtherRuns:
        return OtherRuns(
            "awaits",
            str(self.external_dag_id),
            dates=tuple(dates.make_aware(date).timestamp() for date in trigger.logical_dates),
            task_ids=tuple(map(str, self._task_ids)),
            group=str(self.external_task_group_id) if self.external_task_group_id else None,
            states=tuple(self.allowed_states),
        )

    def _is_over(self, status: str | None) -> bool:
        if status == "skipped":
            raise AirflowSkipException(f"A state in skipped_states was reached by {self._awaited}.")
        if status == "failed":
            message = f"A state in failed_states was reached by {self._awaited}."
            if self.soft_fail:
                raise AirflowSkipException(f"{message} soft_fail is set.")
            if self.external_task_group_id:
                raise other_dags.ExternalTaskGroupFailedError(message)
            raise (other_dags.ExternalTaskFailedError if self._task_ids else other_dags.ExternalDagFailedError)(message)
        return status is not None

    def _check_for_existence(self) -> None:
        known = other_dags.find_dag(self.external_dag_id)
        if known is None:
            raise other_dags.ExternalDagNotFoundError(other_dags.no_such_dag(self.external_dag_id))
        tasks = {task.task_id for task in known.graph.tasks}
        for task_id in self._task_ids:
            if task_id not in tasks:
                raise other_dags.ExternalTaskNotFoundError(
                    f"The DAG {self.external_dag_id} has no task {task_id!r}.{did_you_mean(task_id, tasks)}"
                )
        groups = {group.group_id for group in known.graph.groups}
        if (group_id := self.external_task_group_id) and group_id not in groups:
            raise other_dags.ExternalTaskGroupNotFoundError(
                f"The DAG {self.external_dag_id} has no task group {group_id!r}.{did_you_mean(group_id, groups)}"
            )

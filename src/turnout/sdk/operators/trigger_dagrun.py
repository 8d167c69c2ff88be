"""A task that starts a run of another DAG."""

import re
import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from turnout import settings
from turnout.core.graph import Awaited
from turnout.core.records import iso
from turnout.core.states import FINISHED, RunState
from turnout.core.task_links import OtherRuns, Relation
from turnout.core.task_requests import TriggerRun
from turnout.sdk import dates
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.exceptions import AirflowException, AirflowSkipException, DagNotFound, DagRunAlreadyExists
from turnout.sdk.runtime import other_dags
from turnout.sdk.runtime.context import Context
from turnout.sdk.triggers.external_task import DagStateTrigger

XCOM_RUN_ID = "trigger_run_id"
XCOM_LOGICAL_DATE_ISO = "trigger_logical_date_iso"

# The pause between checks starts at this and doubles up to poke_interval, so a short run's end is seen soon.
_FIRST_PAUSE = 0.05
_OWN_DATE = re.compile(r"\{\{\s*(logical_date|execution_date|ts)\s*\}\}")


class TriggerDagRunOperator(BaseOperator):
    template_fields: Sequence[str] = (
        "trigger_dag_id",
        "trigger_run_id",
        "logical_date",
        "run_after",
        "conf",
        "wait_for_completion",
        "skip_when_already_exists",
    )
    ui_color = "#ffefeb"

    def __init__(
        self,
        *,
        trigger_dag_id: str,
        trigger_run_id: str | None = None,
        conf: Mapping[str, Any] | str | None = None,
        logical_date: datetime | str | None = None,
        execution_date: datetime | str | None = None,
        run_after: datetime | str | None = None,
        reset_dag_run: bool = False,
        skip_when_already_exists: bool | str = False,
        fail_when_dag_is_paused: bool = False,
        wait_for_completion: bool | str = False,
        poke_interval: timedelta | float = 60,
        allowed_states: Collection[str] | None = None,
        failed_states: Collection[str] | None = None,
        deferrable: bool | None = None,
        note: str | None = None,
        openlineage_inject_parent_info: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.trigger_dag_id = trigger_dag_id
        self.trigger_run_id = trigger_run_id
        self.conf = conf
        self.logical_date = logical_date or execution_date
        self.run_after = run_after
        self.reset_dag_run = reset_dag_run
        self.skip_when_already_exists = skip_when_already_exists
        self.fail_when_dag_is_paused = fail_when_dag_is_paused
        self.wait_for_completion = wait_for_completion
        self.poke_interval = dates.as_timedelta(poke_interval, "poke_interval").total_seconds()
        self.allowed_states = other_dags.checked_states(allowed_states or ["success"], RunState, "allowed_states")
        if failed_states is None:
            failed_states = [] if "failed" in self.allowed_states else ["failed"]
        self.failed_states = other_dags.checked_states(failed_states, RunState, "failed_states")
        self.deferrable = settings.flag("operators", "default_deferrable") if deferrable is None else deferrable
        self.note = note
        self.openlineage_inject_parent_info = openlineage_inject_parent_info

    def execute(self, context: Context) -> None:
        request = self._trigger_request()
        self._check_target()
        triggered = other_dags.trigger(request)
        relation: Relation = ("cleared" if self.reset_dag_run else "found") if triggered.existed else "started"
        other_dags.note_runs(OtherRuns(relation, request.dag_id, triggered.run_id))
        if relation == "found":
            message = f"The DAG {self.trigger_dag_id} already has the run {triggered.run_id}."
            if is_true(self.skip_when_already_exists):
                raise AirflowSkipException(message)
            raise DagRunAlreadyExists(f"{message} To run it again, set reset_dag_run=True.")
        self.trigger_run_id = triggered.run_id
        self.log.info("%s %s %s", "Cleared" if triggered.existed else "Triggered", request.dag_id, triggered.run_id)
        context["ti"].xcom_push(XCOM_RUN_ID, triggered.run_id)
        context["ti"].xcom_push(XCOM_LOGICAL_DATE_ISO, iso(request.logical_date))
        if is_true(self.wait_for_completion):
            self._wait(triggered.run_id)

    def execute_complete(self, context: Context, event: tuple[str, dict[str, Any]]) -> None:
        _, found = event
        self.trigger_run_id = run_id = found["run_ids"][0]
        self._check_triggered_state(found[run_id])

    def _awaits(self) -> Awaited | None:
        if self.wait_for_completion is not True or type(self).execute is not TriggerDagRunOperator.execute:
            return None
        shares_date = isinstance(self.logical_date, str) and _OWN_DATE.fullmatch(self.logical_date)
        return Awaited(earlier_by=0.0 if shares_date else None, until_end=FINISHED.issuperset(self.allowed_states))

    def _trigger_request(self) -> TriggerRun:
        now = dates.utcnow().timestamp()
        run_after = _seconds(self.run_after, "run_after", default=now)
        logical_date = _seconds(self.logical_date, "logical_date", default=run_after)
        return TriggerRun(
            dag_id=self.trigger_dag_id,
            run_id=str(self.trigger_run_id or f"manual__{iso(logical_date)}"),
            logical_date=logical_date,
            run_after=run_after,
            conf=other_dags.conf_text(self.conf),
            reset=bool(self.reset_dag_run),
            note=self.note,
        )

    def _check_target(self) -> None:
        target = other_dags.find_dag(self.trigger_dag_id)
        if target is None:
            raise DagNotFound(other_dags.no_such_dag(self.trigger_dag_id))
        if target.paused:
            message = f"The DAG {self.trigger_dag_id} is paused. Run `turnout dags unpause {self.trigger_dag_id}`."
            if self.fail_when_dag_is_paused:
                raise other_dags.DagIsPaused(message)
            self.log.warning("%s Until then its run stays queued.", message)

    def _wait(self, run_id: str) -> None:
        states = [*self.allowed_states, *self.failed_states]
        trigger = DagStateTrigger(self.trigger_dag_id, states, [run_id], poll_interval=self.poke_interval)
        self.log.info("Waiting for %s %s to reach one of %s", self.trigger_dag_id, run_id, states)
        if self.deferrable:
            self.defer(trigger=trigger, method_name="execute_complete")
        pause = _FIRST_PAUSE
        while (reached := trigger.reached()) is None:
            pause = min(pause, self.poke_interval)
            time.sleep(pause)
            pause *= 2
        self._check_triggered_state(reached[run_id])

    def _check_triggered_state(self, state: str) -> None:
        message = f"The run {self.trigger_run_id} of {self.trigger_dag_id} reached the state {state}."
        if state in self.failed_states:
            raise AirflowException(message)
        self.log.info(message)


def is_true(value: object) -> bool:
    """A template renders to text, in which "False" must not count as true."""
    return value.strip().lower() not in ("", "false", "none", "0") if isinstance(value, str) else bool(value)


def _seconds(value: object, name: str, *, default: float) -> float:
    date = dates.as_date(value or None, name)
    return dates.make_aware(date).timestamp() if date else default

"""`dag_run`: a run, as user code sees it."""

import json
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from turnout.core.events import Instance
from turnout.core.questions import FindRuns, ListTasks
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED
from turnout.sdk import dates, link
from turnout.sdk.states import DagRunType

if TYPE_CHECKING:
    import pendulum

    from turnout.sdk.dag import DAG
    from turnout.sdk.task_instance import TaskInstance


class RecordedDate:
    """A time from the object's `record`, as a pendulum DateTime."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __get__(self, instance: Any, owner: type | None = None) -> "pendulum.DateTime":
        return self if instance is None else dates.from_timestamp(getattr(instance.record, self._field))  # type: ignore[return-value]


class DagRun:
    logical_date = execution_date = RecordedDate("logical_date")
    data_interval_start = RecordedDate("interval_start")
    data_interval_end = RecordedDate("interval_end")
    run_after = RecordedDate("run_after")
    queued_at = RecordedDate("queued_at")
    start_date = RecordedDate("started_at")
    end_date = RecordedDate("ended_at")

    def __init__(self, record: RunRecord, dag: "DAG | None" = None) -> None:
        self.record = record
        self.dag = dag
        self.id = record.id
        self.dag_id = record.dag_id
        self.run_id = record.run_id
        self.state = record.state
        self.triggered_by = record.triggered_by
        self.triggering_user_name = record.user

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} {self.run_id}: {self.state}>"

    @property
    def run_type(self) -> DagRunType:
        return DagRunType(self.record.run_type)

    @property
    def external_trigger(self) -> bool:
        return self.run_type in (DagRunType.MANUAL, DagRunType.OPERATOR_TRIGGERED)

    @cached_property
    def conf(self) -> dict[str, Any]:
        conf: dict[str, Any] = json.loads(self.record.conf)
        return conf

    def get_state(self) -> str:
        return self.state

    def get_dag(self) -> "DAG | None":
        return self.dag

    def get_task_instances(self, state: str | Iterable[str | None] | None = None) -> "list[TaskInstance]":
        from turnout.sdk.task_instance import TaskInstance

        wanted = {state} if isinstance(state, str) else set(state or ())
        instances = link.ask(ListTasks(self.dag_id, self.run_id), list[Instance])
        return [TaskInstance(each, self) for each in instances if not wanted or each.state.public in wanted]

    def get_task_instance(self, task_id: str, *, map_index: int = UNMAPPED) -> "TaskInstance | None":
        from turnout.sdk.task_instance import TaskInstance

        instances = link.ask(ListTasks(self.dag_id, self.run_id, (task_id,)), list[Instance])
        return next((TaskInstance(each, self) for each in instances if each.map_index == map_index), None)

    def get_previous_dagrun(self, state: str | None = None) -> "DagRun | None":
        question = FindRuns(self.dag_id, states=(state,) if state else None, before=self.record.logical_date, limit=1)
        return next((DagRun(record, self.dag) for record in link.ask(question, list[RunRecord])), None)

    @classmethod
    def find(
        cls,
        dag_id: str,
        run_id: str | None = None,
        execution_date: datetime | None = None,
        state: str | None = None,
        *,
        logical_date: datetime | None = None,
    ) -> "list[DagRun]":
        """Oldest first."""
        date = logical_date or execution_date
        question = FindRuns(dag_id, run_id, (state,) if state else None, at=date.timestamp() if date else None)
        return [cls(record) for record in reversed(link.ask(question, list[RunRecord]))]

"""`dag_run`: a run, as user code sees it."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from turnout.core.backports import Self
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, RunState
from turnout.core.task_requests import FindRuns
from turnout.sdk import dates
from turnout.sdk.models.base import Column, Model, Related, date_column, model_of
from turnout.sdk.models.transactions import choices, exactly, is_ours
from turnout.sdk.runtime import client
from turnout.sdk.states import DagRunType
from turnout.sdk.utils.derived import derived
from turnout.sdk.utils.logging_mixin import LoggingMixin
from turnout.secrets import masked_values

if TYPE_CHECKING:
    from turnout.sdk.assets.inlets import PastEvent
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.models.dags import DagModel
    from turnout.sdk.task_instance import TaskInstance

_BY_HAND = (DagRunType.MANUAL, DagRunType.OPERATOR_TRIGGERED)


def recorded_date(field: str) -> "Column[dates.DateTime]":
    return date_column(lambda model: dates.from_timestamp(getattr(model.record, field)))


def _recorded(field: str, convert: Callable[[Any], object] = lambda value: value) -> Callable[["DagRun"], Any]:
    return lambda run: convert(getattr(run.record, field))


def _conf(run: "DagRun") -> Any:
    if conf := json.loads(run.record.conf):
        masked_values.mask_from_now(conf, also=run.record.conf_secrets or ())
    return conf


class Recorded(Model, LoggingMixin):
    """A model whose main columns come from a record sent to the task. The others are queried when they are read."""

    _is_stored = True

    def _unknown(self, column: Column[Any]) -> Any:
        stored = None if self._row else self._as_stored()
        return stored and getattr(stored, column.name)


class DagRun(Recorded):
    __tablename__ = "dag_run"
    _key = ("dag_id", "run_id")

    id = Column[int](int, _recorded("id"))
    dag_id = Column[str](str, _recorded("dag_id"))
    run_id = Column[str](str, _recorded("run_id"))
    state = Column[RunState](RunState, _recorded("state"))
    run_type = Column[DagRunType](DagRunType, _recorded("run_type", DagRunType))
    external_trigger = Column[bool](bool, lambda run: run.run_type in _BY_HAND)
    logical_date = recorded_date("logical_date")
    execution_date = recorded_date("logical_date")
    data_interval_start = recorded_date("interval_start")
    data_interval_end = recorded_date("interval_end")
    run_after = recorded_date("run_after")
    queued_at = recorded_date("queued_at")
    start_date = recorded_date("started_at")
    end_date = recorded_date("ended_at")
    updated_at = date_column()
    conf = Column[dict[str, Any]](dict, _conf)
    note = Column[str | None](str, _recorded("note"))
    triggered_by = Column[str](str, _recorded("triggered_by"))
    triggering_user_name = Column[str | None](str, _recorded("user"))
    backfill_id = Column[int | None](int, _recorded("backfill_id"))
    clear_number = Column[int](int)
    dag_model: "Related[DagModel | None]" = Related("dag", dag_id="dag_id")
    task_instances: "Related[tuple[TaskInstance, ...]]" = Related(
        "task_instance", many=True, dag_id="dag_id", run_id="run_id"
    )

    dag: "DAG | None" = None
    # Turnout has no partitions.
    partition_key = partition_date = None

    def __init__(
        self,
        dag_id: str = "",
        run_id: str = "",
        *,
        execution_date: datetime | None = None,
        logical_date: datetime | None = None,
        data_interval: tuple[datetime, datetime] | None = None,
        conf: dict[str, Any] | None = None,
        state: str | None = None,
        run_type: str | None = None,
        **columns: Any,
    ) -> None:
        """Makes a run that is not stored, as tests do."""
        now = time.time()
        at = _seconds(logical_date or execution_date) or now
        start, end = (_seconds(each) or at for each in data_interval or (None, None))
        self.record = RunRecord(
            dag_id=dag_id,
            run_id=run_id,
            version_id=0,
            run_type=DagRunType(run_type or DagRunType.MANUAL).value,
            state=RunState(state or RunState.QUEUED),
            logical_date=at,
            interval_start=start,
            interval_end=end,
            run_after=end,
            queued_at=now,
        )
        super().__init__(conf=conf or {}, **{"clear_number": 0} | columns)

    @classmethod
    def of(cls, record: RunRecord, dag: "DAG | None" = None) -> "DagRun":
        run = object.__new__(DagRun)
        run.record, run.dag = record, dag
        # These are real attributes, since some code formats messages with vars(dag_run).
        run.id, run.dag_id, run.run_id = record.id, record.dag_id, record.run_id
        return run

    @cached_property
    def record(self) -> RunRecord:
        """Builds the record of a run that came from a query. Any other run has it set directly."""
        interval = (self.data_interval_start, self.data_interval_end)
        given = {"logical_date": self.logical_date, "data_interval": interval, "run_type": self.run_type}
        return DagRun(self.dag_id, self.run_id, state=self.state, **given).record  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} {self.run_id}: {self.state}>"

    @derived
    def version_number(self) -> int:
        return self.record.version_id

    @derived
    def dag_hash(self) -> str:
        """It changes with the run's version of its DAG."""
        return f"{self.record.version_id:032x}"

    @derived
    def is_backfill(self) -> bool:
        return self.run_type == DagRunType.BACKFILL_JOB

    @derived
    def consumed_asset_events(self) -> "list[PastEvent]":
        from turnout.sdk.assets.inlets import triggering_events

        return triggering_events(self)

    consumed_dataset_events = consumed_asset_events

    def get_state(self) -> str:
        return self.state

    def set_state(self, state: str, session: object = None) -> None:
        """Marks the run with the state, which also ends its unfinished tasks."""
        self._store(session or self._session, state=RunState(state))

    def get_dag(self) -> "DAG | None":
        return self.dag

    def get_task_instances(
        self, state: str | Iterable[str | None] | None = None, session: object = None
    ) -> "list[TaskInstance]":
        return self._task_instances(session, state=choices(state))

    def get_task_instance(
        self, task_id: str, session: object = None, *, map_index: int = UNMAPPED
    ) -> "TaskInstance | None":
        return next(iter(self._task_instances(session, task_id=[task_id], map_index=map_index)), None)

    def _task_instances(self, session: object, **conditions: Any) -> "list[TaskInstance]":
        model: type[TaskInstance] = model_of("task_instance")
        found = model._select(session, "ORDER BY task_id, map_index", **exactly(self._identity), **conditions)
        return [each._in(self.dag, self) for each in found]

    @staticmethod
    def fetch_task_instances(
        dag_id: str,
        run_id: str,
        task_ids: Iterable[str] | None = None,
        state: Iterable[str | None] | None = None,
        session: object = None,
    ) -> "list[TaskInstance]":
        return DagRun(dag_id, run_id)._task_instances(session, task_id=choices(task_ids), state=choices(state))

    @staticmethod
    def _get_partial_task_ids(dag: "DAG | None") -> None:
        """The OpenLineage provider asks this. A run always has all the tasks of its DAG."""

    def get_previous_dagrun(self, state: str | None = None, session: object = None) -> "DagRun | None":
        states = (state,) if state else None
        request = FindRuns(self.dag_id, states=states, before=self.record.logical_date, limit=1)
        return latest_run(request, self.dag, session)

    def get_previous_scheduled_dagrun(self, session: object = None) -> "DagRun | None":
        request = FindRuns(self.dag_id, before=self.record.logical_date, limit=1, run_types=_NOT_BY_HAND)
        return latest_run(request, self.dag, session)

    @classmethod
    def find(
        cls,
        dag_id: str | Iterable[str] | None = None,
        run_id: str | Iterable[str] | None = None,
        execution_date: datetime | Iterable[datetime] | None = None,
        state: str | None = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: str | None = None,
        session: object = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        *,
        logical_date: datetime | Iterable[datetime] | None = None,
        logical_start_date: datetime | None = None,
        logical_end_date: datetime | None = None,
    ) -> list[Self]:
        """Returns the matching runs, oldest first."""
        return cls._select(
            session,
            "ORDER BY logical_date, id",
            dag_id=choices(dag_id),
            run_id=choices(run_id),
            logical_date=choices(logical_date or execution_date),
            logical_date__from=logical_start_date or execution_start_date,
            logical_date__until=logical_end_date or execution_end_date,
            state=choices(state),
            external_trigger=external_trigger,
            run_type=run_type,
            run_type__not=DagRunType.BACKFILL_JOB if no_backfills else None,
        )

    @staticmethod
    def active_runs_of_dags(
        dag_ids: Iterable[str] | None = None, only_running: bool = False, session: object = None
    ) -> dict[str, int]:
        states = [RunState.RUNNING] if only_running else [RunState.RUNNING, RunState.QUEUED]
        named = None if dag_ids is None else list(dag_ids)
        return dict(Counter(run.dag_id for run in DagRun._select(session, dag_id=named, state=states)))

    @classmethod
    def get_latest_runs(cls, session: object = None) -> list[Self]:
        latest = "AND (dag_id, logical_date) IN (SELECT dag_id, max(logical_date) FROM dag_run GROUP BY dag_id)"
        return cls._select(session, latest)

    @staticmethod
    def generate_run_id(
        run_type: str,
        execution_date: datetime | None = None,
        *,
        logical_date: datetime | None = None,
        run_after: datetime | None = None,
    ) -> str:
        return f"{DagRunType(run_type)}__{(logical_date or execution_date or run_after or dates.utcnow()).isoformat()}"


_NOT_BY_HAND = tuple(each.value for each in DagRunType if each not in _BY_HAND)


def latest_run(request: FindRuns, dag: "DAG | None", session: object = None) -> DagRun | None:
    """Uses an indexed request and not SQL, since the context and templates call this in every task."""
    run = next((DagRun.of(record, dag) for record in client.request(request, list[RunRecord])), None)
    if run and is_ours(session) and (run := DagRun._first(session, id=run.id)):
        run.dag = dag
    return run


def get_last_dagrun(dag_id: str, session: object = None, include_externally_triggered: bool = False) -> DagRun | None:
    request = FindRuns(dag_id, limit=1, run_types=None if include_externally_triggered else _NOT_BY_HAND)
    return latest_run(request, None, session)


def _seconds(date: datetime | None) -> float | None:
    return dates.make_aware(date).timestamp() if date else None

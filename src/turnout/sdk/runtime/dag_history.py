"""The methods with which a DAG reads and changes its own runs."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, cast

from turnout.core.states import RunState
from turnout.core.task_requests import FindRuns, TriggerRun
from turnout.sdk import dates
from turnout.sdk.exceptions import DagRunAlreadyExists
from turnout.sdk.models.dags import DagModel
from turnout.sdk.models.transactions import choices
from turnout.sdk.runtime import client, other_dags
from turnout.sdk.runtime.dag_run import DagRun, get_last_dagrun, latest_run
from turnout.sdk.states import DagRunType, State
from turnout.sdk.task_instance import TaskInstance, clear_task_instances
from turnout.sdk.timetables.base import DataInterval
from turnout.sdk.utils.derived import derived

if TYPE_CHECKING:
    from turnout.sdk.definition.dag import DAG


class DagHistory:
    """A mixin of DAG."""

    dag_id: str

    @property
    def _self(self) -> "DAG":
        return cast("DAG", self)

    def _own(self, runs: Iterable[DagRun | None]) -> list[DagRun]:
        found = [run for run in runs if run]
        for run in found:
            run.dag = self._self
        return found

    def get_is_paused(self, session: object = None) -> bool | None:
        """Returns None for a DAG that has never been stored."""
        return model.is_paused if (model := DagModel.get_dagmodel(self.dag_id, session)) else None

    def get_is_active(self, session: object = None) -> bool | None:
        return model.is_active if (model := DagModel.get_dagmodel(self.dag_id, session)) else None

    is_paused = derived(get_is_paused)

    def get_last_dagrun(self, session: object = None, include_externally_triggered: bool = False) -> DagRun | None:
        return next(iter(self._own([get_last_dagrun(self.dag_id, session, include_externally_triggered)])), None)

    def has_dag_runs(self, session: object = None, include_externally_triggered: bool = True) -> bool:
        return self.get_last_dagrun(session, include_externally_triggered) is not None

    def get_latest_execution_date(self, session: object = None) -> "dates.DateTime | None":
        return run.logical_date if (run := self.get_last_dagrun(session, include_externally_triggered=True)) else None

    latest_execution_date = derived(get_latest_execution_date)

    def get_dagrun(
        self,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        session: object = None,
        *,
        logical_date: datetime | None = None,
    ) -> DagRun | None:
        if not ((date := logical_date or execution_date) or run_id):
            raise TypeError("get_dagrun needs a run's date or its run_id.")
        at = dates.make_aware(date).timestamp() if date else None
        return latest_run(FindRuns(self.dag_id, run_id, at=at, limit=1), self._self, session)

    def get_dagruns_between(self, start_date: datetime, end_date: datetime, session: object = None) -> list[DagRun]:
        return self._own(
            DagRun.find(self.dag_id, session=session, logical_start_date=start_date, logical_end_date=end_date)
        )

    def get_active_runs(self) -> "list[dates.DateTime]":
        return [run.logical_date for run in DagRun.find(self.dag_id, state=RunState.RUNNING)]

    def get_num_active_runs(
        self, external_trigger: bool | None = None, only_running: bool = True, session: object = None
    ) -> int:
        states = [RunState.RUNNING] if only_running else [RunState.RUNNING, RunState.QUEUED]
        return DagRun._count(session, dag_id=self.dag_id, state=states, external_trigger=external_trigger)

    def get_run_data_interval(self, run: DagRun) -> DataInterval:
        if run.dag_id != self.dag_id:
            raise ValueError(f"{run!r} is not a run of {self.dag_id}.")
        return DataInterval(run.data_interval_start, run.data_interval_end)

    def get_task_instances(
        self,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        state: str | Iterable[str | None] | None = None,
        session: object = None,
    ) -> list[TaskInstance]:
        """Covers the runs between two logical dates. As in Airflow, the default is the last thirty days."""
        midnight = dates.utcnow().replace(hour=0, minute=0, second=0, microsecond=0)
        since = start_date or midnight - timedelta(days=30)
        return self._task_instances(since, end_date or dates.utcnow(), session, state=choices(state))

    def _task_instances(
        self, since: datetime | None, until: datetime | None, session: object, **conditions: Any
    ) -> list[TaskInstance]:
        conditions |= {"dag_id": self.dag_id, "logical_date__from": since, "logical_date__until": until}
        found = TaskInstance._select(session, "ORDER BY logical_date, task_id, map_index", **conditions)
        return [each._in(self._self) for each in found]

    def clear(
        self,
        task_ids: Collection[str | tuple[str, int]] | None = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        only_failed: bool = False,
        only_running: bool = False,
        *,
        run_id: str | None = None,
        dag_run_state: object = RunState.QUEUED,
        dry_run: bool = False,
        session: object = None,
        exclude_task_ids: Collection[str | tuple[str, int]] | None = None,
        confirm_prompt: bool = False,
        include_subdags: bool = True,
        include_parentdag: bool = True,
    ) -> int | list[TaskInstance]:
        """Returns the number of cleared instances or, with `dry_run`, the instances that would be cleared."""

        def is_among(ti: TaskInstance, named: Collection[object]) -> bool:
            return ti.task_id in named or (ti.task_id, ti.map_index) in named

        if not include_subdags and self._self.subdags:
            raise ValueError("Clearing from code takes subdags along. Use `turnout tasks clear --exclude-subdags`.")
        states = [*(State.failed_states if only_failed else ()), *([State.RUNNING] if only_running else ())]
        # A subset of a DAG clears only its own tasks.
        named = set(self._self.task_ids if task_ids is None else task_ids)
        ids = {each if isinstance(each, str) else each[0] for each in named}
        found = self._task_instances(start_date, end_date, session, run_id=run_id, state=choices(states), task_id=ids)
        found = [ti for ti in found if is_among(ti, named) and not is_among(ti, exclude_task_ids or ())]
        if dry_run:
            return found
        if confirm_prompt and found and input(f"Clear {len(found)} task instances? [y/N] ").lower() not in ("y", "yes"):
            return 0
        clear_task_instances(found, session, dag_run_state=dag_run_state)
        return len(found)

    def create_dagrun(
        self,
        state: str = RunState.QUEUED,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        start_date: datetime | None = None,
        external_trigger: bool | None = None,
        conf: dict[str, Any] | None = None,
        run_type: str | None = None,
        session: object = None,
        *,
        logical_date: datetime | None = None,
        data_interval: tuple[datetime, datetime] | None = None,
        run_after: datetime | None = None,
        triggered_by: object = None,
    ) -> DagRun:
        """In a task, this triggers a run. In a test, it stores a run whose tasks the test then runs itself."""
        date = dates.coerce_datetime(logical_date or execution_date or run_after or dates.utcnow())
        if not run_type:
            prefix = (run_id or "").partition("__")[0]
            run_type = prefix if prefix in list(DagRunType) else DagRunType.MANUAL
        run_id = run_id or DagRun.generate_run_id(run_type, date)
        if client.is_script():
            is_manual = run_type == DagRunType.MANUAL
            manual = self._self.timetable.infer_manual_data_interval
            interval = data_interval or (
                manual(run_after=date) if is_manual else self._self.infer_automated_data_interval(date)
            )
            run = DagRun(self.dag_id, run_id, logical_date=date, data_interval=interval, state=state, run_type=run_type)
            run.record.conf, run.record.started_at = json.dumps(conf or {}), start_date and start_date.timestamp()  # type: ignore[assignment]
            return DagRun.of(client.script("dag.create_dagrun()").create_run(self._self, run.record), self._self)
        if RunState(state).finished or run_type != DagRunType.MANUAL or data_interval:
            raise ValueError("A task can only trigger a manual run. Leave out its state, run_type and data_interval.")
        at, due = date.timestamp(), (run_after or dates.utcnow()).timestamp()
        request = TriggerRun(
            dag_id=self.dag_id, run_id=run_id, logical_date=at, run_after=due, conf=json.dumps(conf or {})
        )
        if (triggered := other_dags.trigger(request)).existed:
            raise DagRunAlreadyExists(f"{self.dag_id} already has the run {triggered.run_id}, of that id or date.")
        return cast(DagRun, self.get_dagrun(run_id=run_id))

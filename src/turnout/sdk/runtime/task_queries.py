"""The methods with which a task instance looks at other runs, under Airflow 2's and Airflow 3's names."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from turnout.core.states import UNMAPPED, RunState
from turnout.sdk import dates
from turnout.sdk.exceptions import DagNotFound, DagRunNotFound
from turnout.sdk.models.transactions import choices
from turnout.sdk.runtime import other_dags
from turnout.sdk.runtime.dag_run import DagRun, Recorded
from turnout.sdk.utils.derived import derived

if TYPE_CHECKING:
    from turnout.sdk.task_instance import TaskInstance


class TaskQueries(Recorded):
    """The base class of TaskInstance."""

    @property
    def _ti(self) -> "TaskInstance":
        return cast("TaskInstance", self)

    def get_previous_dagrun(self, state: str | None = None, session: object = None) -> DagRun | None:
        return self._ti.get_dagrun().get_previous_dagrun(state, session)

    def get_previous_ti(
        self,
        state: str | None = None,
        session: object = None,
        *,
        logical_date: datetime | None = None,
        map_index: int | None = None,
    ) -> "TaskInstance | None":
        """`state` is that of the earlier run in dialect 2, and that of the task in dialect 3."""
        ti = self._ti
        dag, index = ti.get_dagrun().dag, ti.map_index if map_index is None else map_index
        if logical_date or (state and dag and dag.dialect == 3):
            task = {"dag_id": ti.dag_id, "task_id": ti.task_id, "map_index": index, "state": state}
            before = logical_date or ti.logical_date
            found = ti._first(session, "ORDER BY logical_date DESC", logical_date__before=before, **task)
            return found and found._in(dag)
        run = self.get_previous_dagrun(state)
        return run.get_task_instance(ti.task_id, session, map_index=index) if run else None

    @derived
    def previous_ti(self) -> "TaskInstance | None":
        return self.get_previous_ti()

    @derived
    def previous_ti_success(self) -> "TaskInstance | None":
        return self.get_previous_ti(RunState.SUCCESS)

    @derived
    def previous_start_date_success(self) -> "dates.DateTime | None":
        return self.get_previous_start_date(RunState.SUCCESS)

    def get_previous_execution_date(self, state: str | None = None, session: object = None) -> "dates.DateTime | None":
        return previous.logical_date if (previous := self.get_previous_ti(state)) else None

    def get_previous_start_date(self, state: str | None = None, session: object = None) -> "dates.DateTime | None":
        return previous.start_date if (previous := self.get_previous_ti(state)) else None

    def get_first_reschedule_date(self, context: object = None) -> "dates.DateTime | None":
        """Returns when this try first poked, or None during that first poke."""
        record = self._ti.record
        return dates.from_timestamp(record.started_at) if record.pokes else None

    @classmethod
    def get_task_instance(
        cls,
        dag_id: str,
        run_id: str,
        task_id: str,
        map_index: int,
        lock_for_update: bool = False,
        session: object = None,
    ) -> "TaskInstance | None":
        key = {"dag_id": [dag_id], "run_id": [run_id], "task_id": [task_id], "map_index": [map_index]}
        return cast("TaskInstance | None", cls._first(session, **key))  # type: ignore[arg-type]

    @classmethod
    def get_ti_count(
        cls,
        dag_id: str,
        map_index: int | None = None,
        task_ids: Iterable[str] | None = None,
        task_group_id: str | None = None,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: Iterable[str] | None = None,
        states: Iterable[str | None] | None = None,
    ) -> int:
        conditions = _conditions(dag_id, map_index, task_ids, task_group_id, logical_dates, run_ids)
        return cls._count(state=choices(None if state == "null" else state for state in states or ()), **conditions)

    @classmethod
    def get_task_states(
        cls,
        dag_id: str,
        *by_place: Any,
        map_index: int | None = None,
        task_ids: Iterable[str] | None = None,
        task_group_id: str | None = None,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: Iterable[str] | None = None,
    ) -> dict[str, dict[str, str | None]]:
        """Returns states by run id, then by `task_id` or `task_id_index`. Triggers call it before they cancel a job."""
        if by_place:
            # Callers pass positional arguments either in Airflow's order, or with the run ids first.
            is_airflows = isinstance(by_place[0], int | None)
            named = dict(zip(_AIRFLOWS_ORDER if is_airflows else _RUNS_FIRST, by_place, strict=False))
            values = (map_index, task_ids, task_group_id, logical_dates, run_ids)
            given = dict(zip(_AIRFLOWS_ORDER, values, strict=True))
            return cls.get_task_states(dag_id, **given | named)  # type: ignore[arg-type]
        conditions = _conditions(dag_id, map_index, task_ids, task_group_id, logical_dates, run_ids)
        states: dict[str, dict[str, str | None]] = {run_id: {} for run_id in conditions["run_id"] or ()}
        for ti in cast("list[TaskInstance]", cls._select(**conditions)):
            name = ti.task_id if ti.map_index == UNMAPPED else f"{ti.task_id}_{ti.map_index}"
            states.setdefault(ti.run_id, {})[name] = ti.state and ti.state.value
        return states

    @staticmethod
    def get_dr_count(
        dag_id: str,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: Iterable[str] | None = None,
        states: Iterable[str] | None = None,
    ) -> int:
        return DagRun._count(
            dag_id=[dag_id], logical_date=choices(logical_dates), run_id=choices(run_ids), state=choices(states)
        )

    @staticmethod
    def get_dagrun_state(dag_id: str, run_id: str) -> RunState:
        if not (run := other_dags.find_run(dag_id, run_id=run_id)):
            raise DagRunNotFound(f"{dag_id} has no run {run_id}.")
        return run.state


_AIRFLOWS_ORDER = ("map_index", "task_ids", "task_group_id", "logical_dates", "run_ids")
_RUNS_FIRST = ("run_ids", "task_ids", "map_index")


def _conditions(
    dag_id: str,
    map_index: int | None,
    task_ids: Iterable[str] | None,
    group_id: str | None,
    logical_dates: Iterable[datetime] | None,
    run_ids: Iterable[str] | None,
) -> dict[str, Any]:
    tasks = choices(task_ids)
    if group_id:
        if not (dag := other_dags.find_dag(dag_id)):
            raise DagNotFound(other_dags.no_such_dag(dag_id))
        tasks = [task.task_id for task in dag.graph.tasks_in(group_id) if tasks is None or task.task_id in tasks]
    of_runs = {"dag_id": [dag_id], "logical_date": choices(logical_dates), "run_id": choices(run_ids)}
    return of_runs | {"task_id": tasks, "map_index": map_index}

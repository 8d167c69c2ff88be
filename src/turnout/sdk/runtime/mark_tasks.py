"""`airflow.api.common.mark_tasks`. Each function returns the task instances that it changes, or would with `commit`."""

from collections.abc import Collection
from datetime import datetime

from turnout.core.states import RunState
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.dag import DAG
from turnout.sdk.exceptions import DagRunNotFound
from turnout.sdk.models import transactions
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.states import State, TaskInstanceState
from turnout.sdk.task_instance import TaskInstance


def set_state(
    *,
    tasks: Collection[BaseOperator | tuple[BaseOperator, int]],
    run_id: str | None = None,
    execution_date: datetime | None = None,
    upstream: bool = False,
    downstream: bool = False,
    future: bool = False,
    past: bool = False,
    state: str = TaskInstanceState.SUCCESS,
    commit: bool = False,
    session: object = None,
) -> list[TaskInstance]:
    if not (operators := [each[0] if isinstance(each, tuple) else each for each in tasks]):
        return []
    named = {(each[0].task_id, each[1]) if isinstance(each, tuple) else each.task_id for each in tasks}
    for direction in [True] * upstream + [False] * downstream:
        named |= {task_id for each in operators for task_id in each.get_flat_relative_ids(upstream=direction)}
    dag = operators[0].dag
    run = _run(dag, execution_date, run_id)
    since, until = None if past else run.logical_date, None if future else run.logical_date
    found = dag._task_instances(since, until, session, run_id=None if past or future else run.run_id)
    changed = [
        ti for ti in found if ti.state != state and not named.isdisjoint({ti.task_id, (ti.task_id, ti.map_index)})
    ]
    if commit:
        transactions.update(TaskInstance.__tablename__, {"state": state}, [ti._identity for ti in changed], session)
        for ti in changed:
            ti._remember({"state": TaskInstanceState(state)})
    return changed


class _MarkRun:
    """A function of Airflow's that marks a run. It reports the task instances whose state is not in `untouched`."""

    def __init__(self, state: RunState, untouched: Collection[str | None]) -> None:
        self._state = state
        self._untouched = untouched

    def __call__(
        self,
        *,
        dag: DAG,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        commit: bool = False,
        session: object = None,
    ) -> list[TaskInstance]:
        run = _run(dag, execution_date, run_id)
        changed = [ti for ti in run.get_task_instances(session=session) if ti.state not in self._untouched]
        if commit:
            run.set_state(self._state, session)
        return changed


set_dag_run_state_to_success = _MarkRun(RunState.SUCCESS, State.success_states)
set_dag_run_state_to_failed = _MarkRun(RunState.FAILED, State.finished)
set_dag_run_state_to_queued = _MarkRun(RunState.QUEUED, State.task_states)


def _run(dag: DAG, date: datetime | None, run_id: str | None) -> DagRun:
    if not (run := dag.get_dagrun(date, run_id)):
        raise DagRunNotFound(f"{dag.dag_id} has no run {run_id or date}.")
    return run

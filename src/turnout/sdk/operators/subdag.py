"""A task that runs a DAG of its own."""

import json
import time
from collections.abc import AsyncIterator, Mapping
from enum import Enum
from typing import Any

from turnout.core.graph import DEFAULT_POOL
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState
from turnout.core.task_links import OtherRuns
from turnout.core.task_requests import RunSubDag, TriggeredRun
from turnout.sdk.definition.dag import DAG
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.models.pools import Pool
from turnout.sdk.runtime import client, other_dags
from turnout.sdk.runtime.context import Context
from turnout.sdk.sensors.base import BaseSensorOperator
from turnout.sdk.triggers.base import BaseTrigger, TriggerEvent

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
# The task waits up to this many seconds for the callback of the subdag's run.
_CALLBACK_HEAD_START = 5.0


class SkippedStatePropagationOptions(Enum):
    ALL_LEAVES = "all_leaves"
    ANY_LEAF = "any_leaf"


class SubDagOperator(BaseSensorOperator):
    """It always defers, whatever its `mode`, so that it holds no slot that the subdag's tasks need."""

    ui_color = "#555"
    ui_fgcolor = "#fff"

    def __init__(
        self,
        *,
        subdag: DAG,
        conf: Mapping[str, Any] | None = None,
        propagate_skipped_state: SkippedStatePropagationOptions | str | None = None,
        session: object = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not self.has_dag():
            raise AirflowException("A SubDagOperator needs its DAG at once. Pass dag=, or make it in a `with` block.")
        if not isinstance(subdag, DAG):
            raise TypeError(f"subdag must be a DAG, but is {subdag!r}.")
        if subdag.dag_id != (expected := f"{self.dag_id}.{kwargs['task_id']}"):
            raise AirflowException(f"The subdag's dag_id must be {expected!r}, but is {subdag.dag_id!r}.")
        self.subdag = subdag
        self.conf = conf
        self.propagate_skipped_state = (
            SkippedStatePropagationOptions(propagate_skipped_state) if propagate_skipped_state else None
        )
        subdag.parent_dag = self.dag
        self._validate_pool(session)

    def _validate_pool(self, session: object) -> None:
        """This has Airflow's name, since teams' tests patch it to run without a database."""
        name, slots = vars(self).get("pool"), vars(self).get("pool_slots", 1)
        if not name or name == DEFAULT_POOL or all(vars(task).get("pool") != name for task in self.subdag.tasks):
            return
        if (pool := Pool.get_pool(name, session)) and pool.include_deferred and pool.slots == slots:
            raise AirflowException(
                f"{self.task_id} would fill the pool {name}, which counts deferred tasks, so its subdag's tasks "
                "in that pool would never run. Give the pool more slots, or this task another pool."
            )

    def execute(self, context: Context) -> None:
        run = context["dag_run"]
        # As in Airflow, the parent run's conf takes precedence.
        conf = other_dags.conf_text(json.loads(other_dags.conf_text(self.conf)) | run.conf)
        request = RunSubDag(self.subdag.dag_id, run.dag_id, run.run_id, conf, other_dags.running_task())
        found = client.request(request, TriggeredRun)
        other_dags.note_runs(OtherRuns("started", self.subdag.dag_id, run.run_id))
        self.log.info("%s the run %s of %s", "Found" if found.existed else "Created", run.run_id, self.subdag.dag_id)
        trigger = SubDagTrigger(self.subdag.dag_id, run.run_id)
        self.defer(trigger=trigger, method_name="execute_complete", timeout=self.timeout)

    def execute_complete(self, context: Context, event: object) -> None:
        """Does nothing. post_execute() checks the result, since there soft_fail cannot turn a failure into a skip."""

    def post_execute(self, context: Context, result: Any = None) -> None:
        super().post_execute(context, result)
        dag_id, run_id = self.subdag.dag_id, context["run_id"]
        run = other_dags.find_run(dag_id, run_id=run_id)
        if not run or run.state is not RunState.SUCCESS:
            state = run.state if run else "deleted"
            raise AirflowException(f"The run of the subdag is {state}. See: turnout why {dag_id} --run {run_id}")
        if self.propagate_skipped_state and self._has_skipped(run):
            self.skip(tasks=self.downstream_list)

    def _has_skipped(self, run: RunRecord) -> bool:
        states = other_dags.task_states(run, [leaf.task_id for leaf in self.subdag.leaves])
        quantifier = any if self.propagate_skipped_state is SkippedStatePropagationOptions.ANY_LEAF else all
        return quantifier(state == TaskState.SKIPPED for state in states)


class SubDagTrigger(BaseTrigger):
    def __init__(self, dag_id: str, run_id: str) -> None:
        self.dag_id = dag_id
        self.run_id = run_id

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow.operators.subdag.SubDagTrigger", {"dag_id": self.dag_id, "run_id": self.run_id}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        pause = _FIRST_PAUSE
        while (run := other_dags.find_run(self.dag_id, run_id=self.run_id)) and not _is_over(run):
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)
        yield TriggerEvent(run.state.value if run else None)


def _is_over(run: RunRecord) -> bool:
    return run.state.finished and (not run.owner or time.time() > (run.ended_at or 0) + _CALLBACK_HEAD_START)

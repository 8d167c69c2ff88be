"""Triggers that wait for another DAG."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from turnout.sdk import dates
from turnout.sdk.runtime import other_dags
from turnout.sdk.triggers.base import BaseTrigger, TriggerEvent

_PATH = "airflow.providers.standard.triggers.external_task"


class WorkflowTrigger(BaseTrigger):
    """Waits for the runs at some logical dates, or for some tasks or a task group within them."""

    def __init__(
        self,
        external_dag_id: str,
        *,
        logical_dates: Sequence[datetime] | None = None,
        execution_dates: Sequence[datetime] | None = None,
        run_ids: Sequence[str] | None = None,
        external_task_ids: Sequence[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Sequence[str | None] | None = None,
        skipped_states: Sequence[str | None] | None = None,
        failed_states: Sequence[str | None] | None = None,
        poke_interval: float = 2.0,
        soft_fail: bool = False,
    ) -> None:
        self.external_dag_id = external_dag_id
        self.logical_dates = list(logical_dates or execution_dates or ())
        self.run_ids = list(run_ids or ())
        self.external_task_ids = list(external_task_ids or ())
        self.external_task_group_id = external_task_group_id
        self.allowed_states = _texts(allowed_states or ["success"])
        self.skipped_states = _texts(skipped_states or ())
        self.failed_states = _texts(failed_states or ())
        self.poke_interval = poke_interval
        self.soft_fail = soft_fail

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = "external_dag_id logical_dates run_ids external_task_ids external_task_group_id allowed_states"
        names += " skipped_states failed_states poke_interval soft_fail"
        return f"{_PATH}.WorkflowTrigger", {name: getattr(self, name) for name in names.split()}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        while not (status := self.status()):
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent({"status": status})

    def status(self) -> str | None:
        """Returns "failed" or "skipped" if any state says so, "success" if all do, and None while it is undecided."""
        states = self._states()
        for status, deciding in (("failed", self.failed_states), ("skipped", self.skipped_states)):
            if any(state in deciding for found in states for state in found):
                return status
        is_done = all(found and all(state in self.allowed_states for state in found) for found in states)
        return "success" if is_done else None

    def _states(self) -> list[list[str | None]]:
        """Returns the relevant states in each awaited run. The list is empty for a run that does not exist yet."""
        dag_id, task_ids = self.external_dag_id, self.external_task_ids
        runs = [other_dags.find_run(dag_id, run_id=run_id) for run_id in self.run_ids] or [
            other_dags.find_run(dag_id, at=dates.make_aware(date).timestamp()) for date in self.logical_dates
        ]
        if self.external_task_group_id:
            known = other_dags.find_dag(dag_id) if any(runs) else None
            task_ids = [task.task_id for task in known.graph.tasks_in(self.external_task_group_id)] if known else []
        elif not task_ids:
            return [[run.state.value] if run else [] for run in runs]
        return [other_dags.task_states(run, task_ids) if run else [] for run in runs]


class TaskStateTrigger(BaseTrigger):
    """Airflow 2's trigger. It waits for one task, and gives up if no run exists a minute after `trigger_start_time`."""

    _WAIT_FOR_RUN = timedelta(minutes=1)

    def __init__(
        self,
        dag_id: str,
        execution_dates: Sequence[datetime],
        trigger_start_time: datetime,
        states: Sequence[str | None] | None = None,
        task_id: str | None = None,
        poll_interval: float = 2.0,
    ) -> None:
        self.dag_id = dag_id
        self.execution_dates = list(execution_dates)
        self.trigger_start_time = trigger_start_time
        self.states = _texts(states or ["success"])
        self.task_id = task_id
        self.poll_interval = poll_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("dag_id", "execution_dates", "trigger_start_time", "states", "task_id", "poll_interval")
        return "airflow.triggers.external_task.TaskStateTrigger", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        while not (status := self.status()):
            await asyncio.sleep(self.poll_interval)
        yield TriggerEvent({"status": status})

    def status(self) -> str | None:
        tasks = [self.task_id] if self.task_id else None
        wait = WorkflowTrigger(
            self.dag_id, logical_dates=self.execution_dates, external_task_ids=tasks, allowed_states=self.states
        )
        is_late = dates.utcnow() - dates.make_aware(self.trigger_start_time) > self._WAIT_FOR_RUN
        return wait.status() or ("timeout" if is_late and not any(wait._states()) else None)


class DagStateTrigger(BaseTrigger):
    """Waits until each of some runs is in one of the states. The event has the state of each, by its id."""

    def __init__(
        self,
        dag_id: str,
        states: Sequence[str | None],
        run_ids: Sequence[str] | None = None,
        execution_dates: Sequence[datetime] | None = None,
        poll_interval: float = 5.0,
    ) -> None:
        self.dag_id = dag_id
        self.states = _texts(states)
        self.run_ids = list(run_ids or ())
        self.execution_dates = list(execution_dates or ())
        self.poll_interval = poll_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("dag_id", "states", "run_ids", "execution_dates", "poll_interval")
        return f"{_PATH}.DagStateTrigger", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        while (reached := self.reached()) is None:
            await asyncio.sleep(self.poll_interval)
        path, arguments = self.serialize()
        yield TriggerEvent((path, arguments | reached))

    def reached(self) -> dict[str, str] | None:
        runs = [other_dags.find_run(self.dag_id, run_id=run_id) for run_id in self.run_ids] or [
            other_dags.find_run(self.dag_id, at=dates.make_aware(date).timestamp()) for date in self.execution_dates
        ]
        states = {run.run_id: run.state.value for run in runs if run and run.state in self.states}
        return states if len(states) == len(runs) else None


def _texts(states: Sequence[str | None]) -> list[str | None]:
    return [None if state is None else str(state) for state in states]

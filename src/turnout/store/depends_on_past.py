"""What depends_on_past and wait_for_downstream wait for."""

import math
import time
from typing import NamedTuple

from sqlalchemy import select

from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import RunState, TaskState
from turnout.core.topology import Topology
from turnout.store import imports
from turnout.store.db.database import Database
from turnout.store.tables import runs, tasks

_MET = [TaskState.SUCCESS, TaskState.SKIPPED, TaskState.REMOVED]


class Blocker(NamedTuple):
    """A task of the run before, which has neither succeeded nor been skipped."""

    # None for a run that was still going in Airflow when it was last imported.
    run: int | None
    run_id: str
    task_id: str
    state: TaskState
    # Whether that run waits for a scheduler, under the same max_active_runs as the run that it blocks.
    is_in_queue: bool = False


def blocker(db: Database, run: RunRecord, topology: Topology, task_id: str) -> Blocker | None:
    resources = topology.tasks[task_id].claim
    if not (resources.depends_on_past or resources.wait_for_downstream):
        return None
    query = select(runs.c.id, runs.c.run_id, runs.c.state, runs.c.backfill_id, runs.c.owner, runs.c.run_after)
    query = query.add_columns(runs.c.logical_date)
    query = query.where(runs.c.dag_id == run.dag_id, runs.c.logical_date < run.logical_date)
    if topology.graph.window.catchup:
        query = query.where(runs.c.run_type != "manual")
    before = db.execute(query.order_by(runs.c.logical_date.desc(), runs.c.id.desc()).limit(1)).first()
    if left := _left_in_airflow(db, run, before.logical_date if before else -math.inf, topology):
        return Blocker(None, left, task_id, TaskState.PENDING)
    # The first run of a backfill has no past.
    if not before or (run.backfill_id is not None and before.backfill_id != run.backfill_id):
        return None
    is_queued = before.state is RunState.QUEUED
    is_due = is_queued and before.owner == SCHEDULER and before.run_after <= time.time()
    is_in_queue = is_due and before.backfill_id == run.backfill_id
    of_before = select(tasks.c.task_id, tasks.c.state).where(tasks.c.run == before.id)
    if is_queued and not db.execute(of_before.limit(1)).first():
        return Blocker(before.id, before.run_id, task_id, TaskState.PENDING, is_in_queue)
    awaited = [task_id, *(topology.downstream[task_id] if resources.wait_for_downstream else ())]
    is_unmet = tasks.c.task_id.in_(awaited), tasks.c.state.not_in(_MET)
    unmet = db.execute(of_before.where(*is_unmet).limit(1)).first()
    return Blocker(before.id, before.run_id, unmet.task_id, unmet.state, is_in_queue) if unmet else None


def _left_in_airflow(db: Database, run: RunRecord, since: float, topology: Topology) -> str | None:
    """The run before, if that was still going in Airflow at the last import."""
    left = (
        each for each in reversed(imports.left_runs(db, run.dag_id)) if since <= each.logical_date < run.logical_date
    )
    counted = (each.run_id for each in left if each.run_type != "manual" or not topology.graph.window.catchup)
    return next(counted, None) if run.backfill_id is None else None

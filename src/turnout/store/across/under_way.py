"""The runs and tasks that have not ended, counted in groups, since one backfill or mapped task may have thousands."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import func, select

from turnout.core.graph import Resources
from turnout.core.reasons import Asked
from turnout.core.states import LAUNCHED, RunState, TaskKey, TaskState
from turnout.store.db.database import Database
from turnout.store.tables import backfills, changes, dags, runs, tasks, version_tasks

# A range, unlike "is not null", is looked up in the index of owners.
_HAS_OWNER = runs.c.owner > ""


class RunGroup(NamedTuple):
    dag_id: str
    backfill_id: int | None
    state: RunState
    owner: str
    size: int
    first: int


class TaskGroup(NamedTuple):
    """The instances of one task of one run that are in the same state. `slots` is what each needs."""

    run: int
    dag_id: str
    owner: str
    first: TaskKey
    state: TaskState
    size: int
    pool: str
    slots: int
    queue: str


class Asking(NamedTuple):
    run: int
    dag_id: str
    task: TaskKey
    subject: str


class Pauses(NamedTuple):
    # With why, if it was not a user who paused it and the DAG is in the DAGs folder.
    dags: dict[str, str | None]
    backfills: set[int]


def run_groups(db: Database, now: float) -> list[RunGroup]:
    """The oldest first. A run that was triggered for a later time is left out."""
    keys = runs.c.owner, runs.c.state, runs.c.dag_id, runs.c.backfill_id
    query = select(runs.c.dag_id, runs.c.backfill_id, runs.c.state, runs.c.owner, func.count(), func.min(runs.c.id))
    query = query.where(_HAS_OWNER, (runs.c.run_type != "manual") | (runs.c.run_after <= now)).group_by(*keys)
    found = (RunGroup(*row) for row in db.execute(query))
    return sorted((group for group in found if not group.state.finished), key=lambda group: group.first)


def task_groups(db: Database) -> list[TaskGroup]:
    """Those that hold slots of a pool or may be waiting for them, the oldest run first."""
    keys = tasks.c.run, tasks.c.task_id, tasks.c.state, tasks.c.claim
    counts = select(*keys, func.count().label("size"), func.min(tasks.c.map_index).label("first")).group_by(*keys)
    counts = counts.where(tasks.c.run.in_(select(runs.c.id).where(_HAS_OWNER)))
    each = counts.where(tasks.c.state.in_([*LAUNCHED, TaskState.SCHEDULED, TaskState.DEFERRED])).subquery()
    spec = version_tasks.c
    query = select(each, runs.c.dag_id, runs.c.owner, spec.pool, spec.pool_slots, spec.queue)
    query = query.join_from(each, runs, runs.c.id == each.c.run)
    query = query.join(version_tasks, (spec.version_id == runs.c.version_id) & (spec.task_id == each.c.task_id))
    groups = []
    for run, task_id, state, own, size, index, dag_id, owner, pool, slots, queue in db.execute(query):
        claim = own or Resources(pool, slots, queue=queue)
        needs = claim.pool, claim.slots, claim.queue
        groups.append(TaskGroup(run, dag_id, owner, TaskKey(task_id, index), state, size, *needs))
    return sorted(groups)


def questions(db: Database) -> list[Asking]:
    """The tasks that wait for a person, the oldest run first."""
    keys = tasks.c.run, tasks.c.task_id, tasks.c.map_index
    query = select(*keys, runs.c.dag_id, tasks.c.reason).join_from(tasks, runs).order_by(*keys)
    query = query.where(
        tasks.c.run.in_(select(runs.c.id).where(_HAS_OWNER).correlate(None)), tasks.c.state == TaskState.AWAITING_INPUT
    )
    return [
        Asking(run, dag_id, TaskKey(task_id, index), reason.subject if isinstance(reason, Asked) else "")
        for run, task_id, index, dag_id, reason in db.execute(query)
    ]


def last_changes(db: Database, run_ids: Collection[int]) -> dict[tuple[int, str | None], float]:
    """When each task of these runs last changed its state. With no task, it is the run's own."""
    keys = changes.c.run, changes.c.task_id
    rows = db.execute(select(*keys, func.max(changes.c.at)).where(changes.c.run.in_(run_ids)).group_by(*keys))
    return {(run, task_id): at for run, task_id, at in rows}


def pauses(db: Database) -> Pauses:
    paused = db.execute(select(dags.c.dag_id, dags.c.is_active, dags.c.paused_because).where(dags.c.is_paused))
    return Pauses(
        {dag_id: because if is_active else None for dag_id, is_active, because in paused},
        set(db.execute(select(backfills.c.id).where(backfills.c.is_paused)).scalars()),
    )


def dags_using_pool(db: Database, pool: str) -> list[str]:
    query = select(dags.c.dag_id).join(version_tasks, version_tasks.c.version_id == dags.c.version_id).distinct()
    return sorted(db.execute(query.where(dags.c.is_active, version_tasks.c.pool == pool)).scalars())

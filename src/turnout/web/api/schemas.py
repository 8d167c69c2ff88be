"""Runs and task instances as Airflow's clients expect them."""

import uuid
from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any

from pydantic import BaseModel, Field

from turnout.analysis.summary import hidden_failures
from turnout.analysis.wording import brief
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import TaskSpec
from turnout.core.priorities import priorities
from turnout.core.records import RunRecord, date_of, seconds_between
from turnout.core.states import UNMAPPED, RunState
from turnout.core.topology import Topology
from turnout.store import page_queries, snapshots, versions
from turnout.store.db.database import Database
from turnout.store.task_data import rendered
from turnout.web import values

_REASON = "Turnout's own: completes 'it is in this state because ...'."

PreviousNote = Annotated[str | None, Field(description="Turnout's own: gives 409 if the note is no longer this one.")]


class DagVersion(BaseModel):
    id: uuid.UUID
    version_number: int = Field(description="It rises with each version of a DAG, though not by one.")
    dag_id: str
    dag_display_name: str
    created_at: datetime | None
    bundle_name: str
    bundle_version: str | None


class DagRun(BaseModel):
    dag_run_id: str
    dag_id: str
    dag_display_name: str
    run_type: str
    state: RunState
    logical_date: datetime | None
    run_after: datetime | None
    queued_at: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    duration: float | None
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    triggered_by: str | None
    triggering_user_name: str | None
    conf: dict[str, Any]
    note: str | None
    dag_versions: list[DagVersion]
    bundle_version: str | None
    reason: str | None = Field(description=_REASON)
    has_failed_tasks: bool = Field(description="Turnout's own: true for a run that succeeded although tasks failed.")
    warning: str | None = Field(default=None, description="Turnout's own, and set only in the reply to a trigger.")


class TaskInstance(BaseModel):
    id: uuid.UUID
    task_id: str
    task_display_name: str
    dag_id: str
    dag_display_name: str
    dag_run_id: str
    map_index: int
    rendered_map_index: str | None
    state: str | None
    logical_date: datetime | None
    run_after: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    duration: float | None
    try_number: int
    max_tries: int
    pool: str
    pool_slots: int
    queue: str
    priority_weight: int | None
    operator: str
    operator_name: str
    executor_config: str = "{}"
    rendered_fields: dict[str, Any]
    note: str | None
    dag_version: DagVersion
    reason: str | None = Field(description=_REASON)


class TaskInstances(BaseModel):
    task_instances: list[TaskInstance]
    total_entries: int | None
    next_cursor: str | None = None
    # These are Turnout's own, and only a dry run sets them.
    also_run: list[TaskInstance] | None = Field(default=None, description="The tasks that a marking would let run.")
    removed: list[TaskInstance] | None = Field(default=None, description="The tasks that the run's next version lacks.")
    preview_token: str | None = Field(
        default=None, description="A real request that has it does just this, or gives 409."
    )


class Serializer:
    """Converts records to their schemas, for one request. It caches what many runs or tasks have in common."""

    def __init__(self, db: Database) -> None:
        self._version = cache(partial(_version, db))
        self._tasks_of = cache(partial(_specs_and_weights, db))
        self._notes = cache(partial(page_queries.notes, db))
        self._names = cache(lambda run, task_id: rendered.names(db, run, [task_id]))
        self._fields = partial(rendered.fields, db)

    def run(self, run: RunRecord) -> DagRun:
        return DagRun(
            dag_run_id=run.run_id,
            dag_id=run.dag_id,
            dag_display_name=run.dag_id,
            run_type=run.run_type,
            state=run.state,
            logical_date=date_of(run.logical_date),
            run_after=date_of(run.run_after),
            queued_at=date_of(run.queued_at),
            start_date=date_of(run.started_at),
            end_date=date_of(run.ended_at),
            duration=seconds_between(run.started_at, run.ended_at),
            data_interval_start=date_of(run.interval_start),
            data_interval_end=date_of(run.interval_end),
            triggered_by=run.triggered_by or None,
            triggering_user_name=run.user,
            conf=values.conf_of(run),
            note=run.note,
            dag_versions=[self._version(run.dag_id, run.version_id)],
            bundle_version=self._version(run.dag_id, run.version_id).bundle_version,
            reason=brief(run.reason) if run.reason else None,
            has_failed_tasks=bool(hidden_failures(run)),
        )

    def task(self, run: RunRecord, task: TaskInstanceRecord) -> TaskInstance:
        specs, weights = self._tasks_of(run.version_id)
        # A run that was cleared may have moved to a version without this task.
        spec = specs.get(task.task_id) or TaskSpec(task_id=task.task_id)
        fields = self._fields(run.id, task.key) if task.launch else None
        name = (
            None if task.map_index == UNMAPPED else self._names(run.id, task.task_id).get(task.key, str(task.map_index))
        )
        return TaskInstance(
            id=_id_of("task", run.id, task.key, task.try_number),
            task_id=task.task_id,
            task_display_name=task.task_id,
            dag_id=run.dag_id,
            dag_display_name=run.dag_id,
            dag_run_id=run.run_id,
            map_index=task.map_index,
            rendered_map_index=name,
            rendered_fields=fields.values if fields and fields.try_number == task.try_number else {},
            state=task.state.public,
            logical_date=date_of(run.logical_date),
            run_after=date_of(run.run_after),
            start_date=date_of(task.started_at),
            end_date=date_of(task.ended_at),
            duration=seconds_between(task.started_at, task.ended_at),
            try_number=task.try_number,
            max_tries=task.max_tries,
            pool=(task.claim or spec.claim).pool,
            pool_slots=(task.claim or spec.claim).slots,
            queue=(task.claim or spec.claim).queue,
            priority_weight=task.claim.weight if task.claim else weights.get(task.task_id),
            operator=spec.operator,
            operator_name=spec.operator,
            note=self._notes(run.id).get(task.key) or None,
            dag_version=self._version(run.dag_id, run.version_id),
            reason=brief(task.reason) if task.reason else None,
        )

    def tasks(self, found: list[tuple[RunRecord, TaskInstanceRecord]]) -> TaskInstances:
        return TaskInstances(task_instances=[self.task(*each) for each in found], total_entries=len(found))


def _version(db: Database, dag_id: str, version_id: int) -> DagVersion:
    file = versions.file_of(db, version_id)
    return DagVersion(
        id=_id_of("version", version_id),
        version_number=version_id,
        dag_id=dag_id,
        dag_display_name=dag_id,
        created_at=date_of(page_queries.version_made_at(db, version_id)),
        bundle_name=file.source,
        bundle_version=snapshots.commit_of(db, file.snapshot),
    )


def _specs_and_weights(db: Database, version_id: int) -> tuple[dict[str, TaskSpec], dict[str, int]]:
    topology = Topology(versions.load(db, version_id).graph)
    return topology.tasks, {task_id: priority.weight for task_id, priority in priorities(topology).items()}


def _id_of(*parts: object) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, "/".join(map(str, parts)))

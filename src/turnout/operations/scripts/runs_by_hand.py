"""Runs whose tasks a test runs itself, one at a time, by ti.run(). They have no owner, so no scheduler takes them."""

from collections.abc import Mapping

from turnout.control import owners, submit
from turnout.control.run_request import refuse_reserved_id
from turnout.core import reasons
from turnout.core.errors import AlreadyExists, UserError
from turnout.core.events import Change, Step, TaskInstanceRecord
from turnout.core.graph import Graph
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.core.task_requests import PushXCom
from turnout.runner.ipc.script_protocol import BeginTry, CreateRun, EndTry
from turnout.store import dags, runs, versions, xcoms
from turnout.store.db.database import Database
from turnout.store.write_batch import WriteBatch


def create(db: Database, request: CreateRun) -> RunRecord:
    """A queued run of a DAG in the folder is for the scheduler, as any other is."""
    graph, file, record = request.graph, request.file, request.run
    with db.transaction():
        if runs.get(db, graph.dag_id, record.run_id) or runs.find(db, graph.dag_id, at=record.logical_date, limit=1):
            raise AlreadyExists(f"{graph.dag_id} already has a run with the id or date of {record.run_id}.")
        known = dags.get(db, graph.dag_id)
        record.owner = SCHEDULER if known and known.is_active and record.state is RunState.QUEUED else None
        if record.owner and record.run_type == "manual":
            refuse_reserved_id(record.run_id)
        record.version_id = versions.save(db, graph, file).id
        record.triggered_by, record.reason = "test", reasons.Triggered("test")
        if record.state is not RunState.QUEUED:
            record.started_at = record.started_at or record.queued_at
            record.ended_at = record.queued_at if record.state.finished else None
        runs.add(db, record)
        if not record.owner:
            _add_missing_tasks(db, graph, record)
    owners.wake(SCHEDULER)
    return record


def begin_try(db: Database, request: BeginTry) -> tuple[RunRecord, TaskInstanceRecord]:
    """The run goes on with the DAG as it is now, to which the test may have added tasks."""
    graph, file, run_id, key = request.graph, request.file, request.run_id, request.task
    with db.transaction():
        if not (record := runs.get(db, graph.dag_id, run_id)):
            raise UserError(f"{graph.dag_id} has no run {run_id}. dag.create_dagrun() makes one.")
        if submit.holder_of(record):
            raise UserError(f"The run {run_id} is under way, so its tasks cannot be run by hand.")
        runs.update(db, record, version_id=versions.save(db, graph, file).id, owner=None)
        _add_missing_tasks(db, graph, record)
        instance = runs.instance(db, record.id, key) or TaskInstanceRecord(task_id=key.task_id, map_index=key.map_index)
        instance.try_number += 1
        instance.started_at, instance.ended_at = request.at, None
        moves = {instance.key: (instance, TaskState.RUNNING, reasons.Started())}
        _store(db, record, Step(cleared=[key]), moves, request.at)
    return record, instance


def end_try(db: Database, request: EndTry) -> None:
    run, instance, reason = request.run, request.instance, request.reason
    moves = {instance.key: (instance, request.state, reason)}
    if isinstance(reason, reasons.Decided):
        skipped = reasons.SkippedBy(instance.key, reason.how, reason.returned)
        moves |= {each.key: (each, TaskState.SKIPPED, skipped) for each in runs.instances(db, run.id, reason.skips)}
    with db.transaction():
        _store(db, run, Step(), moves, request.at)
        for key, value in request.xcoms.items():
            xcoms.push(db, run.id, PushXCom(instance.key, key, value), request.at)


def _add_missing_tasks(db: Database, graph: Graph, run: RunRecord) -> None:
    stored = {instance.task_id for instance in runs.instances(db, run.id)}
    added = [
        TaskInstanceRecord(task_id=task.task_id, max_tries=task.retry.times)
        for task in graph.tasks
        if task.task_id not in stored
    ]
    _store(db, run, Step(touched={instance.key: instance for instance in added}), {}, run.queued_at)


def _store(
    db: Database,
    run: RunRecord,
    step: Step,
    moves: Mapping[TaskKey, tuple[TaskInstanceRecord, TaskState, reasons.Reason]],
    now: float,
) -> None:
    batch = WriteBatch(db)
    for key, (instance, state, reason) in moves.items():
        instance.state, instance.reason, instance.ended_at = state, reason, None if state is TaskState.RUNNING else now
        step.touched[key] = instance
        step.changes.append(Change(key, instance.try_number, state, reason, now))
    batch.record(run, step)
    batch.commit()

"""The runs that tasks start: by TriggerDagRunOperator, or for a subdag."""

import json
import time
from datetime import UTC, datetime

from msgspec.structs import replace

from turnout.control import create_run, submit
from turnout.control.run_request import RunRequest
from turnout.core import events, reasons
from turnout.core.errors import UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import SCHEDULER
from turnout.core.states import FAILURES, RunState, TaskKey, TaskState
from turnout.core.task_requests import RunSubDag, TriggeredRun, TriggerRun
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.store.versions import Version


def start(db: Database, version: Version, request: TriggerRun | RunSubDag) -> TriggeredRun:
    """It never waits for a run's owner, since that may be the very process that is handling the request."""
    return _run_subdag(db, version, request) if isinstance(request, RunSubDag) else _trigger(db, version, request)


def _trigger(db: Database, version: Version, request: TriggerRun) -> TriggeredRun:
    with db.transaction():
        same_date = runs.find(db, request.dag_id, at=request.logical_date, limit=1)
        if not (earlier := runs.get(db, request.dag_id, request.run_id) or next(iter(same_date), None)):
            date, run_after = (datetime.fromtimestamp(each, UTC) for each in (request.logical_date, request.run_after))
            conf, note = json.loads(request.conf), request.note
            new = RunRequest(
                conf,
                date,
                request.run_id,
                "operator",
                run_after=run_after,
                note=note,
                conf_secrets=request.conf_secrets,
                source=request.source,
            )
            return TriggeredRun(create_run.create(db, version, new, SCHEDULER).run_id)
        if request.reset:
            runs.update(db, earlier, conf=request.conf, conf_secrets=request.conf_secrets)
    if request.reset:
        everything = {TaskKey(instance.task_id) for instance in runs.instances(db, earlier.id)}
        own = events.Resume(earlier.version_id, is_pinned=True) if version.graph.reruns_on_latest is False else None
        submit.submit(db, earlier, events.Clear(tuple(everything), resume=own), wait=False)
    return TriggeredRun(earlier.run_id, existed=True)


def _run_subdag(db: Database, version: Version, request: RunSubDag) -> TriggeredRun:
    """The run has the id, type and dates of its parent's. A later try of the task clears what failed in it."""
    with db.transaction():
        if not (parent := runs.get(db, request.parent_dag_id, request.run_id)):
            raise UserError(f"The run {request.run_id} of {request.parent_dag_id} has been deleted.")
        earlier = runs.get(db, request.dag_id, request.run_id)
        if earlier and earlier.queued_at < parent.queued_at and earlier.state.finished and not earlier.owner:
            # It belonged to a run of the same id, which has been deleted.
            runs.delete(db, [earlier.id])
            earlier = None
        if not earlier:
            record = replace(parent, id=0, dag_id=request.dag_id, version_id=version.id, conf=request.conf)
            record.reason, record.triggered_by = reasons.Triggered("operator", request.source), "operator"
            record.state, record.queued_at, record.owner = RunState.QUEUED, time.time(), SCHEDULER
            record.started_at = record.ended_at = record.backfill_id = record.note = None
            runs.add(db, record)
            return TriggeredRun(record.run_id)
        if earlier.state is RunState.QUEUED and not earlier.owner:
            runs.update(db, earlier, owner=SCHEDULER)
    if earlier.state is RunState.FAILED:
        keys = tuple(each.key for each in runs.tasks_of(db, earlier) if _is_undone(each))
        submit.submit(db, earlier, events.Clear(keys, with_subdags=False) if keys else events.QueueRun(), wait=False)
    return TriggeredRun(earlier.run_id, existed=True)


def _is_undone(task: TaskInstanceRecord) -> bool:
    was_cut_off = task.state is TaskState.SKIPPED and isinstance(task.reason, reasons.Halt | reasons.Marked)
    return task.state in FAILURES or was_cut_off

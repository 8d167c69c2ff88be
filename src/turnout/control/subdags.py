"""The run of a subdag. It has the id, type and dates of its parent's run."""

import time

from msgspec.structs import replace

from turnout.control import submit
from turnout.core import events, reasons
from turnout.core.errors import UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import SCHEDULER
from turnout.core.states import FAILURES, RunState, TaskState
from turnout.core.task_requests import RunSubDag, TriggeredRun
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.store.versions import Version


def run(db: Database, version: Version, question: RunSubDag) -> TriggeredRun:
    """Makes the run or, for a later try of the task, has it do again what failed."""
    with db.transaction():
        if not (parent := runs.get(db, question.parent_dag_id, question.run_id)):
            raise UserError(f"The run {question.run_id} of {question.parent_dag_id} has been deleted.")
        earlier = runs.get(db, question.dag_id, question.run_id)
        if earlier and earlier.queued_at < parent.queued_at and earlier.state.finished and not earlier.owner:
            # It belonged to a run of the same id, which has been deleted.
            runs.delete(db, [earlier.id])
            earlier = None
        if not earlier:
            record = replace(parent, id=0, dag_id=question.dag_id, version_id=version.id, conf=question.conf)
            record.state, record.reason, record.triggered_by = (
                RunState.QUEUED,
                reasons.Triggered("operator"),
                "operator",
            )
            record.queued_at, record.owner = time.time(), SCHEDULER
            record.started_at = record.ended_at = record.backfill_id = record.note = None
            runs.add(db, record)
            return TriggeredRun(record.run_id)
        if earlier.state is RunState.QUEUED and not earlier.owner:
            runs.update(db, earlier, owner=SCHEDULER)
    if earlier.state is RunState.FAILED:
        keys = tuple(each.key for each in runs.tasks_of(db, earlier) if _is_undone(each))
        # The asker may be the run's own scheduler, which must not wait for itself.
        submit.submit(db, earlier, events.Clear(keys, with_subdags=False) if keys else events.QueueRun(), wait=False)
    return TriggeredRun(earlier.run_id, existed=True)


def _is_undone(task: TaskInstanceRecord) -> bool:
    was_cut_off = task.state is TaskState.SKIPPED and isinstance(task.reason, reasons.Halt | reasons.Marked)
    return task.state in FAILURES or was_cut_off

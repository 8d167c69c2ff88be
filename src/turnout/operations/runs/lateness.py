"""Where the time of a stored run went. No DAG file is imported."""

import time

from turnout.analysis.timing import critical_path
from turnout.analysis.timing.critical_path import EarlierRun
from turnout.analysis.timing.report import LatenessReport
from turnout.analysis.why import missed_deadlines
from turnout.analysis.why.evidence import Evidence
from turnout.core.records import RunRecord
from turnout.core.states import RunState
from turnout.operations.runs import explain
from turnout.operations.runs.stored_evidence import evidence_of
from turnout.store import changes, runs
from turnout.store.alerts import misses
from turnout.store.db.database import Database

_USUAL_RUNS = 10
# With more tasks on the path, all changes of a run are read.
_MOST_NAMED_TASKS = 1000


def report(db: Database, run: RunRecord, task_id: str | None = None, map_index: int | None = None) -> LatenessReport:
    """The critical path to a task or, without one, to the end of the run."""
    return of_evidence(db, run, evidence_of(db, run), task_id, map_index)


def of_evidence(
    db: Database,
    run: RunRecord,
    evidence: Evidence,
    task_id: str | None = None,
    map_index: int | None = None,
    *,
    most_changes: int | None = None,
) -> LatenessReport:
    """With `most_changes`, a large run is compared with only as many earlier runs as have about that many changes."""
    ends = evidence.table if task_id is None else explain.instances_named(db, run, evidence, task_id, map_index)
    steps = critical_path.find(run, evidence, ends, time.time())
    task_ids = {step.key.task_id for step in steps if step.key}
    wanted = task_ids if len(task_ids) <= _MOST_NAMED_TASKS else None
    records = runs.find(db, run.dag_id, states=[RunState.SUCCESS], until=run.logical_date, limit=_USUAL_RUNS + 1)
    others = [each for each in records if each.id != run.id][:_USUAL_RUNS]
    if most_changes:
        changes_each = sum(not each.key or each.key.task_id in task_ids for each in evidence.history)
        others = others[: max(most_changes // max(changes_each, 1), 1)]
    earlier = [EarlierRun(each, changes.of_run(db, each.id, wanted)) for each in others]
    missed = (each for each in misses.of_run(db, run.id) if task_id is None or each.task_id == task_id)
    steps = critical_path.with_usual(steps, evidence.topology, earlier)
    return LatenessReport(
        evidence.name, steps, len(earlier), tuple(missed_deadlines.sentences(missed, evidence.reader))
    )

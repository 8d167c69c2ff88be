"""Why a stored run, or a task of it, is in its state. No DAG file is imported."""

from collections.abc import Iterator
from dataclasses import replace

from turnout.analysis.why import missed_deadlines, tracing
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.explanation import Explanation
from turnout.analysis.why.reader import PLAIN, Reader
from turnout.core.errors import NotFound, UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.reasons import Raised
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, TaskState
from turnout.core.task_requests import Explained, ExplainRun
from turnout.operations.dags import health, stored
from turnout.operations.dependencies import asset_waits, of_runs
from turnout.operations.dependencies.crossing import Crossing
from turnout.operations.runs import blockers, try_versions
from turnout.operations.runs.stored_evidence import evidence_of
from turnout.store import dags, runs
from turnout.store.alerts import deadlines, misses
from turnout.store.db.database import Database
from turnout.store.task_data import rendered

_MOST_NAMES = 5


def explain(
    db: Database,
    run: RunRecord,
    task_id: str | None = None,
    map_index: int | None = None,
    reader: Reader = PLAIN,
    *,
    with_next_run: bool = False,
) -> Explanation:
    """Without a task or a group, it explains the run. Without an index, it explains all indexes of a mapped task."""
    evidence = evidence_of(db, run, reader)
    explanation = _explain(db, run, evidence, task_id, map_index)
    task_ids = None if task_id is None else {each.task_id for each in evidence.in_group(task_id)} or {task_id}
    return _with_the_rest(db, run, evidence, explanation, task_ids, map_index, with_next_run)


def no_run(db: Database, dag_id: str, date: float | None = None, reader: Reader = PLAIN) -> Explanation:
    """Why the DAG has no run with this logical date or, without one, why its next run has not been made."""
    explanation = Explanation((Crossing(db, reader).no_run(dag_id, date),))
    found = (each.message for each in health.find_problems(db, dag_id))
    return replace(explanation, problems=tuple(each for each in found if each not in str(explanation)))


def across_dags(
    db: Database,
    run: RunRecord,
    evidence: Evidence,
    explanation: Explanation,
    task_ids: set[str] | None,
    map_index: int | None = None,
    with_next_run: bool = False,
) -> Explanation:
    """Follows an explanation's causes into other runs, and says what ties the run or these tasks to others."""
    reader, crossing = evidence.reader, Crossing(db, evidence.reader)
    if task_ids is None:
        ties = of_runs.of_run(db, reader, run)
    else:
        # A task that has not started may be behind a sensor.
        behind = {key.task_id for key in explanation.own_tasks} - task_ids
        ties = of_runs.of_tasks(db, reader, run, task_ids, map_index)
        ties += of_runs.waits_and_triggers(db, reader, run, behind) if behind else ()
    causes = crossing.follow(run, evidence, explanation.causes)
    dag = dags.get(db, run.dag_id) if with_next_run and run.state.finished else None
    next_run = crossing.no_run(run.dag_id) if dag and crossing.is_held(dag) else None
    return replace(explanation, causes=causes, dependencies=tuple(filter(crossing.may_tell, ties)), next_run=next_run)


def for_alert(db: Database, request: ExplainRun) -> Explained:
    """The text crosses DAGs. The root stays within the run, since it stands for the exception of one of its tasks."""
    if not (run := runs.by_id(db, request.run)):
        raise UserError("The run has been deleted.")
    if request.behind:
        causes = Crossing(db).awaited_by(run, request.behind)
        return Explained("\n".join(f"  {line}" for cause in causes for line in cause.lines()))
    evidence, task_ids = evidence_of(db, run), set(request.task_ids or ())
    named = [each for each in evidence.table if each.task_id in task_ids]
    explanation = tracing.of_tasks(evidence, named) if named else tracing.of_run(evidence)
    text = str(_with_the_rest(db, run, evidence, explanation, task_ids or None, None))
    # What the run's state follows from is in the first cause. Later ones are about its other tasks.
    roots = [cause for _, cause in explanation.causes[0].walk() if cause.is_root]
    root = next((each for each in roots if each.state is TaskState.FAILED), roots[0] if roots else None)
    reason = task.reason if root and root.tasks and (task := evidence.table.get(root.tasks[0])) else None
    return Explained(text, root.text if root else None, reason if isinstance(reason, Raised) else None)


def _with_the_rest(
    db: Database,
    run: RunRecord,
    evidence: Evidence,
    explanation: Explanation,
    task_ids: set[str] | None,
    map_index: int | None,
    with_next_run: bool = False,
) -> Explanation:
    """Adds what bears on the run or on these tasks, and is no cause of their states."""
    history = [
        each
        for each in evidence.history
        if each.key and (not task_ids or each.key.task_id in task_ids) and map_index in (None, each.key.map_index)
    ]
    missed = (each for each in misses.of_run(db, run.id) if not task_ids or each.task_id in task_ids)
    explanation = across_dags(db, run, evidence, explanation, task_ids, map_index, with_next_run)
    wait = asset_waits.of_dag(db, dags.get(db, run.dag_id)) if task_ids is None else None
    if wait and explanation.next_run:
        wait = explanation.next_run.sentence
    return replace(
        explanation,
        code_changes=tuple(try_versions.changes_between_tries(db, history)),
        problems=tuple(each for each in _problems(db, run, evidence.reader) if each not in str(explanation)),
        missed_deadlines=tuple(missed_deadlines.sentences(missed, evidence.reader)),
        index_names=_index_names(db, run, explanation),
        dependencies=(*explanation.dependencies, *filter(None, [wait])),
    )


def _index_names(db: Database, run: RunRecord, explanation: Explanation) -> tuple[str, ...]:
    mapped = [key for key in explanation.own_tasks if key.map_index != UNMAPPED]
    names = rendered.names(db, run.id, {key.task_id for key in mapped}) if mapped else {}
    return tuple(f"{key} is named {names[key]!r}." for key in mapped if key in names)[:_MOST_NAMES]


def _problems(db: Database, run: RunRecord, reader: Reader) -> Iterator[str]:
    yield from (each.message for each in health.find_problems(db, run.dag_id))
    if (dag := dags.get(db, run.dag_id)) and dag.paused_because:
        yield blockers.of_pause(dag, reader)
    if pending := deadlines.get(db, run.id):
        yield from (missed_deadlines.no_time(each) for each in pending.timers if each.error)


def _explain(
    db: Database, run: RunRecord, evidence: Evidence, task_id: str | None, map_index: int | None
) -> Explanation:
    if task_id is None:
        return tracing.of_run(evidence)
    if map_index is None and evidence.in_group(task_id):
        return tracing.of_group(evidence, task_id)
    removed = [each for each in evidence.removed if each.task_id == task_id and map_index in (None, each.map_index)]
    if removed and (map_index is not None or task_id not in evidence.topology.tasks):
        return tracing.of_removed(removed)
    return tracing.of_tasks(evidence, instances_named(db, run, evidence, task_id, map_index))


def instances_named(
    db: Database, run: RunRecord, evidence: Evidence, task_id: str, map_index: int | None
) -> list[TaskInstanceRecord]:
    """The name may be that of a task group. An index is then that of a mapped group."""
    if group := evidence.in_group(task_id):
        if not (found := [each for each in group if map_index in (None, each.map_index)]):
            raise NotFound(f"No task in the group {task_id} has the index {map_index} in this run.")
        return found
    stored.task_or_group(evidence.topology.graph, task_id)
    return evidence.of(task_id) if map_index is None else [stored.task(db, run, task_id, map_index, "--map-index")]

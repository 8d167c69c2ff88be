"""Why a stored run, or a task of it, is in its state. No DAG file is imported."""

from collections.abc import Iterator
from dataclasses import replace

from turnout.analysis.why import missed_deadlines, tracing
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.explanation import Explanation, Sentence
from turnout.core.errors import UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.reasons import Raised
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, TaskState
from turnout.core.task_requests import Explained, ExplainRun
from turnout.core.topology import Topology
from turnout.operations.dags import health, stored
from turnout.operations.dependencies import asset_waits, of_runs
from turnout.operations.runs import blockers, try_versions
from turnout.store import changes, dags, runs, versions
from turnout.store.alerts import deadlines, misses
from turnout.store.db.database import Database
from turnout.store.task_data import rendered

_MOST_NAMES = 5


def explain(db: Database, run: RunRecord, task_id: str | None = None, map_index: int | None = None) -> Explanation:
    """Without a task, it explains the run itself. Without an index, it explains all indexes of a mapped task."""
    evidence = evidence_of(db, run)
    explanation = _explain(db, run, evidence, task_id, map_index)
    return _with_the_rest(db, run, evidence, explanation, None if task_id is None else {task_id}, map_index)


def for_alert(db: Database, request: ExplainRun) -> Explained:
    if not (run := runs.by_id(db, request.run)):
        raise UserError("The run has been deleted.")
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
) -> Explanation:
    """Adds what bears on the run or on these tasks, and is no cause of their states."""
    history = [
        each
        for each in evidence.history
        if each.key and (not task_ids or each.key.task_id in task_ids) and map_index in (None, each.key.map_index)
    ]
    missed = (each for each in misses.of_run(db, run.id) if not task_ids or each.task_id in task_ids)
    return replace(
        explanation,
        code_changes=tuple(try_versions.changes_between_tries(db, history)),
        problems=tuple(each for each in _problems(db, run) if each not in str(explanation)),
        missed_deadlines=tuple(missed_deadlines.sentences(missed)),
        index_names=_index_names(db, run, explanation),
        dependencies=tuple(_dependencies(db, run, explanation, task_ids, map_index)),
    )


def _dependencies(
    db: Database, run: RunRecord, explanation: Explanation, task_ids: set[str] | None, map_index: int | None
) -> list[Sentence]:
    if task_ids is None:
        return [*of_runs.of_run(db, run), *filter(None, [asset_waits.of_dag(db, dags.get(db, run.dag_id))])]
    # A task that has not started may be behind a sensor.
    behind = {key.task_id for depth, cause in explanation.walk() if depth for key in cause.tasks} - task_ids
    return [*of_runs.of_tasks(db, run, task_ids, map_index), *of_runs.waits_and_triggers(db, run, behind)]


def _index_names(db: Database, run: RunRecord, explanation: Explanation) -> tuple[str, ...]:
    mapped = dict.fromkeys(key for _, cause in explanation.walk() for key in cause.tasks if key.map_index != UNMAPPED)
    names = rendered.names(db, run.id, {key.task_id for key in mapped}) if mapped else {}
    return tuple(f"{key} is named {names[key]!r}." for key in mapped if key in names)[:_MOST_NAMES]


def _problems(db: Database, run: RunRecord) -> Iterator[str]:
    yield from (each.message for each in health.find_problems(db, run.dag_id))
    if (dag := dags.get(db, run.dag_id)) and dag.paused_because:
        yield blockers.of_pause(dag)
    if pending := deadlines.get(db, run.id):
        yield from (missed_deadlines.no_time(each) for each in pending.timers if each.error)


def _explain(
    db: Database, run: RunRecord, evidence: Evidence, task_id: str | None, map_index: int | None
) -> Explanation:
    if task_id is None:
        return tracing.of_run(evidence)
    removed = [each for each in evidence.removed if each.task_id == task_id and map_index in (None, each.map_index)]
    if removed and (map_index is not None or task_id not in evidence.topology.tasks):
        return tracing.of_removed(removed)
    return tracing.of_tasks(evidence, instances_named(db, run, evidence, task_id, map_index))


def instances_named(
    db: Database, run: RunRecord, evidence: Evidence, task_id: str, map_index: int | None
) -> list[TaskInstanceRecord]:
    stored.task_spec(evidence.topology.graph, task_id)
    return evidence.of(task_id) if map_index is None else [stored.task(db, run, task_id, map_index, "--map-index")]


def evidence_of(db: Database, run: RunRecord) -> Evidence:
    _, graph, file = versions.load(db, run.version_id)
    topology = Topology(graph)
    return Evidence(
        topology,
        f"The run {run.run_id} of {run.dag_id}",
        run.state,
        run.reason,
        runs.instances(db, run.id),
        changes.of_run(db, run.id),
        file,
        blockers.of_run(db, run, graph),
        blockers.of_tasks(db, run, topology),
    )

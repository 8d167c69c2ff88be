"""Why a stored run, or a task of it, is in its state. No DAG file is imported."""

from dataclasses import replace

from turnout.analysis.why import tracing
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.explanation import Explanation
from turnout.core.records import RunRecord
from turnout.core.topology import Topology
from turnout.operations.dags import health, stored
from turnout.operations.runs import blockers, try_versions
from turnout.store import changes, runs, versions
from turnout.store.db.database import Database


def explain(db: Database, run: RunRecord, task_id: str | None = None, map_index: int | None = None) -> Explanation:
    """Without a task, it explains the run itself. Without an index, it explains all indexes of a mapped task."""
    evidence = evidence_of(db, run)
    explanation = _explain(db, run, evidence, task_id, map_index)
    problems = (each.message for each in health.find_problems(db, run.dag_id))
    history = [
        each
        for each in evidence.history
        if each.key and task_id in (None, each.key.task_id) and map_index in (None, each.key.map_index)
    ]
    return replace(
        explanation,
        code_changes=tuple(try_versions.changes_between_tries(db, history)),
        problems=tuple(each for each in problems if each not in str(explanation)),
    )


def _explain(
    db: Database, run: RunRecord, evidence: Evidence, task_id: str | None, map_index: int | None
) -> Explanation:
    if task_id is None:
        return tracing.of_run(evidence)
    removed = [each for each in evidence.removed if each.task_id == task_id and map_index in (None, each.map_index)]
    if removed and (map_index is not None or task_id not in evidence.topology.tasks):
        return tracing.of_removed(removed)
    stored.task_spec(evidence.topology.graph, task_id)
    named = evidence.of(task_id) if map_index is None else [stored.task(db, run, task_id, map_index, "--map-index")]
    return tracing.of_tasks(evidence, named)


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

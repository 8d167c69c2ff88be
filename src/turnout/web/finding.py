"""From the names in a request to what is stored. The DAGs folder is the scheduler's to read."""

from turnout.core.errors import did_you_mean
from turnout.core.events import Instance
from turnout.core.graph import Graph, TaskSpec
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, TaskKey
from turnout.operations import catalog
from turnout.operations.inspecting import Inspection
from turnout.operations.names import Missing
from turnout.store import browsing, dags, runs, versions
from turnout.store.dags import DagRecord
from turnout.store.database import Database
from turnout.store.versions import Version
from turnout.web.resources import Resources


def dag(db: Database, dag_id: str) -> DagRecord:
    if not (found := dags.get(db, dag_id)):
        raise _no_dag(db, dag_id)
    return found


def active_dag(db: Database, dag_id: str) -> DagRecord:
    if not (found := dag(db, dag_id)).is_active:
        raise Missing(f"No file in the DAGs folder defines {dag_id} any longer.")
    return found


def version(db: Database, dag_id: str) -> Version:
    """As its file last defined it or, for a DAG from outside the DAGs folder, as it last ran."""
    if not (known := dags.get(db, dag_id) or runs.latest(db, dag_id)):
        raise _no_dag(db, dag_id)
    return versions.load(db, known.version_id)


def inspection(db: Database, shared: Resources, of: Version) -> Inspection:
    return shared.inspector.inspect(browsing.digests(db, [of.id])[of.id], of)


def run(db: Database, dag_id: str, run_id: str) -> RunRecord:
    if not (found := runs.get(db, dag_id, run_id)):
        version(db, dag_id)
        raise Missing(f"{dag_id} has no run {run_id!r}.")
    return found


def spec(graph: Graph, task_id: str) -> TaskSpec:
    if not (found := next((task for task in graph.tasks if task.task_id == task_id), None)):
        hint = did_you_mean(task_id, (task.task_id for task in graph.tasks))
        raise Missing(f"{graph.dag_id} has no task {task_id!r}.{hint}")
    return found


def instances(db: Database, of: RunRecord, task_id: str) -> list[Instance]:
    """Every index of the task."""
    if not (found := [each for each in catalog.tasks_of(db, of) if each.task_id == task_id]):
        raise Missing(f"The run {of.run_id} of {of.dag_id} has no task {task_id!r}.")
    return found


def task(db: Database, of: RunRecord, task_id: str, map_index: int) -> Instance:
    if stored := runs.instance(db, of.id, TaskKey(task_id, map_index)):
        return stored
    last = instances(db, of, task_id)[-1]
    if last.map_index == map_index:
        return last
    if last.map_index == UNMAPPED:
        raise Missing(f"{task_id} has no indexes in this run. Leave out map_index.")
    raise Missing(f"{task_id} is mapped. Give a map_index from 0 to {last.map_index}.")


def _no_dag(db: Database, dag_id: str) -> Missing:
    return Missing(f"There is no DAG {dag_id!r}.{did_you_mean(dag_id, (each.dag_id for each in dags.active(db)))}")

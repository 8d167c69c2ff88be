"""Finding DAGs, runs, tasks and backfills in the database. Unlike `lookup`, it never reads the DAGs folder."""

from collections.abc import Iterable
from datetime import datetime

from turnout.core.errors import NotFound, did_you_mean
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph, TaskSpec
from turnout.core.records import Backfill, RunRecord
from turnout.core.states import UNMAPPED, TaskKey
from turnout.store import backfills, dags, runs, versions
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database
from turnout.store.versions import Version


def dag(db: Database, dag_id: str) -> DagRecord:
    if not (found := dags.get(db, dag_id)):
        raise _no_dag(db, dag_id)
    return found


def active_dag(db: Database, dag_id: str) -> DagRecord:
    if not (found := dag(db, dag_id)).is_active:
        raise NotFound(f"No file in the DAGs folder defines {dag_id} any longer.")
    return found


def version(db: Database, dag_id: str) -> Version:
    """Returns the DAG as its file last defined it or, for a DAG from outside the DAGs folder, as it last ran."""
    if not (known := dags.get(db, dag_id) or runs.latest(db, dag_id)):
        raise _no_dag(db, dag_id)
    return versions.load(db, known.version_id)


def import_error(db: Database, of: DagRecord) -> str | None:
    return file.error if (file := dags.file(db, of.path)) else None


def run(db: Database, dag_id: str, run_id: str) -> RunRecord:
    if not (found := runs.get(db, dag_id, run_id)):
        version(db, dag_id)
        raise NotFound(f"{dag_id} has no run {run_id!r}.")
    return found


def run_at(db: Database, dag_id: str, logical_date: datetime) -> RunRecord:
    if not (found := runs.find(db, dag_id, at=logical_date.timestamp(), limit=1)):
        version(db, dag_id)
        raise NotFound(f"{dag_id} has no run for {logical_date.isoformat()}.")
    return found[0]


def task_spec(graph: Graph, task_id: str) -> TaskSpec:
    specs = {task.task_id: task for task in graph.tasks}
    if task_id not in specs:
        raise _no_such_task(graph.dag_id, task_id, specs)
    return specs[task_id]


def task_or_group(graph: Graph, name: str) -> None:
    """Raises unless the name is that of a task, or of a task group that has tasks."""
    task_ids = [task.task_id for task in graph.tasks]
    if name not in task_ids and not graph.tasks_in(name):
        groups = [each.group_id for each in graph.groups if each.group_id != name]
        raise _no_such_task(graph.dag_id, name, [*task_ids, *groups])


def instances(db: Database, of: RunRecord, task_id: str) -> list[TaskInstanceRecord]:
    """Returns the task's one instance or, for a mapped task, one for each index."""
    in_run = runs.tasks_of(db, of)
    if not (found := [each for each in in_run if each.task_id == task_id]):
        raise _no_such_task(f"The run {of.run_id} of {of.dag_id}", task_id, {each.task_id for each in in_run})
    return found


def task(db: Database, of: RunRecord, task_id: str, map_index: int, option: str = "map_index") -> TaskInstanceRecord:
    """`option` is what error messages call the map index."""
    if found := runs.instance(db, of.id, TaskKey(task_id, map_index)):
        return found
    last = instances(db, of, task_id)[-1]
    if last.map_index == map_index:
        return last
    if last.map_index == UNMAPPED:
        raise NotFound(f"{task_id} has no indexes in this run. Leave out {option}.")
    raise NotFound(f"{task_id} is mapped. Give {option}, from 0 to {last.map_index}.")


def backfill(db: Database, backfill_id: int, hint: str = "") -> Backfill:
    if not (found := backfills.get(db, backfill_id)):
        raise NotFound(f"There is no backfill {backfill_id}.{hint}")
    return found


def _no_such_task(place: str, task_id: str, known: Iterable[str]) -> NotFound:
    return NotFound(f"{place} has no task {task_id!r}.{did_you_mean(task_id, known)}")


def _no_dag(db: Database, dag_id: str) -> NotFound:
    return NotFound(f"There is no DAG {dag_id!r}.{did_you_mean(dag_id, (each.dag_id for each in dags.active(db)))}")

"""From the names in a request to what is stored. The DAGs folder is the scheduler's to read."""

from turnout.core.errors import NotFound, did_you_mean
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.operations.dags import lookup
from turnout.operations.dags.inspector import Inspection
from turnout.store import dags, page_queries, runs, versions
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database
from turnout.store.versions import Version
from turnout.web.app_state import AppState


def dag(db: Database, dag_id: str) -> DagRecord:
    if not (found := dags.get(db, dag_id)):
        raise _no_dag(db, dag_id)
    return found


def active_dag(db: Database, dag_id: str) -> DagRecord:
    if not (found := dag(db, dag_id)).is_active:
        raise NotFound(f"No file in the DAGs folder defines {dag_id} any longer.")
    return found


def version(db: Database, dag_id: str) -> Version:
    """As its file last defined it or, for a DAG from outside the DAGs folder, as it last ran."""
    if not (known := dags.get(db, dag_id) or runs.latest(db, dag_id)):
        raise _no_dag(db, dag_id)
    return versions.load(db, known.version_id)


def inspection(db: Database, shared: AppState, of: Version) -> Inspection:
    return shared.inspector.inspect(page_queries.digests(db, [of.id])[of.id], of)


def run(db: Database, dag_id: str, run_id: str) -> RunRecord:
    if not (found := runs.get(db, dag_id, run_id)):
        version(db, dag_id)
        raise NotFound(f"{dag_id} has no run {run_id!r}.")
    return found


def task(db: Database, of: RunRecord, task_id: str, map_index: int) -> TaskInstanceRecord:
    return lookup.find_task(db, of, task_id, map_index, option="map_index")


def _no_dag(db: Database, dag_id: str) -> NotFound:
    return NotFound(f"There is no DAG {dag_id!r}.{did_you_mean(dag_id, (each.dag_id for each in dags.active(db)))}")

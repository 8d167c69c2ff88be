"""Finding DAGs and runs by the names that users give. It works whether or not a scheduler is running."""

from pathlib import Path

from turnout import dag_folder, settings
from turnout.core.errors import Refusal, did_you_mean, listing
from turnout.core.events import Instance
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import UNMAPPED
from turnout.operations import loading
from turnout.operations.requests import parse_date
from turnout.operations.workspace import Workspace
from turnout.scheduler import folder
from turnout.scheduler.reader import Reader
from turnout.store import dags, runs, versions
from turnout.store.dags import DagRecord, FileRecord
from turnout.store.database import Database

_QUICK_SECONDS = 2.0


def refresh(workspace: Workspace, *, everything: bool = False, until: str | None = None) -> None:
    """Reads the files that have changed, and stops early once it has met the DAG `until`."""

    def also(record: FileRecord) -> bool:
        # The cure for an error may be a package that has since been installed.
        return everything or (record.error is not None and record.seconds < _QUICK_SECONDS)

    reader = Reader(workspace.hosts)
    folder.scan(workspace.db, reader, also)
    for reading in workspace.drain(reader):
        folder.store(workspace.db, reading)
        if any(graph.dag_id == until for graph in reading.loaded.graphs):
            break


def find_dag(workspace: Workspace, dag_id: str) -> DagRecord:
    """A DAG of the DAGs folder, as its file is now."""
    db = workspace.db
    dag = dags.get(db, dag_id)
    file = dags.file(db, dag.path) if dag and dag.is_active else None
    if not file or not folder.is_current(file):
        refresh(workspace, until=dag_id)
        dag = dags.get(db, dag_id)
    if not dag or not dag.is_active:
        raise _no_such_dag(db, dag_id, [each.dag_id for each in dags.active(db)])
    return dag


def find_file(workspace: Workspace, dag_id: str, path: Path | None) -> DagFile:
    """The file that defines a DAG: in the DAGs folder or, if given, at `path` or under it."""
    if path is None:
        return dag_folder.read(find_dag(workspace, dag_id).path)
    if not path.is_dir():
        return loading.read_file(path)
    readings = workspace.read([path])
    graph = loading.choose([graph for each in readings for graph in each.loaded.graphs], dag_id, str(path))
    return next(each.file for each in readings if graph in each.loaded.graphs)


def require_known(workspace: Workspace, dag_id: str) -> None:
    """A DAG is known if it is in the DAGs folder, or has ever run."""
    db = workspace.db
    if not runs.find(db, dag_id, limit=1) and not dags.get(db, dag_id):
        refresh(workspace, until=dag_id)
        if not dags.get(db, dag_id):
            raise _no_such_dag(db, dag_id, [*runs.dag_ids(db), *(each.dag_id for each in dags.active(db))])


def find_run(workspace: Workspace, dag_id: str, name: str | None) -> RunRecord:
    """By run id or logical date; with neither, the latest."""
    require_known(workspace, dag_id)
    db = workspace.db
    if found := runs.latest(db, dag_id) if name is None else runs.get(db, dag_id, name) or _by_date(db, dag_id, name):
        return found
    recent = [run.run_id for run in runs.find(db, dag_id, limit=3)]
    if not recent:
        raise Refusal(f"{dag_id} has no runs yet.")
    raise Refusal(f"{dag_id} has no run with the id or logical date {name!r}. Its latest: {listing(recent)}.")


def tasks_of(db: Database, run: RunRecord) -> list[Instance]:
    """In order of id. A run that has not begun has every task of its DAG, with no state."""
    if stored := runs.instances(db, run.id):
        return stored
    task_ids = sorted(task.task_id for task in versions.load(db, run.version_id).graph.tasks)
    return [Instance(task_id=task_id) for task_id in task_ids]


def find_task(db: Database, run: RunRecord, task_id: str, map_index: int) -> Instance:
    instances = tasks_of(db, run)
    by_index = {each.map_index: each for each in instances if each.task_id == task_id}
    if not by_index:
        hint = did_you_mean(task_id, {each.task_id for each in instances})
        raise Refusal(f"The run {run.run_id} of {run.dag_id} has no task {task_id!r}.{hint}")
    if map_index in by_index:
        return by_index[map_index]
    if UNMAPPED in by_index:
        raise Refusal(f"{task_id} has no indexes in this run. Leave out --map-index.")
    raise Refusal(f"{task_id} is mapped. Give --map-index, from 0 to {max(by_index)}.")


def _by_date(db: Database, dag_id: str, text: str) -> RunRecord | None:
    try:
        date = parse_date(text)
    except Refusal:
        return None
    return next(iter(runs.find(db, dag_id, at=date.timestamp(), limit=1)), None)


def _no_such_dag(db: Database, dag_id: str, known: list[str]) -> Refusal:
    errors = [record.error for record in dags.files(db).values() if record.error]
    message = f"There is no DAG {dag_id!r} in {settings.path('core', 'dags_folder')}.{did_you_mean(dag_id, known)}"
    if errors:
        message += "\nIt may be in a file that does not load:\n" + "\n".join(errors[:5])
    return Refusal(message)

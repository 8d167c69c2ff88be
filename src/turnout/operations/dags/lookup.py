"""Finding DAGs and runs for a command. It reads changed DAG files itself, since no scheduler may be running."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from turnout import dag_folder, dag_sources
from turnout.control import owners
from turnout.control.run_request import parse_date
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.core.graph import Graph, choose_graph
from turnout.core.records import SCHEDULER, DagFile, RunRecord
from turnout.dag_sources import DagSource
from turnout.operations.dags import health, sources, stored
from turnout.operations.dags.health import LoadError
from turnout.operations.workspace import Workspace
from turnout.parsing import sync
from turnout.parsing.parser import DagParser, ParseResult
from turnout.store import dags, runs, versions
from turnout.store.dags import DagRecord, FileRecord
from turnout.store.db.database import Database

_QUICK_SECONDS = 2.0
_RUNS_TO_SUGGEST_FROM = 100


class DagDefinition(NamedTuple):
    graph: Graph
    file: DagFile
    # If this is set, the file does not load now, and `graph` and `file` are the last that did load.
    error: str | None = None


def refresh(
    workspace: Workspace,
    only: list[DagSource] | None = None,
    *,
    everything: bool = False,
    until: str | None = None,
    plugins: bool = False,
    on_parsed: Callable[[ParseResult], object] = lambda _: None,
) -> None:
    """Parses and stores the files that have changed, in all sources or `only` these.

    Stops early once it has found the DAG `until`.
    """
    db, wanted = workspace.db, only or workspace.sources

    def is_due(record: FileRecord) -> bool:
        # A file that failed quickly is tried again, since a missing package may have been installed meanwhile.
        may_load_now = record.error is not None and record.seconds < _QUICK_SECONDS
        return everything or may_load_now or not sync.is_current(record)

    def is_new(graphs: tuple[Graph, ...]) -> bool:
        return bool(graphs) and not any(dags.get(workspace.db, graph.dag_id) for graph in graphs)

    def found() -> DagRecord | None:
        return dag if until and (dag := dags.get(db, until)) and dag.is_active else None

    def store_all() -> None:
        for result in workspace.drain(parser):
            on_parsed(result)
            if not may_be_old or is_new(result.loaded.graphs):
                sync.store(db, result)
            if (dag := found()) and dag.path == result.file.path:
                return

    parser = DagParser(workspace.dag_processes)
    has_scheduler = owners.is_alive(SCHEDULER)
    if may_be_old := has_scheduler and db.is_shared:
        # This machine's copy of a folder may be old or missing, so only DAGs that are not yet known are stored.
        known = dags.files(db)
        for source in (each for each in wanted if not each.git):
            parser.add([path for path in dag_folder.find(source.root) if str(path) not in known], source.root)
        store_all()
        return
    # A scheduler may have been given other sources than this command, and must not lose its DAGs.
    if not has_scheduler:
        sync.forget_other_sources(db, workspace.sources)
    # A DAG that is not known may have just been pushed.
    with closing(sources.refreshed(workspace, wanted, fetch=everything or bool(until and not only))) as batches:
        for ready in batches:
            for source in ready:
                sync.scan(db, parser, source, is_due, spare_outside=has_scheduler)
            store_all()
            if (dag := found()) and any(dag.source == source.name for source in ready):
                return
    if plugins:
        sync.scan_plugins(db, parser, is_due)
        store_all()


def import_errors(
    workspace: Workspace, path: Path | None, only: list[DagSource] | None = None, *, everything: bool = False
) -> list[LoadError]:
    """Those of the files at `path` if it is given, or else of the sources and the plugins."""
    if path:
        failed = [(each.file, each.loaded.import_error) for each in workspace.read([path])]
        return [LoadError(file.source, file.path, error, time.time()) for file, error in failed if error]
    refresh(workspace, only, everything=everything, plugins=True)
    return [each for each in health.load_errors(workspace.db) if not only or dag_sources.named(each.source, only)]


def find_dag(workspace: Workspace, dag_id: str) -> DagRecord:
    """Finds a DAG of any source, and parses its file again if that has changed."""
    db = workspace.db
    dag = dags.get(db, dag_id)
    source = dag_sources.named(dag.source, workspace.sources) if dag and dag.is_active else None
    file = dags.file(db, dag.path) if dag and source else None
    if source and (source.git or not file or not sync.is_current(file)):
        # Its own source comes first, so that it does not wait for another's repository.
        refresh(workspace, [source], until=dag_id)
        dag = dags.get(db, dag_id)
    if not (source and dag and dag.is_active):
        refresh(workspace, until=dag_id)
        dag = dags.get(db, dag_id)
        if dag and not dag.is_active:
            # It may have moved to a file that was read first, and so was taken for a duplicate.
            refresh(workspace, until=dag_id)
            dag = dags.get(db, dag_id)
    if not dag or not dag.is_active:
        raise _not_in_folder(db, dag_id, [each.dag_id for each in dags.active(db)])
    return dag


def find_file(workspace: Workspace, dag_id: str, path: Path | None) -> DagFile:
    """Finds the file that defines a DAG: at or under `path` if it is given, or else in the sources."""
    if path is None:
        return dag_folder.read(sources.path_here(workspace, find_dag(workspace, dag_id)))
    return find_definition(workspace, dag_id, path).file if path.is_dir() else dag_folder.read_named(path)


def find_definition(workspace: Workspace, dag_id: str, path: Path | None) -> DagDefinition:
    """Looks at or under `path` if it is given, or else in the sources. What is read from `path` is not stored."""
    if path is None:
        dag = find_dag(workspace, dag_id)
        version, error = versions.load(workspace.db, dag.version_id), stored.import_error(workspace.db, dag)
        # The error may be about another DAG of the file, which a cluster policy refuses.
        for result in workspace.read([Path(dag.path)]) if error and dag_folder.exists(dag.path) else ():
            for graph in result.loaded.graphs:
                if graph.dag_id == dag_id:
                    return DagDefinition(graph, result.file)
        return DagDefinition(version.graph, version.file, error)
    results = workspace.read([path])
    files = {graph.dag_id: each.file for each in results for graph in each.loaded.graphs}
    errors = [error for each in results if (error := each.loaded.import_error)]
    if dag_id not in files and errors:
        raise _no_such_dag(dag_id, path, list(files), errors)
    graph = choose_graph([graph for each in results for graph in each.loaded.graphs], dag_id, str(path))
    return DagDefinition(graph, files[dag_id])


def require_known(workspace: Workspace, dag_id: str) -> None:
    """A DAG is known if it is in a source, or has ever run."""
    db = workspace.db
    if not runs.find(db, dag_id, limit=1) and not dags.get(db, dag_id):
        refresh(workspace, until=dag_id)
        if not dags.get(db, dag_id):
            raise _not_in_folder(db, dag_id, [*runs.dag_ids(db), *(each.dag_id for each in dags.active(db))])


def find_run(workspace: Workspace, dag_id: str, name: str | None) -> RunRecord:
    """Finds a run by its id or logical date or, with no name, the latest run."""
    require_known(workspace, dag_id)
    db = workspace.db
    if found := runs.latest(db, dag_id) if name is None else run_named(db, dag_id, name):
        return found
    raise no_such_run(db, dag_id, name or "")


def run_named(db: Database, dag_id: str, name: str) -> RunRecord | None:
    if run := runs.get(db, dag_id, name):
        return run
    try:
        date = parse_date(name)
    except UserError:
        return None
    return next(iter(runs.find(db, dag_id, at=date.timestamp(), limit=1)), None)


def no_such_run(db: Database, dag_id: str, name: str) -> UserError:
    recent = [run.run_id for run in runs.find(db, dag_id, limit=_RUNS_TO_SUGGEST_FROM)]
    if not recent:
        return UserError(f"{dag_id} has no runs yet.")
    hint, latest = did_you_mean(name, recent, closeness=0.8), listing(recent[:3])
    return UserError(f"{dag_id} has no run with the id or logical date {name!r}.{hint} Its latest: {latest}.")


def _not_in_folder(db: Database, dag_id: str, known: list[str]) -> UserError:
    errors = [each.message for each in health.load_errors(db)]
    places = (f"the source {each.name}" if each.git else str(each.root) for each in dag_sources.configured())
    return _no_such_dag(dag_id, " or ".join(places), known, errors)


def _no_such_dag(dag_id: str, place: Path | str, known: list[str], errors: list[str]) -> UserError:
    message = f"There is no DAG {dag_id!r} in {place}.{did_you_mean(dag_id, known)}"
    if errors:
        message += "\nIt may be in a file that does not load:\n" + "\n".join(errors[:5])
    return UserError(message)

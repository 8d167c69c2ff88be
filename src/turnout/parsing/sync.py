"""Keeping the stored DAGs in step with their sources."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from turnout import dag_folder, extensions
from turnout.core.errors import UserError
from turnout.core.records import DagFile
from turnout.dag_sources import DagSource
from turnout.parsing.parser import DagParser, ParseResult
from turnout.parsing.refresher import is_stored_here
from turnout.snapshots import pins
from turnout.store import dags, snapshots, source_states, versions
from turnout.store.dags import FileRecord
from turnout.store.db.database import Database, DatabaseUnavailable, Rejected


def scan(
    db: Database,
    parser: DagParser,
    source: DagSource,
    is_due: Callable[[FileRecord], bool],
    *,
    spare_outside: bool = False,
) -> None:
    """Forgets the source's files that are gone, and queues those that are new or due.

    A file on record outside the source's folder counts as gone, unless `spare_outside`.
    """
    present = dag_folder.find(source.root)
    held_up = list(filter(None, map(dag_folder.holds_up, present)))
    known = {path: each for path, each in dags.files(db, source.name).items() if not _is_of_plugins(each)}

    def is_gone(path: Path) -> bool:
        if not dag_folder.holds_up(path) and any(map(path.is_relative_to, held_up)):
            return False
        return not spare_outside or path.is_relative_to(source.root)

    if gone := [path for path in known.keys() - set(map(str, present)) if is_gone(Path(path))]:
        with db.transaction():
            dags.forget_files(db, gone)
    if spare_outside:
        # The scheduler may have the same folder under another name.
        elsewhere = dags.files(db).keys() - known.keys()
        present = [path for path in present if str(path) not in elsewhere]
    due = [path for path in present if not (record := known.get(str(path))) or is_due(record)]
    parser.add(due, source.root)


def note_snapshot(db: Database, source: DagSource) -> str | None:
    """Stores what the source holds now, for a clearing to choose as the latest code. Returns what a limit left out."""
    if not (source.root.is_dir() and is_stored_here(db, source)):
        return None
    snapshot, warning, _ = pins.take(source, partial(dags.files_read, db), for_run=False)
    if snapshot:
        snapshots.set_latest(db, snapshot)
    source_states.set_warning(db, source.name, str(source.root), warning)
    return warning


def latest_version_id(db: Database, dag_id: str) -> int | None:
    """With the latest snapshot of the DAG's source. None for a DAG that no source has."""
    if (dag := dags.get(db, dag_id)) and (snapshot := snapshots.latest(db, dag.source)):
        own = versions.file_of(db, dag.version_id).snapshot
        # The DAG's own may be the later of the two, with newer data.
        if own and not snapshots.load(db, own).has_code_of(snapshot):
            dags.move_to_snapshot(db, dag_id, snapshot.digest)
            dag = dags.get(db, dag_id)
    return dag.version_id if dag and dag.is_active else None


def forget_other_sources(db: Database, sources: list[DagSource]) -> None:
    """The DAGs of a source that the settings no longer name become inactive, and keep their runs."""
    names = {source.name for source in sources}
    if gone := [path for path, each in dags.files(db).items() if each.source not in names and not _is_of_plugins(each)]:
        with db.transaction():
            dags.forget_files(db, gone)
    if removed := source_states.by_name(db).keys() - names:
        with db.transaction():
            source_states.forget(db, removed)


def scan_plugins(db: Database, parser: DagParser, is_due: Callable[[FileRecord], bool]) -> bool:
    """Returns whether there are any. They have one record, under their folder's path, and each that fails one more."""
    records = {path: each for path, each in dags.files(db).items() if _is_of_plugins(each)}
    if not extensions.has_plugins():
        if records:
            with db.transaction():
                dags.forget_files(db, records)
        return False
    whole = records.get(str(extensions.plugins_folder()))
    files = [*extensions.plugin_files(), *dag_folder.refused_ignore_files(extensions.plugins_folder())]
    has_new_file = not whole or set(map(str, files)) - {stamp.path for stamp in whole.stamps}
    error = next((each.error for each in records.values() if each.error), None)
    if not whole or has_new_file or is_due(replace(whole, error=error)):
        parser.add_plugins()
    return True


def _is_of_plugins(record: FileRecord) -> bool:
    return bool(record.stamps) and record.stamps[0].path == str(extensions.plugins_folder())


def is_current(record: FileRecord) -> bool:
    return bool(record.stamps) and dag_folder.unchanged(record.stamps)


def store(db: Database, result: ParseResult) -> FileRecord:
    own, loaded = result.stamp, result.loaded
    stamps = (own, *(stamp for stamp in loaded.files_read if stamp.path != own.path))
    record = FileRecord(
        own.path, stamps, result.variables, loaded.import_error, time.time(), result.seconds, result.file.source
    )
    record.runs_again_because = loaded.unforkable
    file = result.file if loaded.error or _is_of_plugins(record) else _pinned(db, result.file, record)
    try:
        with db.transaction():
            if _is_of_plugins(record):
                _store_plugins(db, record, loaded.plugin_errors)
            elif loaded.error:
                dags.record_failure(db, record)
            else:
                dags.record_file(db, record, file, loaded.graphs)
    except Rejected as rejection:
        record.error = f"{own.path}: its DAGs cannot be stored. {rejection}"
        dags.record_failure(db, record)
    return record


def _pinned(db: Database, file: DagFile, record: FileRecord) -> DagFile:
    """A file whose code has changed since its import gets no snapshot. It is about to be imported again."""
    try:
        read = [stamp.path for stamp in record.stamps]
        pinned = pins.pin(file, partial(dags.files_read, db), read, for_run=False)
    except DatabaseUnavailable:
        raise
    except UserError:
        return file
    return pinned if is_current(record) else file


def _store_plugins(db: Database, whole: FileRecord, errors: dict[str, str]) -> None:
    known = dags.files(db)
    dags.forget_files(db, [path for path, each in known.items() if _is_of_plugins(each)])
    dags.record_failure(db, whole)
    for path, error in errors.items():
        # A plugins folder may lie in the DAGs folder, and then the file may be on record as a DAG file.
        if path not in known or _is_of_plugins(known[path]):
            dags.record_failure(db, replace(whole, path=path, stamps=whole.stamps[:1], error=error))

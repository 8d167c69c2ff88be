"""Keeping the stored DAGs in step with the DAGs folder."""

import time
from collections.abc import Callable
from pathlib import Path

from turnout import dag_folder, settings
from turnout.scheduler.reader import Reader, Reading
from turnout.store import dags
from turnout.store.dags import FileRecord
from turnout.store.database import Database


def scan(db: Database, reader: Reader, is_due: Callable[[FileRecord], bool], *, spare_outside: bool = False) -> None:
    """Forgets the files that are gone, and queues those that are new or due.

    A file outside the DAGs folder counts as gone, unless `spare_outside`.
    """
    folder = settings.path("core", "dags_folder")
    present, known = dag_folder.find(folder), dags.files(db)
    missing = known.keys() - set(map(str, present))
    if gone := {path for path in missing if not spare_outside or Path(path).is_relative_to(folder)}:
        with db.transaction():
            dags.forget_files(db, gone)
    due = [path for path in present if not (record := known.get(str(path))) or is_due(record)]
    reader.add(due, folder)


def is_current(record: FileRecord) -> bool:
    return bool(record.stamps) and dag_folder.unchanged(record.stamps)


def store(db: Database, reading: Reading) -> FileRecord:
    own, loaded = reading.stamp, reading.loaded
    stamps = (own, *(stamp for stamp in loaded.files_read if stamp.path != own.path))
    record = FileRecord(own.path, stamps, reading.variables, loaded.error, time.time(), reading.seconds)
    with db.transaction():
        if loaded.error:
            dags.record_failure(db, record)
        else:
            dags.record_file(db, record, reading.file, loaded.graphs)
    return record

"""Versions of DAGs: a graph with the text of its file and a snapshot of its source, stored once and never changed."""

import hashlib
import time
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Table, bindparam, func, select

from turnout.core.graph import Graph
from turnout.core.records import DagFile, Stamp
from turnout.store import snapshots, task_rows
from turnout.store.db.database import Database
from turnout.store.tables import sources, version_tasks, versions

_FILE = [sources.c[name] for name in DagFile.__struct_fields__ if name in sources.c]
_VERSION = select(versions.c.graph, *_FILE).join(sources).where(versions.c.id == bindparam("id"))
_FILE_OF_VERSION = select(*_FILE).join(versions).where(versions.c.id == bindparam("id"))


class Version(NamedTuple):
    id: int
    graph: Graph
    file: DagFile


def save(db: Database, graph: Graph, file: DagFile) -> Version:
    """Call it in a transaction."""
    digest = _digest(file)
    if not (source_id := _find(db, sources, digest)):
        if file.snapshot:
            snapshots.save(db, file.snapshot)
        source_id = _add(db, sources, digest, {column.name: getattr(file, column.name) for column in _FILE})
    if not (version_id := _find(db, versions, digest := _digest((source_id, graph)))):
        row = {"dag_id": graph.dag_id, "source_id": source_id, "graph": graph, "created_at": time.time()}
        version_id = _add(db, versions, digest, row)
        db.execute_prepared(db.prepare(version_tasks.insert()), task_rows.of_version(version_id, graph))
    return Version(version_id, graph, file)


def load(db: Database, version_id: int) -> Version:
    return db.remembered(_read, version_id)


def load_many(db: Database, version_ids: Collection[int]) -> dict[int, Version]:
    rows = db.execute(
        select(versions.c.id, versions.c.graph, *_FILE).join(sources).where(versions.c.id.in_(version_ids))
    )
    return {version_id: Version(version_id, graph, DagFile(*file)) for version_id, graph, *file in rows}


def _read(db: Database, version_id: int) -> Version:
    graph, *file = db.execute(_VERSION, {"id": version_id}).one()
    return Version(version_id, graph, DagFile(*file))


def latest(db: Database, dag_id: str) -> Version | None:
    version_id = db.execute(select(func.max(versions.c.id)).where(versions.c.dag_id == dag_id)).scalar()
    return load(db, version_id) if version_id else None


def imports_same(db: Database, file: DagFile, snapshot: str | None, read: Iterable[Stamp]) -> bool:
    """Whether the files that the import of `file` has read are the same in this other snapshot."""
    if not (file.snapshot and snapshot):
        return file.snapshot == snapshot
    old, new = snapshots.load(db, file.snapshot).code, snapshots.load(db, snapshot).code
    paths = [stamp.path.removeprefix(f"{file.root}/") for stamp in read]
    return all(old.get(path) == new.get(path) for path in paths)


def task_ids(db: Database, dag_ids: Collection[str]) -> list[str]:
    """The ids of the tasks in any version of these DAGs."""
    query = select(version_tasks.c.task_id).distinct().join(versions).where(versions.c.dag_id.in_(dag_ids))
    return sorted(db.execute(query).scalars())


def dags_in(db: Database, file: DagFile) -> set[str]:
    """The ids of the DAGs that this text of the file has defined."""
    is_it = select(sources.c.id).where(sources.c.path == file.path, sources.c.text == file.text)
    return set(db.execute(select(versions.c.dag_id).where(versions.c.source_id.in_(is_it))).scalars())


def file_of(db: Database, version_id: int) -> DagFile:
    return DagFile(*db.execute(_FILE_OF_VERSION, {"id": version_id}).one())


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(value)).hexdigest()


def _find(db: Database, table: Table, digest: str) -> int | None:
    return db.execute(select(table.c.id).where(table.c.digest == digest)).scalar()


def _add(db: Database, table: Table, digest: str, row: dict[str, Any]) -> int:
    return int(db.execute(table.insert().returning(table.c.id), row | {"digest": digest}).scalar_one())

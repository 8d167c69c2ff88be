"""Versions of DAGs: a graph together with the text of its file, stored once and never changed."""

import hashlib
import time
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Table, select

from turnout.core.graph import Graph
from turnout.core.records import DagFile
from turnout.store.database import Database
from turnout.store.tables import sources, versions


class Version(NamedTuple):
    id: int
    graph: Graph
    file: DagFile


def save(db: Database, graph: Graph, file: DagFile) -> Version:
    """Call it in a transaction."""
    source_id = _find_or_add(db, sources, _digest(file), msgspec.structs.asdict(file))
    row = {"dag_id": graph.dag_id, "source_id": source_id, "graph": graph, "created_at": time.time()}
    return Version(_find_or_add(db, versions, _digest((source_id, graph)), row), graph, file)


def load(db: Database, version_id: int) -> Version:
    query = select(versions.c.graph, sources.c.path, sources.c.text, sources.c.root).join(sources)
    graph, *file = db.execute(query.where(versions.c.id == version_id)).one()
    return Version(version_id, graph, DagFile(*file))


def file_of(db: Database, version_id: int) -> DagFile:
    query = select(sources.c.path, sources.c.text, sources.c.root).join(versions).where(versions.c.id == version_id)
    return DagFile(*db.execute(query).one())


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(value)).hexdigest()


def _find_or_add(db: Database, table: Table, digest: str, row: dict[str, Any]) -> int:
    found: int | None = db.execute(select(table.c.id).where(table.c.digest == digest)).scalar()
    return found or db.execute(table.insert().returning(table.c.id), row | {"digest": digest}).scalar_one()

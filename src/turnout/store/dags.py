"""The DAGs of the DAGs folder, and what came of reading each file."""

from collections.abc import Collection, Sequence

from msgspec import Struct, structs
from sqlalchemy import select

from turnout import dag_folder
from turnout.core.graph import Graph
from turnout.core.records import DagFile, Stamp
from turnout.store import versions
from turnout.store.database import Database, upsert
from turnout.store.tables import dag_files, dags


class DagRecord(Struct):
    dag_id: str
    path: str
    version_id: int
    owners: tuple[str, ...]
    is_paused: bool
    is_active: bool


class FileRecord(Struct):
    path: str
    stamps: tuple[Stamp, ...]
    variables: tuple[str, ...]
    error: str | None
    parsed_at: float
    seconds: float


_PUT_DAG = upsert(dags, keeping=("is_paused",))
_PUT_FILE = upsert(dag_files)


def active(db: Database) -> list[DagRecord]:
    return [DagRecord(*row) for row in db.execute(select(dags).where(dags.c.is_active).order_by(dags.c.dag_id))]


def get(db: Database, dag_id: str) -> DagRecord | None:
    row = db.execute(select(dags).where(dags.c.dag_id == dag_id)).first()
    return DagRecord(*row) if row else None


def set_paused(db: Database, dag_id: str, paused: bool) -> None:
    db.execute(dags.update().where(dags.c.dag_id == dag_id).values(is_paused=paused))


def files(db: Database) -> dict[str, FileRecord]:
    return {row.path: FileRecord(*row) for row in db.execute(select(dag_files).order_by(dag_files.c.path))}


def file(db: Database, path: str) -> FileRecord | None:
    row = db.execute(select(dag_files).where(dag_files.c.path == path)).first()
    return FileRecord(*row) if row else None


def record_failure(db: Database, record: FileRecord) -> None:
    """The file's DAGs stay as they last were."""
    db.execute(_PUT_FILE, structs.asdict(record))


def record_file(db: Database, record: FileRecord, source: DagFile, graphs: Sequence[Graph]) -> None:
    """Call it in a transaction. A DAG id stays with the file that has it, and is an error in any other."""
    db.execute(dags.update().where(dags.c.path == source.path).values(is_active=False))
    for graph in graphs:
        if (other := get(db, graph.dag_id)) and other.is_active:
            record.error = dag_folder.duplicate_id(graph.dag_id, source.path, other.path)
            # So that this file is read again when the other one changes.
            record.stamps += (dag_folder.stamp(other.path),)
        else:
            version = versions.save(db, graph, source)
            dag = DagRecord(graph.dag_id, source.path, version.id, graph.owners, graph.paused_at_creation, True)
            db.execute(_PUT_DAG, structs.asdict(dag))
    db.execute(_PUT_FILE, structs.asdict(record))


def forget_files(db: Database, paths: Collection[str]) -> None:
    for path in paths:
        db.execute(dags.update().where(dags.c.path == path).values(is_active=False))
        db.execute(dag_files.delete().where(dag_files.c.path == path))

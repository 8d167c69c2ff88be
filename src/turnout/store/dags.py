"""The DAGs of the sources, and the result of parsing each file."""

import time
from collections.abc import Collection, Sequence

from msgspec import Struct, field, structs
from sqlalchemy import bindparam, case, func, select

from turnout import dag_folder
from turnout.core.graph import Graph, Timing
from turnout.core.records import DEFAULT_SOURCE, DagFile, Stamp
from turnout.core.timetables import Interval
from turnout.store import assets, versions
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import dag_files, dags
from turnout.store.versions import Version


class DagRecord(Struct):
    dag_id: str
    path: str
    version_id: int
    owners: tuple[str, ...]
    is_paused: bool
    is_active: bool
    timing: Timing
    last_interval: Interval | None = None
    serial: int = 0
    source: str = DEFAULT_SOURCE
    active_since: float = field(default_factory=time.time)
    paused_because: str | None = None


class FileRecord(Struct):
    path: str
    stamps: tuple[Stamp, ...]
    variables: tuple[str, ...]
    error: str | None
    parsed_at: float
    seconds: float
    source: str = DEFAULT_SOURCE
    # Why each try imports the file again. None if tries are forked from one import.
    runs_again_because: str | None = None


_PUT_DAG = upsert(dags, keeping=("is_paused", "last_interval", "active_since", "paused_because"))
_PUT_FILE = upsert(dag_files)
_DAG = select(dags).where(dags.c.dag_id == bindparam("dag_id"))
_FILE = select(dag_files).where(dag_files.c.path == bindparam("path"))


def active(db: Database) -> list[DagRecord]:
    return [DagRecord(*row) for row in db.execute(select(dags).where(dags.c.is_active).order_by(dags.c.dag_id))]


def get(db: Database, dag_id: str) -> DagRecord | None:
    row = db.execute(_DAG, {"dag_id": dag_id}).first()
    return DagRecord(*row) if row else None


def ids_in_file(db: Database, path: str) -> list[str]:
    return list(db.execute(select(dags.c.dag_id).where(dags.c.path == path)).scalars())


def ids_in_source(db: Database, name: str) -> list[str]:
    return list(db.execute(select(dags.c.dag_id).where(dags.c.source == name, dags.c.is_active)).scalars())


def import_errors(db: Database, dag_id: str | None = None) -> dict[str, str]:
    """By the id of each active DAG whose file has an error now."""
    query = select(dags.c.dag_id, dag_files.c.error).join(dag_files, dag_files.c.path == dags.c.path)
    query = query.where(dags.c.is_active, dag_files.c.error.is_not(None))
    return dict(db.execute(query if dag_id is None else query.where(dags.c.dag_id == dag_id)).all())


def set_paused(db: Database, dag_id: str, paused: bool, because: str | None = None) -> None:
    """Call it in a transaction. A DAG that is not in the folder keeps the setting for when it is added."""
    if not get(db, dag_id) and (latest := versions.latest(db, dag_id)):
        version_id, graph, last = latest
        absent = DagRecord(
            dag_id, last.path, version_id, graph.owners, paused, False, Timing.of(graph), source=last.source
        )
        db.execute(_PUT_DAG, structs.asdict(absent))
        assets.record_uses(db, graph)
    since = case((dags.c.is_paused, time.time()), else_=dags.c.active_since)
    row = {"is_paused": paused, "paused_because": because, "active_since": since, "serial": _next_serial(db)}
    db.execute(dags.update().where(dags.c.dag_id == dag_id).values(row))


def set_last_interval(db: Database, dag_id: str, interval: Interval | None) -> None:
    db.execute(dags.update().where(dags.c.dag_id == dag_id).values(last_interval=interval))


def changed_since(db: Database, serial: int) -> list[DagRecord]:
    return [DagRecord(*row) for row in db.execute(select(dags).where(dags.c.serial > serial))]


def reset(db: Database, dag_id: str) -> None:
    """Forgets that the DAG ever ran. If a file still defines it, it comes back as new once that is read again."""
    if dag := get(db, dag_id):
        db.execute(dag_files.update().where(dag_files.c.path == dag.path).values(stamps=()))
        paused = versions.load(db, dag.version_id).graph.paused_at_creation
        row = {"is_active": False, "is_paused": paused, "last_interval": None, "paused_because": None}
        anew = dags.update().values(active_since=time.time(), serial=_next_serial(db))
        db.execute(anew.where(dags.c.dag_id == dag_id).values(row))


def _next_serial(db: Database) -> int:
    return (db.execute(select(func.max(dags.c.serial))).scalar() or 0) + 1


def _deactivate(db: Database, path: str) -> int:
    serial = _next_serial(db)
    db.execute(dags.update().where(dags.c.path == path).values(is_active=False, serial=serial))
    return serial


def files(db: Database, source: str | None = None) -> dict[str, FileRecord]:
    query = select(dag_files) if source is None else select(dag_files).where(dag_files.c.source == source)
    return {row.path: FileRecord(*row) for row in db.execute(query.order_by(dag_files.c.path))}


def file(db: Database, path: str) -> FileRecord | None:
    row = db.execute(_FILE, {"path": path}).first()
    return FileRecord(*row) if row else None


def record_failure(db: Database, record: FileRecord) -> None:
    """Records a failed import. The file's DAGs stay as they were."""
    db.execute(_PUT_FILE, structs.asdict(record))


def record_file(db: Database, record: FileRecord, parsed: DagFile, graphs: Sequence[Graph]) -> None:
    """Call it in a transaction. A DAG id that another file already defines is an import error of this one."""
    serial = _deactivate(db, parsed.path)
    for graph in graphs:
        if (other := get(db, graph.dag_id)) and other.is_active:
            record.error = dag_folder.duplicate_id(graph.dag_id, parsed.path, other.path, (parsed.source, other.source))
            # With this stamp, the file is parsed again if the other one differs from what was last parsed of it.
            read = stored.stamps if (stored := file(db, other.path)) else ()
            record.stamps += (next((each for each in read if each.path == other.path), dag_folder.stamp(other.path)),)
        else:
            version = (other and _still_valid(db, other, graph, parsed, record)) or versions.save(db, graph, parsed)
            paused, timing = graph.paused_at_creation, Timing.of(graph)
            dag = DagRecord(
                graph.dag_id, parsed.path, version.id, graph.owners, paused, True, timing, None, serial, parsed.source
            )
            db.execute(_PUT_DAG, structs.asdict(dag))
            if not other or other.version_id != version.id:
                assets.record_uses(db, graph)
    db.execute(_PUT_FILE, structs.asdict(record))


def _still_valid(db: Database, dag: DagRecord, graph: Graph, parsed: DagFile, record: FileRecord) -> Version | None:
    """A deploy gives a DAG that it leaves alone no new version, until a run or a clearing needs one."""
    version = versions.load(db, dag.version_id)
    is_same = version.graph == graph and structs.replace(version.file, snapshot=parsed.snapshot) == parsed
    return version if is_same and versions.imports_same(db, version.file, parsed.snapshot, record.stamps) else None


def move_to_snapshot(db: Database, dag_id: str, snapshot: str | None) -> None:
    """Gives the DAG a version with this snapshot, unless its file has to be imported again for that."""
    with db.transaction():
        if (dag := get(db, dag_id)) and dag.is_active and (record := file(db, dag.path)):
            own = versions.file_of(db, dag.version_id)
            if own.snapshot != snapshot and record.stamps and versions.imports_same(db, own, snapshot, record.stamps):
                graph = versions.load(db, dag.version_id).graph
                row = {"version_id": versions.save(db, graph, structs.replace(own, snapshot=snapshot)).id}
                db.execute(dags.update().where(dags.c.dag_id == dag_id).values(row | {"serial": _next_serial(db)}))


def files_read(db: Database) -> set[str]:
    """The paths of all that imports have read."""
    return {stamp.path for stamps in db.execute(select(dag_files.c.stamps)).scalars() for stamp in stamps}


def forget_files(db: Database, paths: Collection[str]) -> None:
    for path in paths:
        _deactivate(db, path)
        db.execute(dag_files.delete().where(dag_files.c.path == path))

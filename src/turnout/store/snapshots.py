"""Snapshots of sources. A file's bytes are stored once, however many snapshots have it."""

import time
import zlib

from sqlalchemy import bindparam, select

from turnout.core.errors import UserError
from turnout.core.snapshots import Snapshot, SourceFile
from turnout.snapshots import copies
from turnout.store.db.database import Database
from turnout.store.tables import file_contents, snapshot_files, snapshots

_AT_ONCE = 500
_MOST_LOADED = 32
_DELETED = "The code of this version has been deleted by `db clean`."
_LATEST = select(snapshots.c.digest).where(snapshots.c.source == bindparam("source"), snapshots.c.is_latest)

# A digest stands for the same snapshot in every database.
_loaded: dict[str, Snapshot] = {}


def save(db: Database, digest: str) -> None:
    """Stores a snapshot from its copy in the home, unless it is stored already. Call it in a transaction."""
    if db.execute(select(snapshots.c.id).where(snapshots.c.digest == digest)).scalar():
        return
    if not (snapshot := copies.find(digest)):
        raise UserError(f"The code in {copies.files_of(digest)} has been removed before it was stored.")
    row = {"digest": digest, "source": snapshot.source, "commit_id": snapshot.commit, "created_at": time.time()}
    snapshot_id = db.execute(snapshots.insert().returning(snapshots.c.id), row | {"is_latest": False}).scalar_one()
    content_ids = _save_contents(db, snapshot)
    rows = (
        {"snapshot_id": snapshot_id, "path": path, "content_id": content_ids[file.digest]}
        | {"is_code": file.is_code, "is_executable": file.is_executable}
        for path, file in snapshot.files.items()
    )
    db.execute_prepared(db.prepare(snapshot_files.insert()), rows)


def _save_contents(db: Database, snapshot: Snapshot) -> dict[str, int]:
    ids: dict[str, int] = {}
    paths = {file.digest: path for path, file in snapshot.files.items()}
    digests, known = list(paths), select(file_contents.c.digest, file_contents.c.id)
    for start in range(0, len(digests), _AT_ONCE):
        ids.update(db.execute(known.where(file_contents.c.digest.in_(digests[start : start + _AT_ONCE]))).all())
    new, folder = [path for digest, path in paths.items() if digest not in ids], copies.files_of(snapshot.digest)
    try:
        for path, content in copies.contents(snapshot, folder, new):
            row = {"digest": (digest := snapshot.files[path].digest), "data": zlib.compress(content, 1)}
            ids[digest] = db.execute(file_contents.insert().returning(file_contents.c.id), row).scalar_one()
    except copies.Changed as changed:
        raise UserError(f"{folder / str(changed)} has been changed. Remove {folder.parent}.") from None
    return ids


def set_latest(db: Database, snapshot: Snapshot) -> None:
    """A change of data alone is stored only once a run begins with it, since tasks may be writing that all day."""
    if (known := latest(db, snapshot.source)) and known.has_code_of(snapshot):
        return
    with db.transaction():
        save(db, snapshot.digest)
        is_this = snapshots.c.digest == snapshot.digest
        of_source = snapshots.update().where(snapshots.c.source == snapshot.source, snapshots.c.is_latest | is_this)
        db.execute(of_source.values(is_latest=is_this))


def latest(db: Database, source: str) -> Snapshot | None:
    return load(db, digest) if (digest := db.execute(_LATEST, {"source": source}).scalar()) else None


def commit_of(db: Database, digest: str | None) -> str | None:
    return db.execute(select(snapshots.c.commit_id).where(snapshots.c.digest == digest)).scalar()


def load(db: Database, digest: str) -> Snapshot:
    if snapshot := _loaded.get(digest):
        return snapshot
    if not (row := db.execute(select(snapshots).where(snapshots.c.digest == digest)).first()):
        # One that has just been taken is stored only once a version needs it.
        if snapshot := copies.find(digest):
            return snapshot
        raise UserError(_DELETED)
    files = snapshot_files.c
    query = select(files.path, file_contents.c.digest, files.is_code, files.is_executable).join(file_contents)
    found = db.execute(query.where(files.snapshot_id == row.id))
    if len(_loaded) >= _MOST_LOADED:
        _loaded.clear()
    snapshot = _loaded[digest] = Snapshot(row.source, row.commit_id, {path: SourceFile(*file) for path, *file in found})
    return snapshot


def make_copy(db: Database, digest: str) -> Snapshot:
    snapshot = load(db, digest)
    query = select(snapshot_files.c.path, file_contents.c.data).join(file_contents).join(snapshots)
    files = dict(db.execute(query.where(snapshots.c.digest == digest)).all())
    if files.keys() != snapshot.files.keys():
        raise UserError(_DELETED)
    copies.make(snapshot, ((path, zlib.decompress(data)) for path, data in files.items()))
    return snapshot

"""Variables. Every value is encrypted."""

import contextlib

from sqlalchemy import select

from turnout.core.errors import UserError
from turnout.core.task_requests import SetVariable
from turnout.secrets.files import VariableRecord
from turnout.secrets.keys import decrypt, encrypt
from turnout.store import stamps
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import dag_files, variables


def get(db: Database, key: str) -> str | None:
    return record.value if (record := find(db, key)) else None


def find(db: Database, key: str) -> VariableRecord | None:
    row = db.execute(select(variables).where(variables.c.key == key)).first()
    return VariableRecord(key, decrypt(row.value, f"The Variable {key}"), row.description) if row else None


def stamp(db: Database, key: str) -> str:
    return stamps.of([*map(tuple, db.execute(select(variables).where(variables.c.key == key)))])


def keys(db: Database) -> list[str]:
    return list(db.execute(select(variables.c.key).order_by(variables.c.key)).scalars())


def put(db: Database, change: SetVariable) -> None:
    """Call it in a transaction."""
    _reparse_readers(db, change)
    if change.value is None:
        db.execute(variables.delete().where(variables.c.key == change.key))
        return
    row = {"key": change.key, "value": encrypt(change.value), "description": change.description}
    db.execute(upsert(variables, keeping=["description"] if change.description is None else []), row)


def _reparse_readers(db: Database, change: SetVariable) -> None:
    """Marks the DAG files that read the Variable at import for parsing, since their DAGs may now differ."""
    # A value that can no longer be decrypted can still be replaced.
    with contextlib.suppress(UserError):
        if change.value == get(db, change.key):
            return
    readers = select(dag_files.c.path, dag_files.c.variables).where(dag_files.c.variables != ())
    for path, keys_read in db.execute(readers).all():
        if change.key in keys_read:
            db.execute(dag_files.update().where(dag_files.c.path == path).values(stamps=()))

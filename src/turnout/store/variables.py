"""Variables."""

from sqlalchemy import func, select
from sqlalchemy.dialects.sqlite import insert

from turnout.core.questions import SetVariable
from turnout.store.database import Database
from turnout.store.tables import dag_files, variables


def get(db: Database, key: str) -> str | None:
    return db.execute(select(variables.c.value).where(variables.c.key == key)).scalar()


def put(db: Database, change: SetVariable) -> None:
    """Call it in a transaction."""
    if change.value != get(db, change.key):
        _outdate_readers(db, change.key)
    if change.value is None:
        db.execute(variables.delete().where(variables.c.key == change.key))
        return
    statement = insert(variables).values(key=change.key, value=change.value, description=change.description)
    description = func.coalesce(statement.excluded.description, variables.c.description)
    db.execute(statement.on_conflict_do_update(["key"], set_={"value": change.value, "description": description}))


def _outdate_readers(db: Database, key: str) -> None:
    """A DAG file that read the Variable at import may now define something else."""
    for path, keys in db.execute(
        select(dag_files.c.path, dag_files.c.variables).where(dag_files.c.variables != ())
    ).all():
        if key in keys:
            db.execute(dag_files.update().where(dag_files.c.path == path).values(stamps=()))

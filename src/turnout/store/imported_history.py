"""Writing finished runs in bulk, with all that belongs to them. Call each function in a transaction."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from msgspec import structs
from sqlalchemy import func, select

from turnout.core.records import RunRecord
from turnout.core.states import TaskKey
from turnout.store import changes, tables
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import asset_deliveries, runs

_OF_RUN = (tables.tasks, tables.changes, tables.xcoms, tables.task_state)
_RUN_COLUMNS = [column.name for column in runs.c if not column.primary_key]


def last_changed(db: Database, dag_id: str, run_ids: Collection[str]) -> dict[str, float]:
    """For those of the runs that exist here, when anything in each last changed its state."""
    at = select(func.max(tables.changes.c.at)).where(tables.changes.c.run == runs.c.id).scalar_subquery()
    query = select(runs.c.run_id, func.coalesce(at, 0.0)).where(runs.c.dag_id == dag_id, runs.c.run_id.in_(run_ids))
    return dict(db.execute(query).all())


def put_runs(db: Database, dag_id: str, records: Sequence[RunRecord]) -> None:
    """Sets their ids. A run that exists keeps its id and its notes, and loses its tasks and all else."""
    named = select(runs.c.run_id, runs.c.id).where(runs.c.dag_id == dag_id)
    named = named.where(runs.c.run_id.in_([record.run_id for record in records]))
    if replaced := [row.id for row in db.execute(named)]:
        for table in _OF_RUN:
            db.execute(table.delete().where(table.c.run.in_(replaced)))
    statement = db.prepare(upsert(runs, on=("dag_id", "run_id"), keeping=["note"]), _RUN_COLUMNS)
    db.execute_prepared(statement, map(structs.asdict, records))
    ids = dict(db.execute(named).all())
    for record in records:
        record.id = ids[record.run_id]


def add_tasks(db: Database, rows: Iterable[Mapping[str, Any]]) -> None:
    db.insert_many(tables.tasks, tables.tasks.c.keys(), rows)


def add_changes(db: Database, rows: Iterable[Mapping[str, Any]]) -> None:
    db.insert_many(tables.changes, changes.INSERTED_COLUMNS, rows)


def add_xcoms(db: Database, rows: Iterable[Mapping[str, Any]]) -> None:
    db.insert_many(tables.xcoms, tables.xcoms.c.keys(), rows)


def put_notes(db: Database, run: int, notes: Mapping[TaskKey | None, str | None]) -> None:
    """The key None stands for the run itself. A note of None is deleted."""
    columns = tables.task_notes.c
    for key, note in notes.items():
        if key is None:
            db.execute(runs.update().where(runs.c.id == run).values(note=note))
        elif note:
            db.execute(upsert(tables.task_notes), {"run": run, "note": note, **key._asdict()})
        else:
            is_it = columns.run == run, columns.task_id == key.task_id, columns.map_index == key.map_index
            db.execute(tables.task_notes.delete().where(*is_it))


def add_deliveries(db: Database, rows: Iterable[Mapping[str, Any]]) -> None:
    """An event that the DAG was waiting with has now started a run."""
    db.execute_prepared(db.prepare(upsert(asset_deliveries)), rows)

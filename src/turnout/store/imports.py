"""What has been imported from Airflow, so that the next import brings only what is new."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import select

from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import asset_deliveries, imported_entries, imported_events, imported_runs

# The kind of the entry that says that a DAG's history has been imported.
DAG = "DAG"


class Stamps(NamedTuple):
    """Of an entry in Airflow and of its copy here, as they were at the import."""

    theirs: str = ""
    ours: str = ""


class ImportedRun(NamedTuple):
    dag_id: str
    run_id: str
    run_type: str
    logical_date: float
    # None for a run that was still going in Airflow, and was left.
    stamp: str | None
    imported_at: float
    log_template: str | None = None


class EventKey(NamedTuple):
    airflow_id: int
    at: float


def entries(db: Database, kind: str) -> dict[str, Stamps]:
    rows = db.execute(select(imported_entries).where(imported_entries.c.kind == kind))
    return {row.name: Stamps(row.theirs, row.ours) for row in rows}


def put_entry(db: Database, kind: str, name: str, stamps: Stamps) -> None:
    db.execute(upsert(imported_entries), {"kind": kind, "name": name, **stamps._asdict()})


def runs(db: Database, dag_id: str, run_ids: Collection[str]) -> dict[str, ImportedRun]:
    query = select(imported_runs).where(imported_runs.c.dag_id == dag_id, imported_runs.c.run_id.in_(run_ids))
    return {row.run_id: ImportedRun(*row) for row in db.execute(query)}


def left_runs(db: Database, dag_id: str) -> list[ImportedRun]:
    """Those that were still going in Airflow at the last import, by date."""
    query = select(imported_runs).where(imported_runs.c.dag_id == dag_id, imported_runs.c.stamp.is_(None))
    return sorted((ImportedRun(*row) for row in db.execute(query)), key=lambda run: run.logical_date)


def put_runs(db: Database, records: Iterable[ImportedRun]) -> None:
    """Call it in a transaction."""
    db.execute_prepared(db.prepare(upsert(imported_runs)), map(ImportedRun._asdict, records))


def forget_runs(db: Database, dag_id: str, run_ids: Collection[str]) -> None:
    db.execute(imported_runs.delete().where(imported_runs.c.dag_id == dag_id, imported_runs.c.run_id.in_(run_ids)))


def forget_dag(db: Database, dag_id: str) -> None:
    db.execute(imported_runs.delete().where(imported_runs.c.dag_id == dag_id))
    db.execute(imported_entries.delete().where(imported_entries.c.kind == DAG, imported_entries.c.name == dag_id))


def events(db: Database, keys: Collection[EventKey]) -> dict[EventKey, int | None]:
    """Our id for each of these events that has been imported. It is None if the event has been deleted since."""
    query = select(imported_events).where(imported_events.c.airflow_id.in_({key.airflow_id for key in keys}))
    found = {EventKey(row.airflow_id, row.at): row.event for row in db.execute(query)}
    return {key: found[key] for key in keys if key in found}


def put_events(db: Database, ids: Mapping[EventKey, int]) -> None:
    """Call it in a transaction."""
    rows = ({**key._asdict(), "event": event} for key, event in ids.items())
    db.execute_prepared(db.prepare(imported_events.insert()), rows)


def set_pending_events(db: Database, dag_id: str, ids: Collection[int]) -> int:
    """Replaces the imported events that the DAG is waiting with, and returns how many are new.

    One that has started a run here stays used.
    """
    of_dag, is_named = asset_deliveries.c.dag_id == dag_id, asset_deliveries.c.event.in_(ids)
    is_imported = select(imported_events).where(imported_events.c.event == asset_deliveries.c.event).exists()
    db.execute(asset_deliveries.delete().where(of_dag, asset_deliveries.c.run.is_(None), is_imported, ~is_named))
    known = db.execute(select(asset_deliveries.c.event).where(of_dag, is_named)).scalars()
    if rows := [{"dag_id": dag_id, "event": event} for event in set(ids).difference(known)]:
        db.execute(asset_deliveries.insert(), rows)
    return len(rows)

"""What has been imported from Airflow, so that the next import brings only what is new."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import func, select, true

from turnout.store.assets import URI
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import asset_deliveries, asset_event_keys, imported_entries, imported_events, imported_runs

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
    log_template: str | None = None
    # Whether it was still going in Airflow at the last import.
    is_left: bool = False
    # The rest is from when it was last brought. These two are None if it never was.
    imported_at: float | None = None
    state: str | None = None
    tasks: int = 0
    # By Airflow's clock.
    tasks_updated_at: float = 0.0
    notes_updated_at: float = 0.0
    # False if no file here defined its DAG.
    has_graph: bool = True


class EventKey(NamedTuple):
    airflow_id: int
    at: float


def entries(db: Database, kind: str) -> dict[str, Stamps]:
    rows = db.execute(select(imported_entries).where(imported_entries.c.kind == kind))
    return {row.name: Stamps(row.theirs, row.ours) for row in rows}


def put_entry(db: Database, kind: str, name: str, stamps: Stamps) -> None:
    db.execute(upsert(imported_entries), {"kind": kind, "name": name, **stamps._asdict()})


def forget_entry(db: Database, kind: str, name: str) -> None:
    db.execute(imported_entries.delete().where(imported_entries.c.kind == kind, imported_entries.c.name == name))


def runs(db: Database, dag_id: str, run_ids: Collection[str]) -> dict[str, ImportedRun]:
    query = select(imported_runs).where(imported_runs.c.dag_id == dag_id, imported_runs.c.run_id.in_(run_ids))
    return {row.run_id: ImportedRun(*row) for row in db.execute(query)}


def left_runs(db: Database, dag_id: str) -> list[ImportedRun]:
    """Those that were still going in Airflow at the last import, by date."""
    query = select(imported_runs).where(imported_runs.c.dag_id == dag_id, imported_runs.c.is_left == true())
    return sorted((ImportedRun(*row) for row in db.execute(query)), key=lambda run: run.logical_date)


def put_runs(db: Database, records: Iterable[ImportedRun]) -> None:
    """Call it in a transaction."""
    db.execute_prepared(db.prepare(upsert(imported_runs)), map(ImportedRun._asdict, records))


def forget_runs(db: Database, dag_id: str, run_ids: Collection[str]) -> None:
    db.execute(imported_runs.delete().where(imported_runs.c.dag_id == dag_id, imported_runs.c.run_id.in_(run_ids)))


def forget_dag(db: Database, dag_id: str) -> None:
    db.execute(imported_runs.delete().where(imported_runs.c.dag_id == dag_id))
    forget_entry(db, DAG, dag_id)


def events(db: Database, keys: Collection[EventKey]) -> dict[EventKey, int | None]:
    """Our id for each of these events that has been imported. It is None if the event has been deleted since."""
    query = select(imported_events).where(imported_events.c.airflow_id.in_({key.airflow_id for key in keys}))
    found = {EventKey(row.airflow_id, row.at): row.event for row in db.execute(query)}
    return {key: found[key] for key in keys if key in found}


def last_event(db: Database, uri: str) -> int | None:
    """Our id of the asset's last imported event."""
    query = select(func.max(imported_events.c.event)).where(asset_event_keys.c.key == URI + uri)
    return db.execute(query.where(asset_event_keys.c.event == imported_events.c.event)).scalar()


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

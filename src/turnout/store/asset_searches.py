"""Listing the assets, their aliases, their events, and the events that DAGs have yet to act on."""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import JSON, ColumnElement, Select, cast, func, select, type_coerce

from turnout.core.assets import AssetEventRecord, AssetSpec
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED
from turnout.store import runs, searches, tables
from turnout.store.assets import ALIAS, URI
from turnout.store.db.database import Database
from turnout.store.searches import Search
from turnout.store.tables import asset_deliveries, asset_event_keys, asset_events, asset_uses, dags, versions

EVENT_ORDERS = ("id", "timestamp", "source_dag_id", "source_run_id", "source_task_id", "source_map_index")


class AssetUse(NamedTuple):
    """A DAG's mention of an asset or an alias."""

    key: str
    dag_id: str
    awaits: bool
    declared: AssetSpec | None
    is_active: bool
    is_paused: bool
    version_id: int
    # When that version was made.
    at: float


class StoredEvent(NamedTuple):
    id: int
    record: AssetEventRecord


class Delivery(NamedTuple):
    run: RunRecord
    # Whether it was the last event that the run waited for.
    is_last: bool


class Effect(NamedTuple):
    """What an event did for one DAG. With no run, it is still queued."""

    dag_id: str
    run: RunRecord | None
    # How many DAGs got the event.
    among: int


class QueuedEvent(NamedTuple):
    """The updates of one asset that have yet to start a run of one DAG."""

    dag_id: str
    uri: str
    first_at: float


def id_of(identity: str) -> int:
    """Derives Airflow's numeric id from an asset's URI or an alias's name. It is small enough for a float."""
    return int.from_bytes(hashlib.sha256(identity.encode()).digest()[:6])


def uses(db: Database) -> list[AssetUse]:
    query = select(asset_uses, dags.c.is_active, dags.c.is_paused, versions.c.id, versions.c.created_at)
    query = query.join(dags, dags.c.dag_id == asset_uses.c.dag_id).join(versions, versions.c.id == dags.c.version_id)
    return [AssetUse(*row) for row in db.execute(query.order_by(asset_uses.c.dag_id))]


def last_events(db: Database, prefix: str) -> dict[str, StoredEvent]:
    """By what follows the prefix in each key. It steps from key to key, so it reads no earlier event."""
    keys = asset_event_keys.c

    def key_after(previous: Any) -> ColumnElement[str]:
        return select(func.min(keys.key)).where(keys.key > previous).scalar_subquery()

    steps = select(key_after(prefix).label("key")).cte(recursive=True)
    steps = steps.union_all(select(key_after(steps.c.key)).where(steps.c.key.startswith(prefix)))
    last = select(func.max(keys.event)).where(keys.key == steps.c.key).correlate(steps).scalar_subquery()
    query = select(steps.c.key, asset_events.c.id, asset_events.c.record)
    query = query.select_from(steps.join(asset_events, asset_events.c.id == last))
    rows = db.execute(query.where(steps.c.key.startswith(prefix)))
    return {key.removeprefix(prefix): StoredEvent(event_id, record) for key, event_id, record in rows}


def aliases_by_uri(db: Database, uris: Collection[str], names: Collection[str]) -> dict[str, list[str]]:
    """Those of these aliases that each asset has been updated through."""
    alias, asset = asset_event_keys.alias(), asset_event_keys.alias()
    query = select(asset.c.key, alias.c.key).join(alias, alias.c.event == asset.c.event).distinct()
    query = query.where(alias.c.key.in_(ALIAS + each for each in names), asset.c.key.in_(URI + each for each in uris))
    found = defaultdict(list)
    for uri, name in db.execute(query.order_by(alias.c.key)) if names else ():
        found[uri.removeprefix(URI)].append(name.removeprefix(ALIAS))
    return found


def find_events(db: Database, search: Search, uris: Collection[str] | None = None) -> tuple[list[StoredEvent], int]:
    """Returns a page of the events of these assets, or of all, and the total count."""
    record = cast(asset_events.c.record, JSON) if db.is_shared else type_coerce(asset_events.c.record, JSON)
    fields: dict[str, ColumnElement[Any]] = {
        "id": asset_events.c.id,
        "timestamp": asset_events.c.at,
        "source_dag_id": record["source_dag_id"].as_string(),
        "source_run_id": record["source_run_id"].as_string(),
        "source_task_id": record["source_task", 0].as_string(),
        "source_map_index": func.coalesce(record["source_task", 1].as_integer(), UNMAPPED),
    }
    query = select(asset_events.c.id, asset_events.c.record).where(*searches.criteria(search, fields))
    if uris is not None:
        query = query.where(asset_events.c.id.in_(_events_of(uris)))
    total = db.execute(select(func.count()).select_from(query.subquery())).scalar_one()
    return [StoredEvent(*row) for row in db.execute(searches.paged(query, search, fields, [asset_events.c.id]))], total


def deliveries(db: Database, event_ids: Collection[int]) -> dict[int, list[Delivery]]:
    """The runs that each of these events has started."""
    other = asset_deliveries.alias()
    last = select(func.max(other.c.event)).where(other.c.run == asset_deliveries.c.run).scalar_subquery()
    query = select(asset_deliveries.c.event, asset_deliveries.c.run, last).order_by(asset_deliveries.c.dag_id)
    rows = db.execute(query.where(asset_deliveries.c.event.in_(event_ids))).all()
    by_id = {run.id: run for run in runs.where(db, tables.runs.c.id.in_({row.run for row in rows} - {None}))}
    found = defaultdict(list)
    for event_id, run, last_id in rows:
        if run in by_id:
            found[event_id].append(Delivery(by_id[run], event_id == last_id))
    return found


def events_of_run(db: Database, run: int) -> list[StoredEvent]:
    query = select(asset_events.c.id, asset_events.c.record).join(asset_deliveries).where(asset_deliveries.c.run == run)
    return [StoredEvent(*row) for row in db.execute(query.order_by(asset_events.c.id))]


def queued(db: Database, dag_id: str | None, uri: str | None, before: float | None) -> list[QueuedEvent]:
    pair = asset_deliveries.c.dag_id, asset_event_keys.c.key
    query = select(*pair, func.min(asset_events.c.at)).select_from(
        asset_deliveries.join(asset_events).join(asset_event_keys)
    )
    query = query.where(*_is_queued(dag_id, uri, before), asset_event_keys.c.key.startswith(URI))
    rows = db.execute(query.group_by(*pair).order_by(*pair))
    return [QueuedEvent(waiting, key.removeprefix(URI), at) for waiting, key, at in rows]


def delete_queued(db: Database, dag_id: str | None, uri: str | None, before: float | None) -> None:
    db.execute(asset_deliveries.delete().where(*_is_queued(dag_id, uri, before)))


def _is_queued(dag_id: str | None, uri: str | None, before: float | None) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = [asset_deliveries.c.run.is_(None)]
    event, key = asset_events.alias(), asset_event_keys.alias()
    if dag_id is not None:
        conditions.append(asset_deliveries.c.dag_id == dag_id)
    if uri is not None:
        conditions.append(select(key).where(key.c.event == asset_deliveries.c.event, key.c.key == URI + uri).exists())
    if before is not None:
        conditions.append(select(event).where(event.c.id == asset_deliveries.c.event, event.c.at < before).exists())
    return conditions


def _events_of(uris: Collection[str]) -> Select[int]:
    return select(asset_event_keys.c.event).where(asset_event_keys.c.key.in_(URI + each for each in uris))


def last_events_of_run(db: Database, run: int, most: int) -> tuple[list[StoredEvent], int]:
    """Of the events that started the run: the last of each of its first assets, and how many the assets are."""
    last = select(func.max(asset_event_keys.c.event).label("event")).group_by(asset_event_keys.c.key)
    last = last.join(asset_deliveries, asset_deliveries.c.event == asset_event_keys.c.event)
    ids = sorted(
        db.execute(last.where(asset_deliveries.c.run == run, asset_event_keys.c.key.startswith(URI))).scalars()
    )
    return _events(db, ids[:most]), len(ids)


def events_before(db: Database, uri: str, before: int | None, most: int) -> list[StoredEvent]:
    """The asset's newest events with an id below `before`, newest first. It reads no others."""
    keys = asset_event_keys.c
    ids = select(keys.event).where(keys.key == URI + uri, *[keys.event < before] if before else [])
    return _events(db, db.execute(ids.order_by(keys.event.desc()).limit(most)).scalars().all())[::-1]


def effects(db: Database, event_ids: Collection[int], most: int) -> dict[int, list[Effect]]:
    """What each event did for the first few DAGs that got it, since hundreds may be scheduled on one asset."""
    of_event = asset_deliveries.c.event
    place = func.row_number().over(partition_by=of_event, order_by=asset_deliveries.c.dag_id).label("place")
    ranked = select(asset_deliveries, place, func.count().over(partition_by=of_event).label("among"))
    first = ranked.where(of_event.in_(event_ids)).subquery()
    rows = db.execute(select(first).where(first.c.place <= most).order_by(first.c.place)).all()
    by_id = {run.id: run for run in runs.where(db, tables.runs.c.id.in_({row.run for row in rows} - {None}))}
    found = defaultdict(list)
    for row in rows:
        found[row.event].append(Effect(row.dag_id, by_id.get(row.run), row.among))
    return found


def _events(db: Database, ids: Collection[int]) -> list[StoredEvent]:
    query = select(asset_events.c.id, asset_events.c.record).where(asset_events.c.id.in_(ids))
    return [StoredEvent(*row) for row in db.execute(query.order_by(asset_events.c.id))]

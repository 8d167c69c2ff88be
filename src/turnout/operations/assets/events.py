"""Listing and posting the events of assets, dropping queued ones, and running the DAG that updates an asset."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from turnout import settings
from turnout.control import owners
from turnout.core import values
from turnout.core.assets import AssetEvent, AssetEventRecord
from turnout.core.errors import Conflict, NotFound, UserError, listing
from turnout.core.records import SCHEDULER, RunRecord, date_of
from turnout.core.states import UNMAPPED
from turnout.operations.actor import COMMAND_LINE, Actor
from turnout.operations.assets.catalog import Catalog, KnownAsset, shown
from turnout.store import asset_searches, assets
from turnout.store.asset_searches import Delivery, QueuedEvent, StoredEvent
from turnout.store.db.database import Database
from turnout.store.searches import Search


class EventDetails(Struct):
    """It has the fields of Airflow's API."""

    id: int
    asset_id: int
    name: str
    uri: str
    group: str
    extra: Any
    timestamp: datetime | None
    source_dag_id: str | None
    source_run_id: str | None
    source_task_id: str | None
    source_map_index: int
    created_dagruns: list[dict[str, Any]]


def find(db: Database, search: Search, among: Sequence[KnownAsset] | None = None) -> tuple[list[EventDetails], int]:
    """Returns a page of events, and the total count. The fields of the search are `asset_searches.EVENT_ORDERS`."""
    found, total = asset_searches.find_events(db, search, None if among is None else [each.spec.uri for each in among])
    return _described(db, found), total


def of_run(db: Database, run: RunRecord) -> list[EventDetails]:
    """The events that started it."""
    return _described(db, asset_searches.events_of_run(db, run.id))


def post(actor: Actor, db: Database, asset: KnownAsset, extra: dict[str, Any] | None = None) -> EventDetails:
    """Updates the asset as a task would. So a DAG that is paused misses the update."""
    # DAGs written for Airflow tell a posted event by this key.
    origin = {} if actor.source is COMMAND_LINE else {"from_rest_api": True}
    try:
        stored = values.from_plain((extra or {}) | origin)
    except ValueError:
        raise UserError("The extra holds an infinite number, which JSON does not have.") from None
    if len(stored) > (limit := settings.integer("turnout", "max_xcom_bytes")):
        raise UserError(f"The extra takes {len(stored):,} bytes, and [turnout] max_xcom_bytes is {limit:,}.")
    with db.transaction():
        record = AssetEventRecord(AssetEvent(asset.spec, stored), time.time())
        event_id = assets.add_event(db, record)
        actor.audit(db, f"posted an event of the asset {asset.spec.name}")
    owners.wake(SCHEDULER)
    return _details(StoredEvent(event_id, record), [])


def queued(
    db: Database, dag_id: str | None = None, asset: KnownAsset | None = None, before: float | None = None
) -> list[QueuedEvent]:
    return asset_searches.queued(db, dag_id, asset.spec.uri if asset else None, before)


def delete_queued(
    actor: Actor, db: Database, dag_id: str | None = None, asset: KnownAsset | None = None, before: float | None = None
) -> None:
    """The events stay in the history, but no longer count towards a run."""
    with db.transaction():
        if not (found := queued(db, dag_id, asset, before)):
            raise no_queued_event(dag_id, asset)
        asset_searches.delete_queued(db, dag_id, asset.spec.uri if asset else None, before)
        for each in found:
            actor.audit(db, f"deleted the queued events of {each.uri}", each.dag_id)


def no_queued_event(dag_id: str | None, asset: KnownAsset | None) -> NotFound:
    of_asset = f" of the asset {asset.spec.name}" if asset else ""
    return NotFound(f"No such event{of_asset} is queued for {dag_id or 'any DAG'}.")


def producer(catalog: Catalog, asset: KnownAsset) -> str:
    """The id of the one DAG that updates the asset. To materialize the asset is to trigger that."""
    dag_ids = sorted({use.dag_id for use, _ in catalog.tasks(asset, "outlets")})
    if not dag_ids:
        raise NotFound(f"No task has the asset {asset.spec.name} in its outlets.")
    if len(dag_ids) > 1:
        raise Conflict(f"{listing(dag_ids)} each update the asset {asset.spec.name}. Trigger the one that you mean.")
    return dag_ids[0]


def _described(db: Database, events: Sequence[StoredEvent]) -> list[EventDetails]:
    deliveries = asset_searches.deliveries(db, [each.id for each in events])
    return [_details(each, deliveries[each.id]) for each in events]


def _details(stored: StoredEvent, deliveries: Sequence[Delivery]) -> EventDetails:
    record, asset = stored.record, stored.record.event.asset
    task_id, map_index = record.source_task or (None, UNMAPPED)
    return EventDetails(
        id=stored.id,
        asset_id=asset_searches.id_of(asset.uri),
        name=asset.name,
        uri=asset.uri,
        group=asset.group,
        extra=shown(record.event.extra),
        timestamp=date_of(record.at),
        source_dag_id=record.source_dag_id or None,
        source_run_id=record.source_run_id,
        source_task_id=task_id,
        source_map_index=map_index,
        created_dagruns=[_run(*each) for each in deliveries],
    )


def _run(run: RunRecord, is_last: bool) -> dict[str, Any]:
    return {
        "dag_id": run.dag_id,
        "run_id": run.run_id,
        "state": run.state.value,
        "logical_date": date_of(run.logical_date),
        # Airflow's clients refuse a null here.
        "start_date": date_of(run.started_at or run.queued_at),
        "end_date": date_of(run.ended_at),
        "data_interval_start": date_of(run.interval_start),
        "data_interval_end": date_of(run.interval_end),
        "triggering": is_last,
    }

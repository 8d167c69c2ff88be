"""Assets and their aliases, their events, and the events that are queued for DAGs."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

import msgspec
from fastapi import Query
from pydantic import BaseModel, Field

from turnout.core.records import date_of
from turnout.operations.assets import events
from turnout.operations.assets.catalog import Catalog, KnownAsset
from turnout.operations.dags import stored
from turnout.store import asset_searches
from turnout.store.db.database import Database
from turnout.store.searches import Search
from turnout.web.api import filters, runs
from turnout.web.api.common import DAG, RUN, Body, Index, Moment, Paging, RepeatKey, router_for
from turnout.web.api.schemas import DagRun
from turnout.web.app_state import Db
from turnout.web.auth.access import AsUser, AsUserOfSomeDag

router = router_for("Assets")

ONE = "/assets/{asset_id}"

ASSET_ORDERS: dict[str, Callable[[KnownAsset], Any]] = {
    "id": lambda asset: asset.id,
    "name": lambda asset: asset.spec.name,
    "uri": lambda asset: asset.spec.uri,
    "created_at": lambda asset: asset.times[0],
    "updated_at": lambda asset: asset.times[-1],
}


class AssetAlias(BaseModel):
    id: int
    name: str
    group: str


class AssetAliases(BaseModel):
    asset_aliases: list[AssetAlias]
    total_entries: int


class DagOfAsset(BaseModel):
    dag_id: str
    created_at: datetime
    updated_at: datetime


class TaskOfAsset(DagOfAsset):
    task_id: str


class LastAssetEvent(BaseModel):
    id: int
    timestamp: datetime


class Asset(BaseModel):
    id: int = Field(description="It is derived from the URI.")
    name: str
    uri: str
    group: str
    extra: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    scheduled_dags: list[DagOfAsset]
    producing_tasks: list[TaskOfAsset]
    consuming_tasks: list[TaskOfAsset]
    aliases: list[AssetAlias]
    watchers: list[str]
    last_asset_event: LastAssetEvent | None


class Assets(BaseModel):
    assets: list[Asset]
    total_entries: int


class RunOfEvent(BaseModel):
    dag_id: str
    run_id: str
    state: str
    logical_date: datetime
    start_date: datetime
    end_date: datetime | None
    data_interval_start: datetime
    data_interval_end: datetime
    triggering: bool = Field(description="Whether this was the last event that the run waited for.")


class AssetEvent(BaseModel):
    id: int
    asset_id: int
    name: str
    uri: str
    group: str
    extra: dict[str, Any]
    timestamp: datetime
    source_dag_id: str | None
    source_run_id: str | None
    source_task_id: str | None
    source_map_index: int
    created_dagruns: list[RunOfEvent]


class AssetEvents(BaseModel):
    asset_events: list[AssetEvent]
    total_entries: int


class NewAssetEvent(Body):
    asset_id: int
    extra: dict[str, Any] | None = None
    partition_key: None = None
    access_control: None = None


class Materialization(runs.NewRun):
    logical_date: Moment | None = None


class QueuedEvent(BaseModel):
    dag_id: str
    dag_display_name: str
    asset_id: int
    created_at: datetime | None


class QueuedEvents(BaseModel):
    queued_events: list[QueuedEvent]
    total_entries: int


@filters.adding(patterns=["name"])
class AliasFilters(Paging):
    pass


@filters.adding(patterns=["name", "uri"])
class AssetFilters(Paging):
    dag_ids: list[str] = Field([], max_length=1000, description="Those that any of these DAGs names.")
    only_active: bool = True


@filters.adding(patterns=["name"], dates=["timestamp"])
class EventFilters(Paging, filters.Bounded):
    asset_id: int | None = None
    source_dag_id: str | None = None
    source_run_id: str | None = None
    source_task_id: str | None = None
    source_map_index: Index | None = None


@router.get("/assets")
def list_assets(db: Db, wanted: Annotated[AssetFilters, Query()]) -> Assets:
    catalog, dag_ids = Catalog(db), {dag_id for each in wanted.dag_ids for dag_id in each.split(",")}
    found = [
        each
        for each in catalog.assets
        if (each.is_active or not wanted.only_active)
        and wanted.admits(name=each.spec.name, uri=each.spec.uri)
        and (not dag_ids or any(use.dag_id in dag_ids for use in each.uses))
    ]
    return Assets(assets=_plain(catalog.describe(wanted.of(found, ASSET_ORDERS))), total_entries=len(found))


@router.get("/assets/aliases")
def list_asset_aliases(db: Db, wanted: Annotated[AliasFilters, Query()]) -> AssetAliases:
    found = [each for each in Catalog(db).aliases if wanted.admits(name=each.name)]
    page = wanted.of(found, {"id": lambda alias: alias.id, "name": lambda alias: alias.name})
    return AssetAliases(asset_aliases=_plain(page), total_entries=len(found))


@router.get("/assets/aliases/{asset_alias_id}")
def get_asset_alias(db: Db, asset_alias_id: int) -> AssetAlias:
    return AssetAlias(**_plain(Catalog(db).alias(asset_alias_id)))


@router.get("/assets/events")
def list_asset_events(db: Db, wanted: Annotated[EventFilters, Query()]) -> AssetEvents:
    """Oldest first."""
    among = None
    if wanted.asset_id is not None or any(wanted.choices("name")):
        named = [each for each in Catalog(db).assets if wanted.admits(name=each.spec.name)]
        among = [each for each in named if wanted.asset_id in (None, each.id)]
    sources = {name: [value] for name, value in wanted if name.startswith("source_") and value is not None}
    order = wanted.order(asset_searches.EVENT_ORDERS) or ["timestamp"]
    search = Search([*wanted.bounds(), *filters.among(**sources)], order, wanted.size, wanted.offset)
    found, total = events.find(db, search, among)
    return AssetEvents(asset_events=_plain(found), total_entries=total)


@router.post("/assets/events")
def post_asset_event(actor: AsUser, db: Db, body: NewAssetEvent) -> AssetEvent:
    """It counts as a task's update does, so a paused DAG misses it."""
    return AssetEvent(**_plain(events.post(actor, db, Catalog(db).by_id(body.asset_id), body.extra)))


@router.get(ONE)
def get_asset(db: Db, asset_id: int) -> Asset:
    catalog = Catalog(db)
    return Asset(**_plain(catalog.describe([catalog.by_id(asset_id)])[0]))


@router.post(f"{ONE}/materialize")
def materialize_asset(
    actor: AsUserOfSomeDag,
    db: Db,
    asset_id: int,
    body: Materialization | None = None,
    idempotency_key: RepeatKey = None,
) -> DagRun:
    """Triggers the DAG that updates the asset. It gives 409 if there are several."""
    catalog = Catalog(db)
    dag_id = events.producer(catalog, catalog.by_id(asset_id))
    return runs.trigger_run(actor, db, dag_id, body or Materialization(), idempotency_key)


@router.get(f"{RUN}/upstreamAssetEvents")
def list_upstream_asset_events(db: Db, dag_id: str, run_id: str) -> AssetEvents:
    found = events.of_run(db, stored.run(db, dag_id, run_id))
    return AssetEvents(asset_events=_plain(found), total_entries=len(found))


@router.get(f"{ONE}/queuedEvents")
def list_queued_events_of_asset(db: Db, asset_id: int, before: Moment | None = None) -> QueuedEvents:
    return _queued(db, None, Catalog(db).by_id(asset_id), before)


@router.delete(f"{ONE}/queuedEvents", status_code=204)
def delete_queued_events_of_asset(actor: AsUser, db: Db, asset_id: int, before: Moment | None = None) -> None:
    events.delete_queued(actor, db, None, Catalog(db).by_id(asset_id), _seconds(before))


@router.get(f"{DAG}/assets/queuedEvents")
def list_queued_events_of_dag(db: Db, dag_id: str, before: Moment | None = None) -> QueuedEvents:
    return _queued(db, stored.dag(db, dag_id).dag_id, None, before)


@router.delete(f"{DAG}/assets/queuedEvents", status_code=204)
def delete_queued_events_of_dag(actor: AsUser, db: Db, dag_id: str, before: Moment | None = None) -> None:
    events.delete_queued(actor, db, dag_id, None, _seconds(before))


@router.get(f"{DAG}{ONE}/queuedEvents")
def get_queued_event(db: Db, dag_id: str, asset_id: int, before: Moment | None = None) -> QueuedEvent:
    asset = Catalog(db).by_id(asset_id)
    if not (found := _queued(db, dag_id, asset, before).queued_events):
        raise events.no_queued_event(dag_id, asset)
    return found[0]


@router.delete(f"{DAG}{ONE}/queuedEvents", status_code=204)
def delete_queued_event(actor: AsUser, db: Db, dag_id: str, asset_id: int, before: Moment | None = None) -> None:
    events.delete_queued(actor, db, dag_id, Catalog(db).by_id(asset_id), _seconds(before))


def _queued(db: Database, dag_id: str | None, asset: KnownAsset | None, before: datetime | None) -> QueuedEvents:
    found = [
        QueuedEvent(
            dag_id=waiting, dag_display_name=waiting, asset_id=asset_searches.id_of(uri), created_at=date_of(at)
        )
        for waiting, uri, at in events.queued(db, dag_id, asset, _seconds(before))
    ]
    return QueuedEvents(queued_events=found, total_entries=len(found))


def _seconds(date: datetime | None) -> float | None:
    return date.timestamp() if date else None


def _plain(details: object) -> Any:
    return msgspec.to_builtins(details, builtin_types=[datetime], str_keys=True)

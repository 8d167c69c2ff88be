"""Datasets, which are assets named by their URIs, with their events and the events that are queued for DAGs."""

from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Query, Request
from pydantic import Field

from turnout.core.records import date_of
from turnout.operations.assets import events
from turnout.operations.assets.catalog import Catalog, KnownAsset
from turnout.web.api import assets as v2
from turnout.web.api.common import DAG, RUN, Body, Index, Pattern
from turnout.web.api_v1.common import Date, Json, OrderedPage, Several, Wanted, picked, plain, router_for
from turnout.web.app_state import Db
from turnout.web.auth.access import AsUser

router = router_for()

_QUEUE_OF_DAG = f"{DAG}/datasets/queuedEvent"
_QUEUE_OF_DATASET = "/datasets/queuedEvent/{uri:path}"
_QUEUED_EVENT = f"{_QUEUE_OF_DAG}/{{uri:path}}"

_OF_USE = "dag_id created_at updated_at"
_OF_EVENT = "id extra timestamp source_dag_id source_run_id source_task_id source_map_index"
_OF_RUN = "dag_id state logical_date start_date end_date data_interval_start data_interval_end"


class DatasetList(OrderedPage):
    uri_pattern: Pattern = None
    dag_ids: Several = Field([])


class EventList(OrderedPage):
    dataset_id: int | None = None
    source_dag_id: str | None = None
    source_run_id: str | None = None
    source_task_id: str | None = None
    source_map_index: Index | None = None


class NewEvent(Body):
    dataset_uri: str
    extra: dict[str, Any] | None = None


class Before(Wanted):
    before: Date = None

    @property
    def seconds(self) -> float | None:
        return self.before.timestamp() if self.before else None


class Queue(NamedTuple):
    """The queued events that an address names: those of a DAG, of a dataset, or of both."""

    dag_id: str | None
    asset: KnownAsset | None


def _queue_in_path(request: Request, db: Db) -> Queue:
    uri = request.path_params.get("uri")
    return Queue(request.path_params.get("dag_id"), None if uri is None else Catalog(db).find(uri=uri))


_QueueInPath = Annotated[Queue, Depends(_queue_in_path)]


@router.get("/datasets")
def list_datasets(db: Db, wanted: Annotated[DatasetList, Query()]) -> Json:
    found = v2.list_assets(db, wanted.as_v2(v2.AssetFilters))
    return {"datasets": list(map(_dataset, found.assets)), "total_entries": found.total_entries}


@router.get("/datasets/events")
def list_dataset_events(db: Db, wanted: Annotated[EventList, Query()]) -> Json:
    return _events(v2.list_asset_events(db, wanted.as_v2(v2.EventFilters, asset_id=wanted.dataset_id)))


@router.post("/datasets/events")
def post_dataset_event(actor: AsUser, db: Db, body: NewEvent) -> Json:
    asset = Catalog(db).find(uri=body.dataset_uri)
    return _event(v2.post_asset_event(actor, db, v2.NewAssetEvent(asset_id=asset.id, extra=body.extra)))


@router.get(f"{RUN}/upstreamDatasetEvents")
def list_upstream_dataset_events(db: Db, dag_id: str, run_id: str) -> Json:
    return _events(v2.list_upstream_asset_events(db, dag_id, run_id))


@router.get(_QUEUE_OF_DAG)
@router.get(_QUEUE_OF_DATASET)
def list_queued_events(db: Db, queue: _QueueInPath, wanted: Annotated[Before, Query()]) -> Json:
    """In Airflow 2, an empty queue gives 404."""
    if not (found := events.queued(db, *queue, wanted.seconds)):
        raise events.no_queued_event(*queue)
    queued = [{"dag_id": dag_id, "uri": uri, "created_at": plain(date_of(at))} for dag_id, uri, at in found]
    return {"queued_events": queued, "total_entries": len(queued)}


@router.get(_QUEUED_EVENT)
def get_queued_event(db: Db, queue: _QueueInPath, wanted: Annotated[Before, Query()]) -> Json:
    return dict(list_queued_events(db, queue, wanted)["queued_events"][0])


@router.delete(_QUEUE_OF_DAG, status_code=204)
@router.delete(_QUEUE_OF_DATASET, status_code=204)
@router.delete(_QUEUED_EVENT, status_code=204)
def delete_queued_events(actor: AsUser, db: Db, queue: _QueueInPath, wanted: Annotated[Before, Query()]) -> None:
    events.delete_queued(actor, db, *queue, wanted.seconds)


# A URI may have slashes, so this comes after the other routes under /datasets.
@router.get("/datasets/{uri:path}")
def get_dataset(db: Db, uri: str) -> Json:
    return _dataset(v2.get_asset(db, Catalog(db).find(uri=uri).id))


def _dataset(asset: v2.Asset) -> Json:
    return picked(asset, "id uri extra created_at updated_at") | {
        "consuming_dags": [picked(dag, _OF_USE) for dag in asset.scheduled_dags],
        "producing_tasks": [picked(task, f"task_id {_OF_USE}") for task in asset.producing_tasks],
        "aliases": [picked(alias, "id name") for alias in asset.aliases],
    }


def _event(event: v2.AssetEvent) -> Json:
    made = [picked(run, _OF_RUN) | {"dag_run_id": run.run_id} for run in event.created_dagruns]
    return picked(event, _OF_EVENT) | {"dataset_id": event.asset_id, "dataset_uri": event.uri, "created_dagruns": made}


def _events(found: v2.AssetEvents) -> Json:
    return {"dataset_events": list(map(_event, found.asset_events)), "total_entries": found.total_entries}

"""The page of an asset: its events, the tasks that update it, the DAGs that use it, and posting an event."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import Path, Query, Request, Response

from turnout.control.run_request import parse_conf
from turnout.core.errors import NotFound, UserError
from turnout.operations import repeats
from turnout.operations.assets import catalog, events
from turnout.operations.assets.catalog import Catalog
from turnout.operations.dependencies import asset_waits
from turnout.operations.dependencies.network import Edge, current
from turnout.store import asset_searches, dags
from turnout.store.assets import key_of
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.web import values
from turnout.web.app_state import Db
from turnout.web.auth.access import AsUser
from turnout.web.pages import links
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Form, Number, page, page_router, redirect

router = page_router()

_EVENTS, _USES, _MOST_EFFECTS = 25, 8, 3

AssetId = Annotated[int, Path(ge=0, lt=2**62)]


@router.get("/assets/{asset_id}", dependencies=LIVE)
def asset_page(
    request: Request, db: Db, asset_id: AssetId, before: Annotated[int, Query(ge=0, lt=2**62)] = 0, start: Number = 0
) -> Response:
    """`before` is the id of an event, so that the address of a page of earlier events keeps its meaning."""
    return _page(request, db, asset_id, before, start, {}, None)


@router.post("/assets/{asset_id}")
def post_event(request: Request, actor: AsUser, db: Db, asset_id: AssetId, form: Form) -> Response:
    asset = Catalog(db).by_id(asset_id)
    try:
        values.check_json(extra := parse_conf(form.get("extra", "").strip() or "{}"))
        posted = repeats.once(
            actor, db, form.get("once"), (asset_id, extra), lambda: str(events.post(actor, db, asset, extra).id)
        )
    except DatabaseUnavailable:
        raise
    except UserError as error:
        return _page(request, db, asset_id, 0, 0, form, str(error))
    return redirect(links.to(f"/assets/{asset_id}", posted=posted))


def _from(start: int, edges: list[Edge]) -> list[Edge]:
    """Producers and consumers are paged together, and a list that fits on one page stays."""
    return edges[start : start + _USES] if edges[_USES:] else edges


def _page(
    request: Request, db: Database, asset_id: int, before: int, start: int, given: Mapping[str, str], error: str | None
) -> Response:
    network, _ = current(db)
    if not (asset := network.assets.get(asset_id)):
        raise NotFound(f"There is no asset {asset_id}.")
    key = key_of(asset.spec)
    found = asset_searches.events_before(db, asset.spec.uri, before, _EVENTS + 1)
    effects = asset_searches.effects(db, [each.id for each in found[:_EVENTS]], _MOST_EFFECTS)
    producers, consumers = network.producers(key), network.consumers(key)
    scheduled = {edge.target for edge in consumers if edge.kind == "schedules"}
    shown = _from(start, consumers)
    waiting = {edge.target: network.nodes[edge.target].name for edge in shown if edge.kind == "schedules"}
    return page(
        request,
        "dependencies/asset.html",
        status=400 if error else 200,
        asset=asset,
        key=key,
        extra=catalog.shown(asset.spec.extra),
        network=network,
        events=[(each, catalog.shown(each.record.event.extra), effects[each.id]) for each in found[:_EVENTS]],
        before=before,
        earlier=found[_EVENTS - 1].id if found[_EVENTS:] else None,
        producers=_from(start, producers),
        producer_count=len(producers),
        consumers=shown,
        consumer_count=len(consumers),
        paging=(start, _USES, max(len(producers), len(consumers))),
        waits={target: asset_waits.of_dag(db, dags.get(db, dag_id)) for target, dag_id in waiting.items()},
        listening=sum(not network.nodes[each].is_paused for each in scheduled),
        given=given,
        error=error,
    )

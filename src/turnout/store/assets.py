"""Updates of assets, and which DAGs are waiting for them."""

from sqlalchemy import ColumnElement, func, select

from turnout.core import assets
from turnout.core.assets import AssetEvent, AssetEventRecord, AssetSpec, Target
from turnout.core.graph import Graph
from turnout.core.task_requests import FindAssetEvents
from turnout.store.db.database import Database
from turnout.store.tables import asset_deliveries, asset_event_keys, asset_events, asset_uses, dags

# What a key begins with.
URI, NAME, ALIAS = "uri:", "name:", "alias:"

_ADD_EVENT, _ADD_KEY = asset_events.insert().returning(asset_events.c.id), asset_event_keys.insert()


def record_uses(db: Database, graph: Graph) -> None:
    awaited = list(assets.targets(graph.asset_condition)) if graph.asset_condition else []
    named = [*awaited, *(target for task in graph.tasks for target in (*task.inlets, *task.outlets))]
    declared = {
        key_of(reference): spec
        for spec in named
        if isinstance(spec, AssetSpec)
        for reference in (spec, assets.ByName(spec.name))
    }
    awaited_keys = set(map(key_of, awaited))
    references = {key_of(each) for each in named if not isinstance(each, AssetSpec)}
    db.execute(asset_uses.delete().where(asset_uses.c.dag_id == graph.dag_id))
    rows = [
        {"key": key, "dag_id": graph.dag_id, "awaits": key in awaited_keys, "declared": declared.get(key)}
        for key in references | declared.keys()
    ]
    if rows:
        db.execute(asset_uses.insert(), rows)


def declared(db: Database, reference: Target) -> AssetSpec | None:
    query = select(asset_uses.c.declared).where(
        asset_uses.c.key == key_of(reference), asset_uses.c.declared.is_not(None)
    )
    return db.execute(query.limit(1)).scalar()


def add_event(db: Database, record: AssetEventRecord) -> int:
    """Call it in a transaction. Returns the event's id. As in Airflow, a paused DAG misses the update."""
    event_id, keys = add_past_event(db, record), _keys_of(record.event)
    # A DAG that no file defines gets the update too, since a deploy may be replacing its file.
    waiting = select(asset_uses.c.dag_id).join(dags, dags.c.dag_id == asset_uses.c.dag_id).distinct()
    waiting = waiting.where(asset_uses.c.key.in_(keys), asset_uses.c.awaits, ~dags.c.is_paused)
    if dag_ids := db.execute(waiting).scalars().all():
        db.execute(asset_deliveries.insert(), [{"dag_id": dag_id, "event": event_id} for dag_id in dag_ids])
    return event_id


def add_past_event(db: Database, record: AssetEventRecord) -> int:
    """Like `add_event`, but no DAG gets it."""
    ((event_id,),) = db.fetch(_ADD_EVENT, {"at": record.at, "record": record})
    for key in _keys_of(record.event):
        db.write(_ADD_KEY, {"key": key, "event": event_id})
    return int(event_id)


def _keys_of(event: AssetEvent) -> set[str]:
    return {key_of(event.asset), NAME + event.asset.name, *(ALIAS + alias for alias in event.aliases)}


def find_events(db: Database, request: FindAssetEvents) -> list[AssetEventRecord]:
    query = select(asset_events.c.record).join(asset_event_keys).where(asset_event_keys.c.key == key_of(request.target))
    if request.after is not None:
        query = query.where(asset_events.c.at >= request.after)
    if request.before is not None:
        query = query.where(asset_events.c.at <= request.before)
    order = asset_event_keys.c.event.desc() if request.newest_first else asset_event_keys.c.event
    return list(db.execute(query.order_by(order).limit(request.limit)).scalars())


def last_deliveries(db: Database, after: int) -> dict[str, int]:
    """The DAGs that have an undelivered event with an id above `after`, each with its highest such id."""
    query = select(asset_deliveries.c.dag_id, func.max(asset_deliveries.c.event))
    query = query.where(asset_deliveries.c.run.is_(None), asset_deliveries.c.event > after)
    return dict(db.execute(query.group_by(asset_deliveries.c.dag_id)).all())


def undelivered(db: Database, dag_id: str) -> list[AssetEvent]:
    """The last event of each asset and alias, among those that have not yet started a run of the DAG."""
    last = select(func.max(asset_event_keys.c.event)).group_by(asset_event_keys.c.key)
    last = last.join(asset_deliveries, asset_deliveries.c.event == asset_event_keys.c.event).where(_awaited_by(dag_id))
    records = db.execute(select(asset_events.c.record).where(asset_events.c.id.in_(last))).scalars()
    return [record.event for record in records]


def deliver(db: Database, dag_id: str, run: int) -> None:
    db.execute(asset_deliveries.update().where(_awaited_by(dag_id)).values(run=run))


def _awaited_by(dag_id: str) -> ColumnElement[bool]:
    return (asset_deliveries.c.dag_id == dag_id) & asset_deliveries.c.run.is_(None)


def delivered_to(db: Database, run: int) -> list[AssetEventRecord]:
    query = select(asset_events.c.record).join(asset_deliveries).where(asset_deliveries.c.run == run)
    return list(db.execute(query.order_by(asset_events.c.id)).scalars())


def key_of(target: Target) -> str:
    if isinstance(target, AssetSpec | assets.ByUri):
        return URI + target.uri
    return (ALIAS if isinstance(target, assets.Alias) else NAME) + target.name

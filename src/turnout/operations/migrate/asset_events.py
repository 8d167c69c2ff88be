"""Importing the updates of assets, the runs that they started, and those that DAGs are still waiting with."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from msgspec import Struct

from turnout.core import assets
from turnout.core.assets import AssetEvent, AssetEventRecord, AssetSpec
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, TaskKey
from turnout.operations.migrate import stored_values
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.report import Progress, Report
from turnout.store import asset_searches, imported_history, imports
from turnout.store import assets as stored_assets
from turnout.store.db.database import Database
from turnout.store.imports import EventKey

_EVENTS_IN_A_PAGE = 1000
# Airflow's providers add these ports to a URI that has none, and give each of these schemes another name.
_DEFAULT_PORT = re.compile(r"^((?:postgres|mysql|trino)://[^/]*):(?:5432|3306|8080)(?=/)")
_OTHER_SCHEMES = {"postgresql": "postgres", "mariadb": "mysql", "gcp": "gs"}


class _Event(Struct, array_like=True):
    id: int
    at: float
    uri: str
    name: str | None
    extra: str | None
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int | None

    @property
    def key(self) -> EventKey:
        return EventKey(self.id, self.at)


def _word(airflow: Installation) -> str:
    """What the names of its tables call an asset."""
    return "asset" if airflow.major == 3 else "dataset"


def import_events(db: Database, airflow: Installation, report: Report, progress: Progress) -> None:
    """All of them, whichever DAGs are moving, since any task can look up the past events of any asset."""
    asset = _word(airflow)
    query = f"""
        SELECT e.id, e."timestamp" AS made_at, a.uri, {airflow.optional(asset, "name", "a")},
            {airflow.as_text("e.extra")}, e.source_dag_id, e.source_run_id, e.source_task_id, e.source_map_index
        FROM {asset}_event e JOIN {asset} a ON a.id = e.{asset}_id WHERE e.id > :after ORDER BY e.id LIMIT :most
    """
    declared = {_comparable(use.declared.uri): use.declared for use in asset_searches.uses(db) if use.declared}

    @cache
    def spec_of(uri: str, name: str | None) -> AssetSpec:
        by_name = stored_assets.declared(db, assets.ByName(name)) if name else None
        return declared.get(_comparable(uri)) or by_name or AssetSpec(name or uri, assets.normal_uri(uri))

    after, done, (total,) = 0, 0, airflow.column(f"SELECT count(*) FROM {asset}_event")
    while page := airflow.rows(_Event, query, after=after, most=_EVENTS_IN_A_PAGE):
        after, aliases = page[-1].id, _aliases(airflow, page)
        with db.transaction():
            known = imports.events(db, [event.key for event in page])
            new = [event for event in page if event.key not in known]
            records = [_record(each, spec_of(each.uri, each.name), aliases[each.id], report) for each in new]
            ids = (stored_assets.add_past_event(db, record) for record in records)
            imports.put_events(db, dict(zip((event.key for event in new), ids, strict=True)))
        report.brought["asset events"] += len(new)
        progress("Importing asset events", done := done + len(page), total)


def import_deliveries(db: Database, airflow: Installation, runs: Mapping[int, RunRecord]) -> None:
    """`runs` are ours, by Airflow's id. Call it in the transaction that stores them."""
    if not (triggered := [run for run, record in runs.items() if record.triggered_by == "asset"]):
        return
    asset = _word(airflow)
    query = f"""
        SELECT d.dag_run_id, e.id, e."timestamp" AS made_at
        FROM dagrun_{asset}_event d JOIN {asset}_event e ON e.id = d.event_id WHERE d.dag_run_id IN :ids
    """
    found = airflow.stream(tuple[int, int, float], query, ids=triggered)
    used = [(runs[run], EventKey(event, at)) for run, event, at in found]
    ids = imports.events(db, [key for _, key in used])
    rows = ({"dag_id": run.dag_id, "event": ids[key], "run": run.id} for run, key in used if ids.get(key))
    imported_history.add_deliveries(db, rows)


def import_pending(db: Database, airflow: Installation, dag_id: str, report: Report) -> None:
    """Airflow queues an asset and not its events. The DAG's next run gets those since its last one was made."""
    asset = _word(airflow)
    made = "run_after" if airflow.major == 3 else "execution_date"
    query = f"""
        SELECT a.uri, e.id, e."timestamp" AS made_at
        FROM {asset}_dag_run_queue q JOIN {asset} a ON a.id = q.{asset}_id
            LEFT JOIN {asset}_event e ON e.{asset}_id = q.{asset}_id AND (
                e.id = (SELECT max(l.id) FROM {asset}_event l WHERE l.{asset}_id = q.{asset}_id)
                OR e."timestamp" > COALESCE(
                    (SELECT max(r.{made}) FROM dag_run r WHERE r.dag_id = :dag_id AND r.run_type = :run_type),
                    q.created_at
                )
            )
        WHERE q.target_dag_id = :dag_id
    """
    rows = airflow.rows(tuple[str, int | None, float | None], query, dag_id=dag_id, run_type=f"{asset}_triggered")
    for uri in (uri for uri, event, _ in rows if event is None):
        report.leave(
            "pending asset updates", "their events have been deleted. See: turnout assets --help", f"{dag_id} {uri}"
        )
    with db.transaction():
        ids = imports.events(db, [EventKey(event, at) for _, event, at in rows if event and at])
        report.brought["pending asset updates"] += imports.set_pending_events(db, dag_id, {*filter(None, ids.values())})


def _aliases(airflow: Installation, events: list[_Event]) -> dict[int, list[str]]:
    asset, found = _word(airflow), defaultdict(list)
    if airflow.has(f"{asset}_alias"):
        query = f"""
            SELECT e.event_id, a.name FROM {asset}_alias_{asset}_event e JOIN {asset}_alias a ON a.id = e.alias_id
            WHERE e.event_id BETWEEN :first AND :last
        """
        for event, name in airflow.stream(tuple[int, str], query, first=events[0].id, last=events[-1].id):
            found[event].append(name)
    return found


def _record(event: _Event, spec: AssetSpec, aliases: list[str], report: Report) -> AssetEventRecord:
    try:
        extra = stored_values.json_value(event.extra if event.extra not in (None, "null") else "{}")
    except stored_values.Unreadable as why:
        report.leave("asset event extras", str(why), event.uri)
        extra = "{}"
    index = UNMAPPED if event.map_index is None else event.map_index
    task = TaskKey(event.task_id, index) if event.task_id else None
    return AssetEventRecord(AssetEvent(spec, extra, tuple(aliases)), event.at, event.dag_id, event.run_id, task)


def _comparable(uri: str) -> str:
    scheme, separator, rest = assets.normal_uri(uri).partition("://")
    return _DEFAULT_PORT.sub(r"\1", _OTHER_SCHEMES.get(scheme, scheme) + separator + rest)

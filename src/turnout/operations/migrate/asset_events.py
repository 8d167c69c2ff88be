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
from turnout.operations.migrate.recorded import date_of_run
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
    extra: str | None = None
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None

    @property
    def key(self) -> EventKey:
        return EventKey(self.id, self.at)


class _Queued(Struct, array_like=True):
    asset_id: int
    since: float
    uri: str
    name: str | None
    event_id: int | None
    event_at: float | None

    @property
    def event(self) -> EventKey | None:
        return EventKey(self.event_id, self.event_at) if self.event_id and self.event_at else None


class EventImporter:
    def __init__(self, db: Database, airflow: Installation, report: Report) -> None:
        self._db, self._airflow, self._report = db, airflow, report
        # What the names of Airflow's tables call an asset.
        self._asset = "asset" if airflow.major == 3 else "dataset"
        self._declared = {
            _comparable(use.declared.uri): use.declared for use in asset_searches.uses(db) if use.declared
        }
        self._spec_of = cache(self._find_spec)
        self._last_id = 0

    def catch_up(self, progress: Progress | None = None) -> None:
        """Imports all events, whichever DAGs are moving, since any task can look up the past events of any asset."""
        airflow, asset, done = self._airflow, self._asset, 0
        query = f"""
            SELECT e.id, e."timestamp" AS made_at, a.uri, {airflow.optional(asset, "name", "a")},
                {airflow.as_text("e.extra")}, e.source_dag_id, e.source_run_id, e.source_task_id, e.source_map_index
            FROM {asset}_event e JOIN {asset} a ON a.id = e.{asset}_id WHERE e.id > :after ORDER BY e.id LIMIT :most
        """
        while page := airflow.rows(_Event, query, after=self._last_id, most=_EVENTS_IN_A_PAGE):
            self._last_id = page[-1].id
            self._store(page, self._aliases(page))
            if progress:
                progress("Importing asset events", done := done + len(page), 0)

    def import_deliveries(self, runs: Mapping[int, RunRecord]) -> None:
        """`runs` are ours, by Airflow's id. Call it in the transaction that stores them."""
        if not (triggered := [run for run, record in runs.items() if record.triggered_by == "asset"]):
            return
        self.catch_up()
        query = f"""
            SELECT d.dag_run_id, e.id, e."timestamp" AS made_at FROM dagrun_{self._asset}_event d
            JOIN {self._asset}_event e ON e.id = d.event_id WHERE d.dag_run_id IN :ids
        """
        found = self._airflow.stream(tuple[int, int, float], query, ids=triggered)
        used = [(runs[run], EventKey(event, at)) for run, event, at in found]
        ids = imports.events(self._db, [key for _, key in used])
        rows = ({"dag_id": run.dag_id, "event": ids[key], "run": run.id} for run, key in used if ids.get(key))
        imported_history.add_deliveries(self._db, rows)

    def import_pending(self, dag_id: str) -> None:
        """Airflow queues an asset and not its events. The DAG's next run gets those since its last one was made."""
        airflow, asset = self._airflow, self._asset
        query = f"""
            SELECT a.id, q.created_at, a.uri, {airflow.optional(asset, "name", "a")}, e.id, e."timestamp" AS made_at
            FROM {asset}_dag_run_queue q JOIN {asset} a ON a.id = q.{asset}_id
                LEFT JOIN {asset}_event e ON e.{asset}_id = q.{asset}_id AND (
                    e.id = (SELECT max(l.id) FROM {asset}_event l WHERE l.{asset}_id = q.{asset}_id)
                    OR e."timestamp" > COALESCE((
                        SELECT max({date_of_run(airflow)}) FROM dag_run r
                        WHERE r.dag_id = :dag_id AND r.run_type IN ('dataset_triggered', 'asset_triggered')
                    ), q.created_at)
                )
            WHERE q.target_dag_id = :dag_id
        """
        if queued := airflow.rows(_Queued, query, dag_id=dag_id):
            self.catch_up()
        with self._db.transaction():
            ids = [*imports.events(self._db, [each.event for each in queued if each.event]).values()]
            ids += [self._in_place_of_deleted(each) for each in queued if not each.event]
            count = imports.set_pending_events(self._db, dag_id, set(filter(None, ids)))
        self._report.brought["pending asset updates"] += count

    def _in_place_of_deleted(self, queued: _Queued) -> int | None:
        """The update still counts after `airflow db clean` has deleted its event, which an earlier import may have."""
        uri = self._spec_of(queued.uri, queued.name).uri
        if not imports.last_event(self._db, uri):
            # No event of Airflow's has a negative id.
            self._store([_Event(-queued.asset_id, queued.since, queued.uri, queued.name)], {})
        return imports.last_event(self._db, uri)

    def _store(self, events: list[_Event], aliases: Mapping[int, list[str]]) -> None:
        with self._db.transaction():
            known = imports.events(self._db, [event.key for event in events])
            new = {each.key: self._record(each, aliases.get(each.id, [])) for each in events if each.key not in known}
            imports.put_events(self._db, {key: stored_assets.add_past_event(self._db, new[key]) for key in new})
        self._report.brought["asset events"] += len(new)

    def _find_spec(self, uri: str, name: str | None) -> AssetSpec:
        by_name = stored_assets.declared(self._db, assets.ByName(name)) if name else None
        return self._declared.get(_comparable(uri)) or by_name or AssetSpec(name or uri, _normal(uri))

    def _aliases(self, events: list[_Event]) -> dict[int, list[str]]:
        asset, found = self._asset, defaultdict(list)
        query = f"""
            SELECT e.event_id, a.name FROM {asset}_alias_{asset}_event e JOIN {asset}_alias a ON a.id = e.alias_id
            WHERE e.event_id BETWEEN :first AND :last
        """
        if self._airflow.has(f"{asset}_alias"):
            for event, name in self._airflow.stream(tuple[int, str], query, first=events[0].id, last=events[-1].id):
                found[event].append(name)
        return found

    def _record(self, event: _Event, aliases: list[str]) -> AssetEventRecord:
        try:
            extra = stored_values.json_value(event.extra if event.extra not in (None, "null") else "{}")
        except stored_values.Unreadable as why:
            self._report.leave("asset event extras", str(why), event.uri)
            extra = "{}"
        index = UNMAPPED if event.map_index is None else event.map_index
        task = TaskKey(event.task_id, index) if event.task_id else None
        update = AssetEvent(self._spec_of(event.uri, event.name), extra, tuple(aliases))
        return AssetEventRecord(update, event.at, event.dag_id, event.run_id, task)


def _normal(uri: str) -> str:
    """Before Airflow 2.9, a URI was stored as it was written, however odd."""
    try:
        return assets.normal_uri(uri)
    except ValueError:
        return uri


def _comparable(uri: str) -> str:
    scheme, separator, rest = _normal(uri).partition("://")
    return _DEFAULT_PORT.sub(r"\1", _OTHER_SCHEMES.get(scheme, scheme) + separator + rest)

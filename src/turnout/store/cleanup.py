"""Deleting old history, and deleting everything."""

import time
from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import Column, ColumnElement, Select, and_, exists, false, func, select, true

from turnout.core.states import RunState
from turnout.store import tables
from turnout.store.db.database import Database
from turnout.store.tables import asset_deliveries, asset_events, backfills, runs, snapshots, sources, versions, xcoms
from turnout.store.tables import file_contents as contents

_FINISHED = [state for state in RunState if state.finished]
_UNFINISHED = [state for state in RunState if not state.finished]


class HistoryKind(StrEnum):
    """What can be deleted, by Airflow's table names. They are deleted in this order, as each may free the next."""

    XCOMS = "xcom"
    RENDERED_FIELDS = "rendered_task_instance_fields"
    RUNS = "dag_run"
    BACKFILLS = "backfill"
    ASSET_EVENTS = "asset_event"
    VERSIONS = "dag_version"
    SOURCES = "dag_code"
    SNAPSHOTS = "dag_bundle_version"
    FILES = "dag_bundle_file"
    ACTIONS = "log"


class _Deletion(NamedTuple):
    # Each batch covers a range of this column.
    key: Column[int]
    condition: ColumnElement[bool]


def count(db: Database, before: float, kinds: Collection[HistoryKind]) -> dict[HistoryKind, int]:
    """How many rows `clean` would delete."""
    return {
        kind: db.execute(select(func.count()).select_from(key.table).where(condition)).scalar_one()
        for kind, (key, condition) in _deletions(before, kinds, dry_run=True).items()
    }


def clean(db: Database, before: float, kinds: Collection[HistoryKind], batch_size: int) -> dict[HistoryKind, int]:
    """Deletes in batches, so it can be interrupted safely. A run's tasks, changes and XComs go with it."""
    deletions = _deletions(before, kinds, dry_run=False)
    return {kind: sum(_delete_in_batches(db, deletion, batch_size)) for kind, deletion in deletions.items()}


def runs_that_stay(db: Database, before: float) -> list[tuple[str, str]]:
    """The dag_id and run_id of each run that is not old enough for `clean`."""
    rows = db.execute(select(runs.c.dag_id, runs.c.run_id).where(~_is_old_run(before)))
    return [(dag_id, run_id) for dag_id, run_id in rows]


def erase(db: Database) -> None:
    """Deletes every row. The tables stay, so that no new run gets the id of an old one."""
    with db.transaction():
        for table in reversed(tables.metadata.sorted_tables):
            db.execute(table.delete())


def _delete_in_batches(db: Database, deletion: _Deletion, size: int) -> Iterator[int]:
    key, condition = deletion
    candidates, last = select(key).distinct().where(condition).order_by(key).limit(size), 0
    while batch := db.execute(candidates.where(key > last)).scalars().all():
        began, last = time.monotonic(), batch[-1]
        with db.transaction():
            # The condition is tested again, since a run may have been cleared meanwhile.
            deleted = db.execute(key.table.delete().where(key.between(batch[0], last), condition)).rowcount
        yield deleted
        # SQLite keeps no queue for its lock. Without a gap, a scheduler that waits for it might never get it.
        time.sleep(time.monotonic() - began)


def _deletions(before: float, kinds: Collection[HistoryKind], *, dry_run: bool) -> dict[HistoryKind, _Deletion]:
    """In a dry run, rows that would be deleted count as gone already, so that the rows they free are counted too."""
    old_run = _is_old_run(before)
    run_stays = ~old_run if dry_run and HistoryKind.RUNS in kinds else true()
    unused_version = and_(
        ~exists().where(runs.c.version_id == versions.c.id, run_stays),
        versions.c.id.not_in(select(tables.dags.c.version_id)),
        versions.c.created_at < before,
        versions.c.id.not_in(_versions_of_earlier_tries(run_stays)),
    )
    version_goes = unused_version if dry_run and HistoryKind.VERSIONS in kinds else false()
    used_sources = select(versions.c.source_id).where(~version_goes)
    source_stays = sources.c.id.in_(used_sources) if dry_run and HistoryKind.SOURCES in kinds else true()
    used_snapshots = select(sources.c.snapshot).where(sources.c.snapshot.is_not(None), source_stays)
    unused_snapshot = and_(
        snapshots.c.digest.not_in(used_snapshots), ~snapshots.c.is_latest, snapshots.c.created_at < before
    )
    snapshot_stays = ~unused_snapshot if dry_run and HistoryKind.SNAPSHOTS in kinds else true()
    files, rendered = tables.snapshot_files.c, tables.rendered_fields.c
    in_snapshot = exists().where(files.content_id == contents.c.id, files.snapshot_id == snapshots.c.id, snapshot_stays)
    in_backfill = exists().where(runs.c.backfill_id == backfills.c.id, run_stays)
    deliveries = exists().where(asset_deliveries.c.event == asset_events.c.id)
    # An event that has started no run yet is still awaited.
    awaited = deliveries.where(asset_deliveries.c.run.is_(None))
    delivered = deliveries.where(asset_deliveries.c.run == runs.c.id, run_stays)
    deletions = {
        HistoryKind.XCOMS: _Deletion(xcoms.c.run, exists().where(runs.c.id == xcoms.c.run, old_run)),
        HistoryKind.RENDERED_FIELDS: _Deletion(rendered.run, exists().where(runs.c.id == rendered.run, old_run)),
        HistoryKind.RUNS: _Deletion(runs.c.id, old_run),
        HistoryKind.BACKFILLS: _Deletion(backfills.c.id, and_(backfills.c.created_at < before, ~in_backfill)),
        HistoryKind.ASSET_EVENTS: _Deletion(asset_events.c.id, and_(asset_events.c.at < before, ~awaited, ~delivered)),
        HistoryKind.VERSIONS: _Deletion(versions.c.id, unused_version),
        HistoryKind.SOURCES: _Deletion(sources.c.id, sources.c.id.not_in(used_sources)),
        HistoryKind.SNAPSHOTS: _Deletion(snapshots.c.id, unused_snapshot),
        HistoryKind.FILES: _Deletion(contents.c.id, ~in_snapshot),
        HistoryKind.ACTIONS: _Deletion(tables.actions.c.id, tables.actions.c.at < before),
    }
    return {kind: deletion for kind, deletion in deletions.items() if kind in kinds}


def _versions_of_earlier_tries(run_stays: ColumnElement[bool]) -> Select[int]:
    """A clearing may have moved a run to another version since."""
    changes = tables.changes.c
    return (
        select(changes.version_id).join(runs).where(changes.version_id != runs.c.version_id, run_stays).correlate(None)
    )


def _is_old_run(before: float) -> ColumnElement[bool]:
    other = runs.alias()
    is_superseded = exists().where(
        other.c.dag_id == runs.c.dag_id,
        other.c.run_type == "scheduled",
        other.c.logical_date > runs.c.logical_date,
        other.c.state.in_(_FINISHED),
    )
    backfill_goes_on = exists().where(other.c.backfill_id == runs.c.backfill_id, other.c.state.in_(_UNFINISHED))
    return and_(
        # NOT IN keeps SQLite from using an index, with which it would read every finished run for each batch.
        runs.c.state.not_in(_UNFINISHED),
        func.coalesce(runs.c.owner, "") == "",
        func.coalesce(runs.c.ended_at, runs.c.queued_at) < before,
        # The next scheduled run looks back at the last, for depends_on_past and the prev_* dates.
        (runs.c.run_type != "scheduled") | is_superseded,
        ~backfill_goes_on,
    )

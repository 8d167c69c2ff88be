"""Deleting old history, and deleting everything."""

import time
from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import Column, ColumnElement, and_, exists, false, func, select, true

from turnout.core.states import RunState
from turnout.store import tables
from turnout.store.db.database import Database
from turnout.store.tables import (
    actions,
    asset_deliveries,
    asset_events,
    backfills,
    dags,
    runs,
    sources,
    versions,
    xcoms,
)

Condition = ColumnElement[bool]

_FINISHED = [state for state in RunState if state.finished]
_UNFINISHED = [state for state in RunState if not state.finished]


class Kind(StrEnum):
    """Named after Airflow's tables. In the order of deleting, where each may leave the next unused."""

    XCOMS = "xcom"
    RUNS = "dag_run"
    BACKFILLS = "backfill"
    ASSET_EVENTS = "asset_event"
    VERSIONS = "dag_version"
    SOURCES = "dag_code"
    ACTIONS = "log"


class _Sweep(NamedTuple):
    # What a batch is a range of.
    key: Column[int]
    condition: Condition


def count(db: Database, before: float, kinds: Collection[Kind]) -> dict[Kind, int]:
    """How many rows `clean` would delete."""
    return {
        kind: db.execute(select(func.count()).select_from(key.table).where(condition)).scalar_one()
        for kind, (key, condition) in _sweeps(before, kinds, foreseen=kinds).items()
    }


def clean(db: Database, before: float, kinds: Collection[Kind], batch_size: int) -> dict[Kind, int]:
    """A run takes its tasks, their history and their XComs with it. If this is stopped, what is left is consistent."""
    sweeps = _sweeps(before, kinds, foreseen=())
    return {kind: sum(_delete_in_batches(db, sweep, batch_size)) for kind, sweep in sweeps.items()}


def erase(db: Database) -> None:
    """The tables themselves stay, so that no new run gets the id of an old one."""
    with db.transaction():
        for table in reversed(tables.metadata.sorted_tables):
            db.execute(table.delete())


def _delete_in_batches(db: Database, sweep: _Sweep, size: int) -> Iterator[int]:
    key, condition = sweep
    candidates, last = select(key).distinct().where(condition).order_by(key).limit(size), 0
    while batch := db.execute(candidates.where(key > last)).scalars().all():
        began, last = time.monotonic(), batch[-1]
        with db.transaction():
            # The condition is tested again, since a run may have been cleared meanwhile.
            deleted = db.execute(key.table.delete().where(key.between(batch[0], last), condition)).rowcount
        yield deleted
        # SQLite keeps no queue for its lock. Without a gap, a scheduler that waits for it might never get it.
        time.sleep(time.monotonic() - began)


def _sweeps(before: float, kinds: Collection[Kind], foreseen: Collection[Kind]) -> dict[Kind, _Sweep]:
    """Rows of the `foreseen` kinds that are to be deleted count as gone already."""
    old_run = _is_old_run(before)
    run_stays = ~old_run if Kind.RUNS in foreseen else true()
    unused_version = and_(
        ~exists().where(runs.c.version_id == versions.c.id, run_stays),
        versions.c.id.not_in(select(dags.c.version_id)),
        versions.c.created_at < before,
    )
    version_goes = unused_version if Kind.VERSIONS in foreseen else false()
    in_backfill = exists().where(runs.c.backfill_id == backfills.c.id, run_stays)
    # An event that has started no run yet is still awaited.
    awaited = exists().where(asset_deliveries.c.event == asset_events.c.id, asset_deliveries.c.run.is_(None))
    delivered = exists().where(
        asset_deliveries.c.event == asset_events.c.id, asset_deliveries.c.run == runs.c.id, run_stays
    )
    sweeps = {
        Kind.XCOMS: _Sweep(xcoms.c.run, exists().where(runs.c.id == xcoms.c.run, old_run)),
        Kind.RUNS: _Sweep(runs.c.id, old_run),
        Kind.BACKFILLS: _Sweep(backfills.c.id, and_(backfills.c.created_at < before, ~in_backfill)),
        Kind.ASSET_EVENTS: _Sweep(asset_events.c.id, and_(asset_events.c.at < before, ~awaited, ~delivered)),
        Kind.VERSIONS: _Sweep(versions.c.id, unused_version),
        Kind.SOURCES: _Sweep(sources.c.id, sources.c.id.not_in(select(versions.c.source_id).where(~version_goes))),
        Kind.ACTIONS: _Sweep(actions.c.id, actions.c.at < before),
    }
    return {kind: sweep for kind, sweep in sweeps.items() if kind in kinds}


def _is_old_run(before: float) -> Condition:
    other = runs.alias()
    is_superseded = exists().where(
        other.c.dag_id == runs.c.dag_id,
        other.c.run_type == "scheduled",
        other.c.logical_date > runs.c.logical_date,
        other.c.state.in_(_FINISHED),
    )
    backfill_goes_on = exists().where(other.c.backfill_id == runs.c.backfill_id, other.c.state.in_(_UNFINISHED))
    return and_(
        # Put so that no index fits. Given one, SQLite reads every finished run for each batch, not a range of ids.
        runs.c.state.not_in(_UNFINISHED),
        func.coalesce(runs.c.owner, "") == "",
        func.coalesce(runs.c.ended_at, runs.c.queued_at) < before,
        # The next scheduled run looks back at the last, for depends_on_past and the prev_* dates.
        (runs.c.run_type != "scheduled") | is_superseded,
        ~backfill_goes_on,
    )

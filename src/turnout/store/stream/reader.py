"""Reading the change log, asset events, missed deadlines and import errors as one stream.

Each of the tables is written under the write lock, so its ids rise in the order of the commits.
"""

import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import Row, bindparam, exists, func, select

from turnout.core.records import RunRecord
from turnout.core.stream.events import AssetUpdated, DeadlineMissed, ImportFailed, Position, StreamEvent
from turnout.core.stream.timeline import Timeline
from turnout.store.changes import NEWEST_ID, from_row
from turnout.store.db.database import Database
from turnout.store.tables import (
    asset_events,
    changes,
    dag_files,
    imported_events,
    imported_runs,
    missed_deadlines,
    runs,
)

PAGE = 1000

_CHANGES = select(changes).where(changes.c.id > bindparam("after")).order_by(changes.c.id).limit(bindparam("most"))
_LAST_IS_THERE = select(changes.c.id).where(changes.c.id == bindparam("id"), changes.c.at <= bindparam("at"))
_ASSET_EVENTS = (
    select(asset_events, exists().where(imported_events.c.event == asset_events.c.id).label("is_imported"))
    .where(asset_events.c.id > bindparam("after"))
    .order_by(asset_events.c.id)
    .limit(bindparam("most"))
)
_DEADLINES = (
    select(missed_deadlines.c.id, missed_deadlines.c.recorded_at, runs.c.dag_id, missed_deadlines.c.task_id)
    .join_from(missed_deadlines, runs)
    .where(missed_deadlines.c.id > bindparam("after"))
    .order_by(missed_deadlines.c.id)
    .limit(bindparam("most"))
)
_BROKEN_FILES = select(dag_files.c.path, dag_files.c.error, dag_files.c.parsed_at).where(dag_files.c.error.is_not(None))


class _Entry(NamedTuple):
    at: float
    # A change becomes an event only in its turn. None is for what came from Airflow, which is history and no news.
    item: StreamEvent | Callable[[], StreamEvent | None] | None
    # The fields of the position that it moves.
    moves: dict[str, Any]


def end(db: Database) -> Position:
    """The position of a consumer that is to get only what happens from now on."""
    return Position(
        change=db.execute(NEWEST_ID).scalar() or 0,
        changed_at=time.time(),
        asset_event=db.execute(select(func.max(asset_events.c.id))).scalar() or 0,
        deadline=db.execute(select(func.max(missed_deadlines.c.id))).scalar() or 0,
        broken_files={row.path: row.parsed_at for row in db.execute(_BROKEN_FILES)},
    )


class StreamReader:
    def __init__(self, db: Database, position: Position) -> None:
        self._db = db
        # It passes an event when the next is asked for, so after a failure it is still before that event.
        self.position = position
        self.is_at_end = False
        self._timelines: dict[int, Timeline] = {}

    def next_page(self) -> Iterator[StreamEvent]:
        """The events of each table are in their order, and the tables are merged by time."""
        self._step_back_past_deleted()
        pages = [self._changes(), self._asset_events(), self._missed_deadlines()]
        full = [page[-1] for page in pages if len(page) == PAGE]
        self.is_at_end = False
        for entry in heapq.merge(*pages, self._import_errors(), key=lambda entry: entry.at):
            if event := entry.item() if callable(entry.item) else entry.item:
                yield event
            self.position = replace(self.position, **entry.moves)
            if any(entry is last for last in full):
                # That table's next row may be earlier than the rest of the others.
                break
        self.is_at_end = not full
        self._timelines = {run: each for run, each in self._timelines.items() if not each.is_finished}

    def _step_back_past_deleted(self) -> None:
        """When the newest run has been deleted, SQLite gives the ids of its changes to others."""
        last, at = self.position.change, self.position.changed_at
        if self._db.is_shared or not last or self._db.execute(_LAST_IS_THERE, {"id": last, "at": at}).first():
            return
        still_there = select(func.max(changes.c.id)).where(changes.c.id <= last, changes.c.at <= at)
        self.position = replace(self.position, change=self._db.execute(still_there).scalar() or 0)

    def _changes(self) -> list[_Entry]:
        if not (rows := self._db.execute(_CHANGES, {"after": self.position.change, "most": PAGE}).all()):
            return []
        imported_at = self._catch_up({row.run for row in rows})

        def event_of(row: Row[Any]) -> StreamEvent | None:
            if row.run not in imported_at:
                return None
            event = self._timelines[row.run].event_for(from_row(row))
            return event if row.at > imported_at[row.run] else None

        latest = itertools.accumulate((row.at for row in rows), max, initial=self.position.changed_at)
        return [
            _Entry(row.at, partial(event_of, row), {"change": row.id, "changed_at": at})
            for row, at in zip(rows, itertools.islice(latest, 1, None), strict=True)
        ]

    def _catch_up(self, run_ids: set[int]) -> dict[int, float]:
        """Gives each run that still exists a timeline. Returns when each was imported, or 0."""
        is_same = (imported_runs.c.dag_id == runs.c.dag_id) & (imported_runs.c.run_id == runs.c.run_id)
        query = select(runs, imported_runs.c.imported_at).outerjoin(imported_runs, is_same)
        imported_at, new = {}, []
        for row in self._db.execute(query.where(runs.c.id.in_(run_ids))).all():
            imported_at[row.id], record = row.imported_at or 0.0, _record(row)
            if timeline := self._timelines.get(row.id):
                timeline.refresh(record)
            else:
                self._timelines[row.id] = Timeline(record)
                new.append(row.id)
        earlier = select(changes).where(changes.c.run.in_(new), changes.c.id <= self.position.change)
        for row in self._db.execute(earlier.order_by(changes.c.run, changes.c.id)) if new else ():
            self._timelines[row.run].event_for(from_row(row))
        return imported_at

    def _asset_events(self) -> list[_Entry]:
        rows = self._db.execute(_ASSET_EVENTS, {"after": self.position.asset_event, "most": PAGE})
        return [
            _Entry(at, None if is_imported else AssetUpdated(at=at, record=record), {"asset_event": number})
            for number, at, record, is_imported in rows
        ]

    def _missed_deadlines(self) -> list[_Entry]:
        return [
            _Entry(at, DeadlineMissed(at=at, dag_id=dag_id, task_id=task_id), {"deadline": number})
            for number, at, dag_id, task_id in self._db.execute(
                _DEADLINES, {"after": self.position.deadline, "most": PAGE}
            )
        ]

    def _import_errors(self) -> Iterator[_Entry]:
        rows, before = self._db.execute(_BROKEN_FILES).all(), self.position.broken_files
        known = {row.path: before[row.path] for row in rows if row.path in before}
        if known != before:
            self.position = replace(self.position, broken_files=known)
        for path, error, at in sorted(rows, key=lambda row: row.parsed_at):
            if known.get(path) != at:
                event = ImportFailed(at=at, path=path, error=error, is_new=path not in known)
                yield _Entry(at, event, {"broken_files": (known := known | {path: at})})


def _record(row: Row[Any]) -> RunRecord:
    return RunRecord(**{name: getattr(row, name) for name in RunRecord.__struct_fields__})

"""Reading the event log: what users have done, and how tasks have changed state."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from msgspec import Struct

from turnout.analysis.wording import brief
from turnout.core.errors import NotFound
from turnout.core.records import date_of
from turnout.store import event_log
from turnout.store.db.database import Database
from turnout.store.event_log import LogEntry
from turnout.store.searches import Search

# The names that the API sorts by, and the store's. Ids do not rise with time, so an order by id is one by time.
ORDERS = {"id": "at", "event_log_id": "at", "dttm": "at", "when": "at", "extra": "what"} | {
    name: name for name in ("dag_id", "task_id", "run_id", "event", "logical_date", "owner")
}


class LogDetails(Struct):
    """It has the fields of Airflow's API."""

    event_log_id: int
    when: datetime | None
    event: str
    # The user, for an action.
    owner: str | None
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int | None
    try_number: int | None
    logical_date: datetime | None
    # What the user did, or why the task changed state.
    extra: str | None


def find(db: Database, search: Search, excluded: Collection[str] = ()) -> tuple[list[LogDetails], int]:
    """Returns a page, oldest first unless the search has an order, and the total count.

    Its conditions are on the fields of LogEntry, and its order is of ORDERS. `excluded` are events to leave out.
    """
    order = [name.replace(field := name.removeprefix("-"), ORDERS[field]) for name in search.order]
    found, total = event_log.find(db, replace(search, order=order or ["at"]), excluded)
    return list(map(_details, found)), total


def get(db: Database, entry_id: int) -> LogDetails:
    if not (entry := event_log.get(db, entry_id)):
        raise NotFound(f"The event log has no entry {entry_id}.")
    return _details(entry)


def _details(entry: LogEntry) -> LogDetails:
    return LogDetails(
        event_log_id=entry.id,
        when=date_of(entry.at),
        event=entry.event,
        owner=entry.owner,
        dag_id=entry.dag_id,
        run_id=entry.run_id,
        task_id=entry.task_id,
        map_index=entry.map_index,
        try_number=entry.try_number,
        logical_date=date_of(entry.logical_date),
        extra=brief(entry.reason) if entry.reason else entry.what,
    )

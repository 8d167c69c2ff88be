"""The event log: what users have done, and how tasks have changed state."""

from datetime import datetime
from typing import Annotated

from fastapi import Path, Query
from msgspec.structs import asdict
from pydantic import BaseModel, Field

from turnout.operations.admin import event_log
from turnout.operations.admin.event_log import LogDetails
from turnout.store.searches import Condition, Search
from turnout.web.api import filters
from turnout.web.api.common import Count, Index, Moment, Paging, router_for
from turnout.web.app_state import Db
from turnout.web.auth.access import AsAdmin

router = router_for("The event log")

_TEXTS = ("dag_id", "run_id", "task_id", "owner", "event")


class EventLog(BaseModel):
    event_log_id: int
    when: datetime
    event: str
    owner: str | None = Field(description="The user who did it. A task's change of state has none.")
    dag_id: str | None
    dag_display_name: str | None
    run_id: str | None
    task_id: str | None
    task_display_name: str | None
    map_index: int | None
    try_number: int | None
    logical_date: datetime | None
    extra: str | None = Field(description="What the user did, or why the task changed state.")


class EventLogs(BaseModel):
    event_logs: list[EventLog]
    total_entries: int


class ExactFilters(BaseModel):
    """Those that both versions of the API have."""

    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: Index | None = None
    try_number: Count | None = None
    owner: str | None = None
    event: str | None = None


@filters.adding(patterns=_TEXTS)
class EventLogFilters(ExactFilters, Paging):
    included_events: list[str] = Field([], max_length=100)
    excluded_events: list[str] = Field([], max_length=100)
    before: Moment | None = None
    after: Moment | None = None


@router.get("/eventLogs")
def list_event_logs(_: AsAdmin, db: Db, wanted: Annotated[EventLogFilters, Query()]) -> EventLogs:
    """Oldest first. Of tasks' changes it has the latest, or those of the latest runs that dag_id and run_id name."""
    exact = {
        name: [value] for name, value in wanted if name in (*_TEXTS, "map_index", "try_number") and value is not None
    }
    conditions = [
        *filters.among(**exact),
        *filters.among(event=_split(wanted.included_events)),
        *filters.patterns(wanted, **{name: name for name in _TEXTS}),
    ]
    # Replies round times to the microsecond, and a client may send one back as a bound.
    conditions += [Condition("at", "gt", wanted.after.timestamp() + 5e-7)] if wanted.after else []
    conditions += [Condition("at", "lt", wanted.before.timestamp() - 5e-7)] if wanted.before else []
    search = Search(conditions, wanted.order(event_log.ORDERS), wanted.size, wanted.offset)
    found, total = event_log.find(db, search, _split(wanted.excluded_events))
    return EventLogs(event_logs=list(map(_entry, found)), total_entries=total)


@router.get("/eventLogs/{event_log_id}")
def get_event_log(_: AsAdmin, db: Db, event_log_id: Annotated[int, Path(ge=0, lt=2**62)]) -> EventLog:
    return _entry(event_log.get(db, event_log_id))


def _split(events: list[str]) -> list[str]:
    return [name for each in events for name in each.split(",")]


def _entry(entry: LogDetails) -> EventLog:
    return EventLog(**asdict(entry), dag_display_name=entry.dag_id, task_display_name=entry.task_id)

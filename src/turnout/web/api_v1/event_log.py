"""The event log."""

from typing import Annotated

from fastapi import Path, Query
from pydantic import Field

from turnout.web.api import event_log as v2
from turnout.web.api.event_log import ExactFilters
from turnout.web.api_v1.common import Date, Json, OrderedPage, Several, picked, router_for
from turnout.web.app_state import Db
from turnout.web.auth.access import AsAdmin

router = router_for()

_OF_ENTRY = "event_log_id when event dag_id run_id task_id map_index try_number execution_date extra"


class EntryList(ExactFilters, OrderedPage):
    included_events: Several = Field([])
    excluded_events: Several = Field([])
    before: Date = None
    after: Date = None


@router.get("/eventLogs")
def list_event_logs(actor: AsAdmin, db: Db, wanted: Annotated[EntryList, Query()]) -> Json:
    found = v2.list_event_logs(actor, db, wanted.as_v2(v2.EventLogFilters))
    return {"event_logs": list(map(_entry, found.event_logs)), "total_entries": found.total_entries}


@router.get("/eventLogs/{event_log_id}")
def get_event_log(actor: AsAdmin, db: Db, event_log_id: Annotated[int, Path(ge=0, lt=2**62)]) -> Json:
    return _entry(v2.get_event_log(actor, db, event_log_id))


def _entry(entry: v2.EventLog) -> Json:
    # The earlier releases of Airflow's client require text for the owner.
    return picked(entry, _OF_ENTRY) | {"owner": entry.owner or ""}

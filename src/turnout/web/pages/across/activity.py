"""The audit log: what users have changed through the pages, the REST API and commands."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import Field

from turnout.store import event_log
from turnout.store.across import actions
from turnout.store.across.actions import ActionSearch
from turnout.web.app_state import Db
from turnout.web.auth.access import AsAdmin
from turnout.web.pages.across.filters import Period, Text
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import page, page_router

router = page_router()

_ROWS, _LONGEST_DETAILS, _LEAD_IN = 50, 1200, 80

_Id = Annotated[int, Field(ge=0, lt=2**62)]


class ActivityQuery(Period):
    q: Text = ""
    who: Text = ""
    dag: Text = ""
    event: Text = ""
    before: _Id = 0
    # One entry, to show whole.
    entry: _Id = 0


@router.get("/activity", dependencies=LIVE)
def activity(request: Request, actor: AsAdmin, db: Db, wanted: Annotated[ActivityQuery, Query()]) -> Response:
    if wanted.entry:
        found = [
            each for each in actions.find(db, ActionSearch(before_id=wanted.entry + 1), 1) if each.id == wanted.entry
        ]
    else:
        search = ActionSearch(
            wanted.q, wanted.who.strip(), wanted.dag.strip(), wanted.event, *wanted.bounds, wanted.before
        )
        found = actions.find(db, search, _ROWS + 1)
    rows = [(each, each.details if wanted.entry else _excerpt(each.details or "", wanted.q)) for each in found[:_ROWS]]
    return page(
        request, "activity.html", wanted=wanted, rows=rows, has_older=len(found) > _ROWS, events=event_log.OF_ACTIONS
    )


def _excerpt(details: str, words: str) -> str:
    """Long details are shown from just before what was searched for."""
    if len(details) <= _LONGEST_DETAILS:
        return details
    start = max([0, *(details.lower().find(word) - _LEAD_IN for word in words.lower().split())])
    end = start + _LONGEST_DETAILS
    return f"{'…' * bool(start)}{details[start:end]}{'…' * (end < len(details))}"

"""The first page: what failed, is late, is stuck or waits for a person."""

import math
import time
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel

from turnout.operations.overview import past, present
from turnout.web.app_state import Db
from turnout.web.pages import links
from turnout.web.pages.across import cases, filters
from turnout.web.pages.across.filters import Period, Text
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Number, page, page_router, redirect

router = page_router()

HOURS_BY_DEFAULT = 24
_CAUSES, _CASES, _CASES_OF_ONE = 15, 4, 100


class DagListQuery(BaseModel):
    """Links to the list of DAGs may have this page's address, and are sent on."""

    q: str | None = None
    tag: str | None = None
    show: str | None = None
    start: str | None = None


class OverviewQuery(Period, DagListQuery):
    # Narrows the page to the cases of one cause, or to the causes of one section, from the one at `skip`.
    cause: Text = ""
    section: Text = ""
    skip: Number = 0


@router.get("/", dependencies=LIVE)
def overview(request: Request, db: Db, wanted: Annotated[OverviewQuery, Query()]) -> Response:
    if of_list := wanted.model_dump(include=set(DagListQuery.model_fields), exclude_none=True):
        return redirect(links.to("/dags", **of_list))
    (since, until), now = wanted.bounds, time.time()
    if since is None:
        since = ((now if until is None else until) - HOURS_BY_DEFAULT * 3600) // 60 * 60
    period = since, math.inf if until is None else until
    failed, late, waits = past.failures(db, *period), past.missed_deadlines(db, *period), present.waits(db)
    sections = {"failed": failed.causes, "late": late.causes, "stuck": waits.stuck, "person": waits.for_a_person}
    if wanted.cause:
        shown = {name: [each for each in found if each.key == wanted.cause] for name, found in sections.items()}
        part = slice(wanted.skip, wanted.skip + _CASES_OF_ONE)
    else:
        start = wanted.skip if wanted.section else 0
        shown = {
            name: found[start : start + _CAUSES] for name, found in sections.items() if wanted.section in ("", name)
        }
        part = slice(0, _CASES)
    return page(
        request,
        "across/overview.html",
        wanted=wanted,
        since=since,
        until=until,
        now=now,
        sections=sections,
        shown=shown,
        part=part,
        cut_at={"failed": failed.cut_at, "late": late.cut_at},
        known=cases.look_up(db, (case for found in shown.values() for each in found for case in each.cases[part])),
        name_of=filters.name_of,
    )

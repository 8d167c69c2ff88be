"""The lists of runs and of task instances across DAGs."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel

from turnout.core.states import RunState, TaskState
from turnout.store import pools
from turnout.store.across import listings
from turnout.store.across.listings import Place
from turnout.web.app_state import Db, Shared
from turnout.web.pages.across import filters
from turnout.web.pages.across.filters import RunFilters, TaskFilters, Text
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Number, page, page_router

router = page_router()

_ROWS = 50


class _Paging(BaseModel):
    after: Text = ""
    # How many runs the user has just changed.
    changed: Number = 0


class RunsPage(RunFilters, _Paging):
    pass


class TasksPage(TaskFilters, _Paging):
    pass


@router.get("/runs", dependencies=LIVE)
def list_runs(request: Request, db: Db, shared: Shared, wanted: Annotated[RunsPage, Query()]) -> Response:
    after = filters.place_named(wanted.after)
    rows, following = listings.find_runs(db, wanted.scope(db, shared), wanted.state or None, after, _ROWS)
    return page(request, "across/runs.html", **_common(wanted, following), rows=rows, states=list(RunState))


@router.get("/tasks", dependencies=LIVE)
def list_tasks(request: Request, db: Db, shared: Shared, wanted: Annotated[TasksPage, Query()]) -> Response:
    after = filters.place_named(wanted.after)
    rows, following = listings.find_tasks(db, wanted.scope(db, shared), wanted.of_tasks, after, _ROWS)
    return page(
        request,
        "across/tasks.html",
        **_common(wanted, following),
        rows=rows,
        states=list(TaskState),
        pools=list(pools.by_name(db)),
        stopped_at=following.logical_date if following and not following.task else None,
    )


def _common(wanted: RunsPage | TasksPage, following: Place | None) -> dict[str, Any]:
    return {"wanted": wanted, "following": following and filters.name_of_place(following), "name_of": filters.name_of}

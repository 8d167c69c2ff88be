"""Listing backfills, following one, and pausing or cancelling it."""

import json
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import Path, Request, Response

from turnout.core.access.permissions import Permission
from turnout.core.errors import UserError
from turnout.core.records import Backfill
from turnout.core.states import RunState
from turnout.operations.backfills import dates, queued
from turnout.operations.dags import stored
from turnout.secrets import masked_values
from turnout.store import backfills, dags
from turnout.store.db.database import Database
from turnout.web.app_state import CLEARING, Db
from turnout.web.auth.access import AsUserOfSomeDag, AsViewer
from turnout.web.pages import heading, links
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Form, Number, page, page_router, redirect

router = page_router()

_ROWS = 50

BackfillId = Annotated[int, Path(ge=0, lt=2**31)]


class Progress(NamedTuple):
    backfill: Backfill
    counts: dict[RunState, int]

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def unfinished(self) -> int:
        return sum(count for state, count in self.counts.items() if not state.finished)

    @property
    def status(self) -> tuple[str, str]:
        """A word, and the name of its glyph."""
        if self.backfill.cancelled_at:
            return ("cancelled, with runs yet to end", "running") if self.unfinished else ("cancelled", "removed")
        if self.unfinished and self.backfill.is_paused:
            return "paused", "deferred"
        if self.unfinished:
            return (
                ("running", "running")
                if self.unfinished < self.total or self.counts[RunState.RUNNING]
                else ("queued", "queued")
            )
        if self.counts[RunState.FAILED]:
            return "ended with failures", "failed"
        return ("succeeded", "success") if self.total else ("ended", "none")


@router.get("/backfills", dependencies=LIVE)
def all_backfills(
    request: Request, actor: AsViewer, db: Db, show: Literal["all", "active"] = "all", start: Number = 0, dag: str = ""
) -> Response:
    """`dag` is the id that was typed in order to backfill that DAG."""
    if dag and dags.get(db, dag.strip()):
        return redirect(links.dag(dag.strip(), "backfills/new"))
    offered = [
        each.dag_id
        for each in (dags.active(db) if actor.can_for_some_dag(Permission.CREATE_RUNS) else ())
        if dates.repeats(each.timing.schedule) and actor.can(Permission.CREATE_RUNS, each.dag_id)
    ]
    listed = _listed(db, None, show == "active", start)
    return page(request, "backfills/all.html", **listed, show=show, offered=offered, unknown=dag)


@router.get(f"{DAG}/backfills", dependencies=LIVE)
def dag_backfills(request: Request, db: Db, dag_id: DagId, start: Number = 0) -> Response:
    dag = heading.of_dag(request, db, dag_id)
    listed = _listed(db, dag_id, False, start)
    return page(request, "backfills/of_dag.html", **listed, dag=dag, has_dates=dates.repeats(dag.graph.schedule))


def _listed(db: Database, dag_id: str | None, only_active: bool, start: int) -> dict[str, Any]:
    found, total = backfills.newest(db, dag_id, only_active=only_active, limit=_ROWS, offset=start)
    counts = backfills.progress_of_each(db, [each.id for each in found])
    return {"rows": [Progress(each, counts[each.id]) for each in found], "paging": (start, _ROWS, total)}


@router.get("/backfills/{backfill_id}", dependencies=LIVE)
def one_backfill(
    request: Request, db: Db, backfill_id: BackfillId, state: RunState | None = None, start: Number = 0
) -> Response:
    backfill = stored.backfill(db, backfill_id)
    progress = Progress(backfill, backfills.progress(db, backfill_id))
    return page(
        request,
        "backfills/one.html",
        dag=heading.of_dag(request, db, backfill.dag_id),
        backfill=backfill,
        progress=progress,
        conf=masked_values.hidden(json.loads(backfill.conf)),
        state=state,
        runs=backfills.runs_of(db, backfill, state, _ROWS, start),
        paging=(start, _ROWS, progress.counts[state] if state else progress.total),
    )


@router.post("/backfills/{backfill_id}", dependencies=[CLEARING])
def change_backfill(actor: AsUserOfSomeDag, db: Db, backfill_id: BackfillId, form: Form) -> Response:
    """One that has ended meanwhile is left alone, and its page says so."""
    backfill, action = stored.backfill(db, backfill_id), form.get("action")
    if action not in ("pause", "resume", "cancel"):
        raise UserError("The action must be pause, resume or cancel.")
    if action == "cancel":
        if backfills.progress(db, backfill_id)[RunState.QUEUED]:
            queued.cancel(actor, db, backfill)
    elif backfill.is_paused != (action == "pause") and queued.is_active(db, backfill):
        queued.set_paused(actor, db, backfill, action == "pause")
    return redirect(f"/backfills/{backfill_id}")

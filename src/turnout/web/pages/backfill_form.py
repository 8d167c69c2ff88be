"""Starting a backfill: the form, and the preview of what it would run."""

import contextlib
import itertools
import json
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeVar

from fastapi import Request, Response

from turnout.control.run_request import parse_conf, parse_date
from turnout.core.errors import AlreadyExists, Conflict, UserError
from turnout.core.records import Backfill
from turnout.operations import repeats
from turnout.operations.backfills import dates, queued
from turnout.operations.backfills.queued import BackfillDate
from turnout.operations.dags import stored
from turnout.operations.workspace import Workspace
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.web import values
from turnout.web.app_state import CLEARING, Db
from turnout.web.auth.access import AsRunCreator
from turnout.web.pages import heading
from turnout.web.pages.heading import Heading
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Form, page, page_router, redirect

router = page_router()

T = TypeVar("T")

# With more dates than this, neighbours that are treated alike share a row.
_MOST_SINGLE = 60
_MOST_ROWS = 400
_REPROCESS: dict[str, Literal["none", "failed", "completed"]] = {
    "none": "none",
    "failed": "failed",
    "completed": "completed",
}


class Preview(NamedTuple):
    covered: list[BackfillDate]
    digest: str

    @property
    def counts(self) -> Counter[str]:
        return Counter(map(fate_of, self.covered))

    @property
    def rows(self) -> list[tuple[str, list[BackfillDate]]]:
        if len(self.covered) <= _MOST_SINGLE:
            return [(fate_of(date), [date]) for date in self.covered]
        alike = itertools.groupby(self.covered, lambda date: (fate_of(date), date.existing and date.existing.state))
        return [(fate, list(group)) for (fate, _), group in alike]


def fate_of(date: BackfillDate) -> Literal["new", "rerun", "left"]:
    return "new" if not date.existing else "rerun" if date.is_wanted else "left"


@router.get(f"{DAG}/backfills/new", dependencies=LIVE)
def backfill_form(request: Request, actor: AsRunCreator, db: Db, dag_id: DagId) -> Response:
    """The address may fill in the fields."""
    stored.active_dag(db, dag_id)
    return _page(request, db, heading.of_dag(request, db, dag_id), request.query_params)


@router.post(f"{DAG}/backfills/new", dependencies=[CLEARING])
def preview_or_start(request: Request, actor: AsRunCreator, db: Db, dag_id: DagId, form: Form) -> Response:
    """A preview is posted too, since the conf may hold a secret, which must not be in an address."""
    stored.active_dag(db, dag_id)
    dag, latest = heading.of_dag(request, db, dag_id), {"latest": True, "own": False}.get(form.get("version", ""))
    errors: dict[str, str] = {}
    if not (backfill := _backfill_of(dag_id, form, errors)):
        return _page(request, db, dag, form, status=400, errors=errors)
    try:
        # A custom timetable is evaluated in a DAG process, which the workspace starts.
        with Workspace() as workspace:
            plans = queued.plan(actor, workspace, dag.version, backfill)

        def start() -> str:
            queued.create(actor, db, dag.version, backfill, plans, latest=latest, previewed=form["start"])
            return str(backfill.id)

        if "start" in form:
            with contextlib.suppress(Conflict, AlreadyExists):
                return redirect(f"/backfills/{repeats.once(actor, db, form.get('once'), sorted(form.items()), start)}")
    except DatabaseUnavailable:
        raise
    except UserError as error:
        return _page(request, db, dag, form, status=400, errors={"": str(error)})
    covered = queued.dates_of(db, backfill, plans)
    preview = Preview(covered, queued.digest(backfill, covered, latest))
    return _page(request, db, dag, form, status=409 if "start" in form else 200, preview=preview)


def _backfill_of(dag_id: str, form: Mapping[str, str], errors: dict[str, str]) -> Backfill | None:
    """Adds to `errors`, by the names of the fields."""

    def read(name: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(form.get(name, "").strip())
        except UserError as error:
            errors[name] = str(error)
            return None

    since = read("from", lambda day: _moment(day, form.get("from_time") or "00:00"))
    until = read("to", lambda day: _moment(day, form.get("to_time") or "23:59:59.999"))
    most, conf = read("max_active_runs", _positive), read("conf", _conf)
    if since is None or until is None or most is None or conf is None:
        return None
    return Backfill(
        dag_id=dag_id,
        from_date=since,
        to_date=until,
        max_active_runs=most,
        backwards="backwards" in form,
        reprocess=_REPROCESS.get(form.get("reprocess", ""), "none"),
        conf=conf,
        created_at=time.time(),
    )


def _moment(day: str, time_of_day: str) -> float:
    if not day:
        raise UserError("Give a date.")
    return values.checked_date(parse_date(f"{day}T{time_of_day}")).timestamp()


def _positive(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,8}", text):
        raise UserError("Give a whole number of at least 1.")
    return int(text)


def _conf(text: str) -> str:
    values.check_json(conf := parse_conf(text or "{}"))
    return json.dumps(conf)


def _page(
    request: Request,
    db: Database,
    dag: Heading,
    given: Mapping[str, str],
    *,
    status: int = 200,
    errors: Mapping[str, str] | None = None,
    preview: Preview | None = None,
) -> Response:
    return page(
        request,
        "backfills/new.html",
        status=status,
        errors=errors or {},
        preview=preview,
        dag=dag,
        given=given,
        has_dates=dates.repeats(dag.graph.schedule),
        depends_on_past=dates.depends_on_past(dag.version),
        under_way=queued.under_way(db, dag.dag_id),
        most_rows=_MOST_ROWS,
    )

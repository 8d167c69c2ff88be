"""Triggering a run from a form."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response

from turnout.control.run_request import RunRequest, parse_conf, parse_date
from turnout.core.errors import UserError
from turnout.operations.dags import pause, stored
from turnout.operations.runs.trigger import trigger
from turnout.secrets import masked_values, redaction
from turnout.store import page_queries
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.web import values
from turnout.web.app_state import Db
from turnout.web.auth.access import AsUser
from turnout.web.pages import heading, links, param_form
from turnout.web.pages.heading import Heading
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.render import Form, page, page_router, redirect

router = page_router()

_RUNS_LOOKED_AT, _CONFS_OFFERED = 50, 6


@router.get(f"{DAG}/trigger")
def trigger_form(request: Request, actor: AsUser, db: Db, dag_id: DagId, again: str = "") -> Response:
    """`again` names a run whose conf fills the form."""
    stored.active_dag(db, dag_id)
    return _form(request, db, heading.of_dag(request, db, dag_id), again, {}, None)


@router.post(f"{DAG}/trigger")
def trigger_run(request: Request, actor: AsUser, db: Db, dag_id: DagId, form: Form) -> Response:
    dag, again = heading.of_dag(request, db, dag_id), form.get("again", "")
    fields, others = _parts(db, dag, again)
    try:
        conf = parse_conf(redaction.restore_stored(form.get("conf", "").strip() or "{}", json.dumps(others)))
        values.check_json(conf := param_form.conf_of(fields, form, conf))
        date = values.checked_date(parse_date(form["logical_date"])) if form.get("logical_date") else None
        run_id, note = form.get("run_id", "").strip() or None, form.get("note") or None
        run, _ = trigger(actor, db, dag_id, RunRequest(conf, date, run_id, "ui", note=note))
    except DatabaseUnavailable:
        raise
    except UserError as error:
        return _form(request, db, dag, again, form, str(error))
    if form.get("unpause"):
        pause.set_paused_if_changed(actor, db, dag_id, False)
    return redirect(links.run(run))


def _parts(db: Database, dag: Heading, again: str) -> tuple[list[param_form.ParamField], dict[str, Any]]:
    """Returns the form's fields for the params, and the keys of the earlier conf that are not params."""
    earlier, params = json.loads(stored.run(db, dag.dag_id, again).conf) if again else {}, dag.graph.params
    return param_form.fields_of(params, earlier), {name: each for name, each in earlier.items() if name not in params}


def _form(
    request: Request, db: Database, dag: Heading, again: str, given: Mapping[str, str], error: str | None
) -> Response:
    fields, others = _parts(db, dag, again)
    recent = [run for run in page_queries.latest_runs(db, dag.dag_id, _RUNS_LOOKED_AT) if run.conf != "{}"]
    latest_with = {run.conf: run for run in reversed(recent)}
    offered = [(run, values.conf_of(run)) for run in recent if latest_with[run.conf] is run][:_CONFS_OFFERED]
    return page(
        request,
        "trigger.html",
        status=400 if error else 200,
        dag=dag,
        fields=fields,
        others=masked_values.hidden(others),
        offered=offered,
        again=again,
        given=given,
        error=error,
    )

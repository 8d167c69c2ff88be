"""Triggering a run from a form."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from fastapi import Request, Response

from turnout.control.run_request import RunRequest, parse_conf, parse_date
from turnout.core.errors import UserError
from turnout.core.values import secrets_in
from turnout.operations.dags import backlog, pause, stored
from turnout.operations.runs.trigger import trigger_once
from turnout.secrets import edits, masked_values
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
    earlier = _Earlier.of(db, dag, again)
    try:
        typed = edits.restored(form.get("conf", "").strip() or "{}", earlier.others_shown, earlier.others, "The conf")
        values.check_json(conf := param_form.conf_of(earlier.fields, form, parse_conf(typed)))
        date = values.checked_date(parse_date(form["logical_date"])) if form.get("logical_date") else None
        run_id, note = form.get("run_id", "").strip() or None, form.get("note") or None
        secrets = tuple(each for each in earlier.secrets if json.dumps(each)[1:-1] in json.dumps(conf)) or None
        new = RunRequest(conf, date, run_id, "ui", note=note, conf_secrets=secrets)
        run = trigger_once(actor, db, dag_id, new, form.get("once"))
    except DatabaseUnavailable:
        raise
    except UserError as error:
        return _form(request, db, dag, again, form, str(error))
    if form.get("unpause"):
        pause.set_paused_if_changed(actor, db, dag_id, False)
    return redirect(links.run(run))


class _Earlier(NamedTuple):
    """What the form starts from: the defaults of the params, and the conf of a run that is triggered again."""

    fields: list[param_form.ParamField]
    # The keys of the conf that are not params, as JSON.
    others: str
    others_shown: str
    # What tasks, or the DAG file, knew to be secrets in these values.
    secrets: list[str]

    @classmethod
    def of(cls, db: Database, dag: Heading, again: str) -> "_Earlier":
        run, params = stored.run(db, dag.dag_id, again) if again else None, dag.graph.params
        conf, secrets = (json.loads(run.conf), list(run.conf_secrets or ())) if run else ({}, [])
        secrets += [each for param in params.values() for each in secrets_in(param.default or "null")]
        others = {name: each for name, each in conf.items() if name not in params}
        stored_text, shown = map(param_form.as_json, (others, masked_values.hidden(others, also=secrets)))
        return cls(param_form.fields_of(params, conf, secrets), stored_text, shown, secrets)


def _form(
    request: Request, db: Database, dag: Heading, again: str, given: Mapping[str, str], error: str | None
) -> Response:
    earlier, record = _Earlier.of(db, dag, again), dag.record
    recent = [run for run in page_queries.latest_runs(db, dag.dag_id, _RUNS_LOOKED_AT) if run.conf != "{}"]
    latest_with = {run.conf: run for run in reversed(recent)}
    offered = [(run, values.conf_of(run)) for run in recent if latest_with[run.conf] is run][:_CONFS_OFFERED]
    return page(
        request,
        "trigger.html",
        status=400 if error else 200,
        dag=dag,
        fields=earlier.fields,
        others="" if earlier.others == "{}" else earlier.others_shown,
        backlog=backlog.of(db, record) if record and record.is_paused else None,
        offered=offered,
        again=again,
        given=given,
        error=error,
    )

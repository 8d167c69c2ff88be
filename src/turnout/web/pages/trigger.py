"""Triggering a run from a form."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from fastapi import Request, Response

from turnout.control.run_request import RunRequest, check_run_id, parse_date, refuse_reserved_id
from turnout.core.errors import AlreadyExists, UserError
from turnout.core.values import secrets_in
from turnout.operations.dags import backlog, pause, stored
from turnout.operations.runs.trigger import trigger_once
from turnout.secrets import edits, masked_values
from turnout.store import page_queries, runs
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.web import values
from turnout.web.app_state import Db
from turnout.web.auth.access import AsRunCreator
from turnout.web.pages import heading, links
from turnout.web.pages.heading import Heading
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.live import LIVE
from turnout.web.pages.param_form import controls, fields
from turnout.web.pages.param_form.fields import ParamField
from turnout.web.pages.render import Form, page, page_router, redirect

router = page_router()

_RUNS_LOOKED_AT, _CONFS_OFFERED = 50, 6
# The key of an error that is at no field.
_WHOLE_FORM = ""


@router.get(f"{DAG}/trigger", dependencies=LIVE)
def trigger_form(request: Request, actor: AsRunCreator, db: Db, dag_id: DagId, again: str = "") -> Response:
    """`again` names a run whose conf fills the form."""
    stored.active_dag(db, dag_id)
    return _form(request, db, heading.of_dag(request, db, dag_id), again, {}, {})


@router.post(f"{DAG}/trigger")
def trigger_run(request: Request, actor: AsRunCreator, db: Db, dag_id: DagId, form: Form) -> Response:
    dag, again = heading.of_dag(request, db, dag_id), form.get("again", "")
    new, errors = _request_in(form, _Earlier.of(db, dag, again))
    if errors:
        return _form(request, db, dag, again, form, errors)
    try:
        run = trigger_once(actor, db, dag_id, new, form.get("once"))
    except DatabaseUnavailable:
        raise
    except UserError as error:
        return _form(request, db, dag, again, form, {_field_at_fault(db, dag_id, new, error): str(error)})
    if form.get("unpause"):
        pause.set_paused_if_changed(actor, db, dag_id, False)
    return redirect(links.run(run))


class _Earlier(NamedTuple):
    """What the form starts from: the defaults of the params, and the conf of a run that is triggered again."""

    fields: list[ParamField]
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
        stored_text, shown = map(controls.as_json, (others, masked_values.hidden(others, also=secrets)))
        return cls(fields.of_params(params, conf, secrets), stored_text, shown, secrets)


def _request_in(form: Mapping[str, str], earlier: _Earlier) -> tuple[RunRequest, dict[str, str]]:
    """Also returns the errors, by the key of their field."""
    errors: dict[str, str] = {}

    @contextmanager
    def at(key: str) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            errors[key] = str(error)

    typed, date = {}, None
    with at("conf"):
        typed = _typed_conf(form.get("conf", "").strip() or "{}", earlier)
    conf, of_params = fields.conf_of(earlier.fields, form, typed)
    with at(_WHOLE_FORM):
        values.check_json(conf)
    with at("logical_date"):
        date = values.checked_date(parse_date(form["logical_date"])) if form.get("logical_date") else None
    if run_id := form.get("run_id", "").strip():
        with at("run_id"):
            refuse_reserved_id(check_run_id(run_id))
    secrets = tuple(each for each in earlier.secrets if json.dumps(each)[1:-1] in json.dumps(conf)) or None
    new = RunRequest(conf, date, run_id or None, "ui", note=form.get("note") or None, conf_secrets=secrets)
    return new, of_params | errors


def _typed_conf(text: str, earlier: _Earlier) -> dict[str, Any]:
    text = edits.restored(text, earlier.others_shown, earlier.others, "The conf")
    try:
        typed = controls.from_json(text)
    except UserError as error:
        raise UserError(f"The conf {error}.") from None
    if not isinstance(typed, dict):
        raise UserError('The conf must be a JSON object, such as {"key": "value"}.')
    values.check_json(typed)
    return typed


def _field_at_fault(db: Database, dag_id: str, new: RunRequest, error: UserError) -> str:
    if not isinstance(error, AlreadyExists):
        return _WHOLE_FORM
    is_date_taken = new.logical_date and runs.find(db, dag_id, at=new.logical_date.timestamp(), limit=1)
    return "logical_date" if is_date_taken else "run_id"


def _form(
    request: Request, db: Database, dag: Heading, again: str, given: Mapping[str, str], errors: Mapping[str, str]
) -> Response:
    earlier, record = _Earlier.of(db, dag, again), dag.record
    recent = [run for run in page_queries.latest_runs(db, dag.dag_id, _RUNS_LOOKED_AT) if run.conf != "{}"]
    latest_with = {run.conf: run for run in reversed(recent)}
    offered = [(run, values.conf_of(run)) for run in recent if latest_with[run.conf] is run][:_CONFS_OFFERED]
    return page(
        request,
        "trigger.html",
        status=400 if errors else 200,
        dag=dag,
        fields=earlier.fields,
        sections=fields.by_section(earlier.fields),
        others="" if earlier.others == "{}" else earlier.others_shown,
        backlog=backlog.of(db, record) if record and record.is_paused else None,
        offered=offered,
        again=again,
        given=given,
        errors=errors,
    )

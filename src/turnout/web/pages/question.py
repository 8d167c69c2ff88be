"""The page on which a person answers a task, and which then shows the answers of all its tries."""

import contextlib
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response

from turnout.core import params
from turnout.core.approvals.questions import Question, QuestionRecord
from turnout.core.errors import Conflict, UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED
from turnout.core.values import secrets_in
from turnout.operations.actor import Actor
from turnout.operations.dags import stored
from turnout.operations.runs import questions
from turnout.store.db.database import Database
from turnout.store.task_data import questions as stored_questions
from turnout.web import values
from turnout.web.app_state import Db
from turnout.web.auth.access import AsUser, AsViewer
from turnout.web.pages import links, markdown
from turnout.web.pages.history import run_heading
from turnout.web.pages.links import TASK, DagId, RunId, TaskId
from turnout.web.pages.live import LIVE
from turnout.web.pages.param_form import controls, fields
from turnout.web.pages.param_form.fields import ParamField
from turnout.web.pages.render import Form, MapIndex, page, page_router, redirect

router = page_router()

# This is Airflow's address, as are the names in the query that fills the form in.
_PAGE = f"{TASK}/required_actions"
_MOST_EARLIER = 20
# The keys of the errors that are at no param's field.
_WHOLE_FORM, _OPTIONS = "", "chosen"


@router.get(_PAGE, dependencies=LIVE)
def question_page(
    request: Request,
    actor: AsViewer,
    db: Db,
    dag_id: DagId,
    run_id: RunId,
    task_id: TaskId,
    map_index: MapIndex = UNMAPPED,
) -> Response:
    run = stored.run(db, dag_id, run_id)
    return _page(request, actor, db, run, stored.task(db, run, task_id, map_index), {}, {})


@router.post(_PAGE, dependencies=LIVE)
def answer_question(
    request: Request,
    actor: AsUser,
    db: Db,
    dag_id: DagId,
    run_id: RunId,
    task_id: TaskId,
    form: Form,
    map_index: MapIndex = UNMAPPED,
) -> Response:
    run = stored.run(db, dag_id, run_id)
    task = stored.task(db, run, task_id, map_index)
    seen = (each for each in stored_questions.of_task(db, run.id, task.key) if str(each.launch) == form.get("launch"))
    if not (asked := next(seen, None)):
        raise UserError("The form does not say which question it answers.")
    try:
        if errors := _answer(request, actor, db, run, asked, form):
            return _page(request, actor, db, run, task, form, errors, 400)
    except Conflict as conflict:
        task = stored.task(db, run, task_id, map_index)
        return _page(request, actor, db, run, task, {}, {_WHOLE_FORM: str(conflict)}, 409)
    return redirect(links.question(run, *task.key))


def _answer(
    request: Request, actor: Actor, db: Database, run: RunRecord, asked: QuestionRecord, form: Mapping[str, str]
) -> dict[str, str]:
    """Returns the errors, by the key of their field."""
    questions.require_answerable(actor, db, run, asked)
    given, errors = fields.conf_of(_fields(asked.question, _suggested(request, asked.question)), form, {})
    if not (chosen := _chosen(asked.question, form)):
        errors[_OPTIONS] = "Choose an option."
    if not errors:
        values.check_json(given)
        questions.answer(actor, db, run, asked, chosen, given)
    return errors


def _chosen(question: Question, form: Mapping[str, str]) -> list[str]:
    """The form names an option by its position, since a browser changes the line ends in text."""
    return [
        option
        for position, option in enumerate(question.options)
        if (f"{_OPTIONS}.{position}" in form if question.multiple else form.get(_OPTIONS) == str(position))
    ]


def _suggested(request: Request, question: Question) -> dict[str, Any]:
    """The valid values that the address gives. Any but text is written as JSON."""
    found = {}
    for name, param in question.params.items():
        if (text := request.query_params.get(name)) is None or name == "map_index":
            continue
        readings: list[Any] = [text]
        is_text = "string" in params.types_of(param.schema) or (param.default or "").startswith('"')
        with contextlib.suppress(UserError):
            values.check_json(value := controls.from_json(text))
            readings.insert(int(is_text), value)
        if valid := [each for each in readings if not params.violation(each, param.schema)]:
            found[name] = valid[0]
    return found


def _fields(question: Question, suggested: Mapping[str, Any]) -> list[ParamField]:
    secrets = [each for param in question.params.values() for each in secrets_in(param.default or "null")]
    return fields.of_params(question.params, suggested, secrets)


def _page(
    request: Request,
    actor: Actor,
    db: Database,
    run: RunRecord,
    task: TaskInstanceRecord,
    given: Mapping[str, str],
    errors: Mapping[str, str],
    status: int = 200,
) -> Response:
    """A notifier's link may be followed before the task has asked, and the page then waits for the question."""
    every = stored_questions.of_task(db, run.id, task.key)
    context = run_heading.of(request, db, run) | {"task": task, "given": given, "errors": errors, "asked": None}
    if every:
        question, suggested = every[-1].question, _suggested(request, every[-1].question)
        is_open, its_fields = questions.is_open(every[-1], task), _fields(question, suggested)
        context |= {
            "asked": every[-1],
            "body": markdown.rendered(question.body or ""),
            "is_open": is_open,
            "closed": None if is_open or every[-1].answer else questions.closed_because(db, run, every[-1]),
            "refusal": questions.refusal(actor, run.dag_id, question),
            "chosen": _chosen(question, given) if given else request.query_params.getlist("_options"),
            "fields": its_fields,
            "sections": fields.by_section(its_fields),
            "unfit": [name for name in question.params if name in request.query_params and name not in suggested],
            "earlier": every[-2::-1][:_MOST_EARLIER],
            "params_of": questions.params_of,
        }
    return page(request, "question.html", status=status, **context)

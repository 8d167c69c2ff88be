"""Answering a task that waits for a person. The run's state machine takes the first answer, and refuses any other."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

from turnout.analysis.why.reader import PLAIN
from turnout.analysis.wording import brief, did
from turnout.control import submit
from turnout.core import reasons, values
from turnout.core.access.permissions import Permission
from turnout.core.approvals.questions import Answer, Question, QuestionRecord, quoted
from turnout.core.errors import Conflict, Forbidden, NotFound, listing
from turnout.core.events import Respond, TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey, TaskState
from turnout.operations.actor import COMMAND_LINE, Actor, UserRole
from turnout.operations.admin import names
from turnout.secrets import masked_values
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.store.task_data import questions

_LONGEST_SHOWN = 300


def latest(db: Database, run: RunRecord, task: TaskInstanceRecord, try_number: int | None = None) -> QuestionRecord:
    """The last question of the task, or of one of its tries."""
    found = [each for each in questions.of_task(db, run.id, task.key) if try_number in (None, each.try_number)]
    if found:
        return found[-1]
    if try_number is None:
        raise NotFound(f"{task.key} has asked nothing in the run {run.run_id}. It {did(task.state)}.")
    raise NotFound(f"{task.key} asked nothing on try {try_number} in the run {run.run_id}.")


def is_open(asked: QuestionRecord, task: TaskInstanceRecord) -> bool:
    is_awaited = task.state is TaskState.AWAITING_INPUT and task.launch == asked.launch
    return is_awaited and not asked.answer and (task.due_at is None or task.due_at > time.time())


def refusal(actor: Actor, dag_id: str, question: Question) -> str | None:
    """Why this user may not answer, if they may not. Whoever can run a command can also open the database."""
    if not actor.can(Permission.EDIT, dag_id):
        return f"It takes the role {UserRole.USER} or a higher one to answer, or one that may edit this DAG."
    if actor.source is COMMAND_LINE or question.is_for(actor.name):
        return None
    assigned = listing([each.username for each in question.assigned], most=10)
    return f"This is assigned to {assigned}, so {actor.name} cannot answer it."


def require_answerable(actor: Actor, db: Database, run: RunRecord, asked: QuestionRecord) -> None:
    if refused := refusal(actor, run.dag_id, asked.question):
        raise Forbidden(refused)
    if problem := closed_because(db, run, asked):
        raise Conflict(problem)


def answer(
    actor: Actor,
    db: Database,
    run: RunRecord,
    asked: QuestionRecord,
    chosen: Sequence[str],
    params: Mapping[str, Any],
) -> Answer:
    """`params` is plain JSON. Raises Conflict, and says what came first, unless this is the answer that counts."""
    require_answerable(actor, db, run, asked)
    names.check_texts([json.dumps(params, ensure_ascii=False)], "The params")
    given = asked.question.answer(
        chosen, _without_masked_defaults(asked.question, params), actor.name or "", time.time()
    )
    shown = ", ".join(f"{name}={json.dumps(each, ensure_ascii=False)}" for name, each in params_of(given).items())
    shown = shown if len(shown) <= _LONGEST_SHOWN else f"{shown[:_LONGEST_SHOWN]}..."
    what = f"answered {asked.key} with {quoted(given.chosen)}"
    try:
        submit.submit(db, run, Respond(asked.key, asked.launch, given, shown))
    except submit.Outdated as outdated:
        raise Conflict(closed_because(db, run, asked) or str(outdated)) from None
    except submit.Pending:
        actor.audit(db, f"{what}, which the run had yet to take", run.dag_id, run.run_id, details=shown)
        raise
    actor.audit(db, what, run.dag_id, run.run_id, details=shown)
    return given


def params_of(given: Answer) -> dict[str, Any]:
    """With their secrets masked."""
    return {name: _shown(name, each) for name, each in given.params.items()}


def closed_because(db: Database, run: RunRecord, asked: QuestionRecord) -> str | None:
    """Why the question cannot be answered now, if it cannot."""
    key, task = asked.key, runs.instance(db, run.id, asked.key)
    if task and is_open(asked, task):
        return None
    if task and task.state is TaskState.AWAITING_INPUT and task.launch != asked.launch:
        return f"{key} has asked anew since, on try {task.try_number}. Read that question first."
    if first := _answer_to(db, run, key, asked.launch):
        said = brief(reasons.Responded(first.user, first.chosen))
        return f"{key} has its answer already: at {PLAIN.time(first.at)}, {said}."
    if task and task.state is TaskState.AWAITING_INPUT:
        return f"The time to answer {key} ran out at {PLAIN.time(task.due_at or 0)}."
    why = f", because {brief(task.reason)}" if task and task.reason else ""
    return f"{key} no longer waits for this answer" + (f": it {did(task.state)}{why}." if task else ".")


def _answer_to(db: Database, run: RunRecord, key: TaskKey, launch: int) -> Answer | None:
    return next((each.answer for each in questions.of_task(db, run.id, key) if each.launch == launch), None)


def _without_masked_defaults(question: Question, params: Mapping[str, Any]) -> dict[str, Any]:
    """A client may send a default back as it was shown, with a mask in place of its secret."""
    shown = {name: _shown(name, each.default) for name, each in question.params.items() if each.default}
    masked = {name for name, each in shown.items() if each != values.plain(question.params[name].default or "")}
    return {name: each for name, each in params.items() if not (name in masked and each == shown[name])}


def _shown(name: str, stored: str) -> Any:
    return masked_values.hidden(values.without_secrets(stored), name)

"""The moves of a task that asks a person. While it waits, it is only a row and perhaps a timer."""

from msgspec.structs import replace

from turnout.core import reasons
from turnout.core.approvals.questions import Answer, Question, QuestionRecord
from turnout.core.events import Respond, TaskInstanceRecord, TriggerResult
from turnout.core.machine.moves import TaskMoves
from turnout.core.states import TaskState

_LONGEST_SUBJECT = 200


def ask(run: TaskMoves, instance: TaskInstanceRecord, question: Question, timeout_at: float | None) -> None:
    asked = reasons.Asked(" ".join(question.subject.split())[:_LONGEST_SUBJECT])
    run.move(instance, TaskState.AWAITING_INPUT, asked, due_at=timeout_at)
    _record(run, instance, question, None)


def respond(run: TaskMoves, request: Respond) -> bool:
    """Returns False if the answer is too late. A timeout counts even if nothing was running to notice it."""
    instance = run.table.get(request.key) if request.key.task_id in run.table.nodes else None
    if not (instance and instance.launch == request.launch and instance.state is TaskState.AWAITING_INPUT):
        return False
    if instance.due_at is not None and instance.due_at <= request.answer.at:
        return False
    _resume(run, instance, request.answer, request.params_shown)
    return True


def time_out(run: TaskMoves, instance: TaskInstanceRecord) -> None:
    assert instance.deferral and instance.deferral.question
    _resume(run, instance, instance.deferral.question.default_answer(run.now))


def _resume(run: TaskMoves, instance: TaskInstanceRecord, answer: Answer | None, params_shown: str = "") -> None:
    assert instance.deferral and instance.deferral.question
    question = instance.deferral.question
    instance.deferral = replace(instance.deferral, result=TriggerResult(answer=answer))
    answered = reasons.Responded(answer.user, answer.chosen, params_shown) if answer else reasons.Responded()
    run.move(instance, TaskState.SCHEDULED, answered)
    if answer:
        _record(run, instance, question, answer)


def _record(run: TaskMoves, instance: TaskInstanceRecord, question: Question, answer: Answer | None) -> None:
    run.step.questions += (
        QuestionRecord(instance.key, instance.launch, instance.try_number, question, run.now, answer),
    )

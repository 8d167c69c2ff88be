"""What a task has asked a person and how to answer it, and afterwards who answered what."""

import json

from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.reader import PLAIN, Reader
from turnout.analysis.wording import brief
from turnout.core import reasons
from turnout.core.approvals.questions import quoted
from turnout.core.errors import listing
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, TaskKey, TaskState


def notice(run: RunRecord, instance: TaskInstanceRecord) -> str:
    """For a command that drives the run, and so waits with it."""
    return f"{instance.key} is waiting for a person: {waiting(run, instance, PLAIN)}"


def waiting(run: RunRecord | None, instance: TaskInstanceRecord, reader: Reader, hold: str | None = None) -> str:
    """`hold` is what would keep the task from going on once it is answered."""
    parts = [brief(instance.reason)] if instance.reason else []
    if not (run and instance.deferral and (question := instance.deferral.question)):
        return "".join(parts)
    parts.append(f"with the option{'s' * (len(question.options) > 1)} {quoted(question.options)}")
    text = ", ".join(parts) + "."
    if question.assigned:
        text += f" It is assigned to {listing([each.username for each in question.assigned])}."
    if instance.due_at:
        then = f"it takes {quoted(question.defaults)}" if question.defaults else "the try fails"
        text += f" With no answer by {reader.time(instance.due_at)}, {then}."
    if hold:
        text += f" Once answered, it will wait because {hold.partition('. ')[0].removesuffix('.')}."
    option = question.options[0] if len(question.options) == 1 else "OPTION"
    index = ["--map-index", instance.map_index] if instance.map_index != UNMAPPED else []
    params = ["--params", json.dumps(dict.fromkeys(question.params, "..."))] if question.params else []
    command = "tasks", "answer", run.dag_id, instance.task_id, run.run_id, option, *index, *params
    return text if reader.is_on_page else f"{text} {reader.advice('To answer', *command)}"


def answer_behind(evidence: Evidence, instance: TaskInstanceRecord) -> str | None:
    """The answer that the task's last try got or, for a task that was skipped, that its decider got."""
    if isinstance(instance.reason, reasons.SkippedBy):
        return _answer(evidence, instance.reason.decider, before=instance.ended_at)
    if isinstance(instance.reason, reasons.Completed | reasons.Decided | reasons.Failure):
        return _answer(evidence, instance.key, before=instance.ended_at)
    return None


def _answer(evidence: Evidence, key: TaskKey, before: float | None) -> str | None:
    changes = [each for each in evidence.changes_of(key) if before is None or each.at <= before]
    tried = next((each.try_number for each in reversed(changes) if each.state is TaskState.RUNNING), None)
    for change in reversed(changes):
        if isinstance(change.reason, reasons.Responded) and change.try_number == tried:
            return f"at {evidence.reader.time(change.at)}, {brief(change.reason)}"
    return None

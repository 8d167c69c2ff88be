"""One sentence for the state of a task, or of the run."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from turnout.analysis.why import questions
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.wording import brief, did, names, needs, place
from turnout.core import reasons
from turnout.core.errors import listing
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Location, Role
from turnout.core.machine.units import progress_in
from turnout.core.rules import RUN, verdict
from turnout.core.states import FAILURES, RunState, TaskState

_NEXT = {
    TaskState.UP_FOR_RETRY: "the next try is due at",
    TaskState.UP_FOR_RESCHEDULE: "the next poke is due at",
    TaskState.DEFERRED: "it times out at",
}


class Description(NamedTuple):
    """A task's sentence, without the task's name. Tasks with the same description share a sentence."""

    state: TaskState
    # This goes between the verb and the colon.
    aside: str
    because: str
    where: Location | None

    def about(self, instances: Sequence[TaskInstanceRecord]) -> str:
        because = self.because
        if len(instances) > 1:
            because = re.sub("^its ", "their ", re.sub("^it ", "each ", because))
        verb = did(self.state, len(instances))
        if self.state is TaskState.PENDING:
            verb = verb.replace("finished", "started")
        return ended(f"{listed(instances)} {verb}{self.aside}{': ' if because else ''}{because}")


def describe(evidence: Evidence, instance: TaskInstanceRecord) -> Description:
    reason = instance.reason
    where = reason.where if isinstance(reason, reasons.Raised | reasons.SkippedItself) else None
    aside, defined_at = _aside(evidence, instance), evidence.topology.tasks[instance.task_id].defined_at
    # None of the user's code was running, as in a failed shell command, so the task itself is the place to look.
    if isinstance(reason, reasons.Failure) and not where and defined_at:
        aside += f" (defined at {place(defined_at)})"
    because = _ending(evidence, instance) if instance.state.finished else _wait(evidence, instance)
    if answer := questions.answer_behind(evidence, instance):
        because = answer if isinstance(reason, reasons.Completed) else f"{because}; {answer}"
    return Description(instance.state, aside, because, where)


def listed(instances: Sequence[TaskInstanceRecord]) -> str:
    first, last = instances[0], instances[-1]
    is_range = all(each.task_id == first.task_id for each in instances) and len(instances) > 2
    if is_range and last.map_index - first.map_index == len(instances) - 1:
        return f"{first.task_id}[{first.map_index}-{last.map_index}]"
    return listing([str(each.key) for each in instances[:4]], len(instances))


def of_run(evidence: Evidence) -> str:
    name, reason = evidence.name, evidence.reason
    if not evidence.state.finished:
        state = "is queued" if evidence.state is RunState.QUEUED else "has not finished"
        is_again = isinstance(reason, reasons.Cleared | reasons.GaveWay | reasons.AwaitsBackfill)
        cleared = f" again, since {brief(reason)}" if reason and is_again else ""
        if isinstance(reason, reasons.Stopping):
            waits = f". They wait because {evidence.hold}" if evidence.hold else ""
            return ended(f"{name} is stopping: {brief(reason)}{waits}")
        if evidence.hold or evidence.state is RunState.QUEUED:
            return ended(f"{name} {state}{cleared}: {evidence.hold or 'nothing holds it, so it is about to begin'}")
        count = evidence.table.unfinished
        return f"{name} is running: {count:,} of its tasks {'has' if count == 1 else 'have'} yet to finish."
    if evidence.state is RunState.SUCCESS and isinstance(reason, reasons.LeavesEnded) and reason.failed:
        return f"{name} succeeded although {names(reason.failed)} failed: {_why_failures_do_not_count(evidence)}."
    verb = "succeeded" if evidence.state is RunState.SUCCESS else "failed"
    return ended(f"{name} {verb}: {brief(reason)}" if reason else f"{name} {verb}")


def _why_failures_do_not_count(evidence: Evidence) -> str:
    topology = evidence.topology
    failed = {each.task_id for each in evidence.table if each.state in FAILURES}
    if all(topology.tasks[task_id].role is Role.TEARDOWN for task_id in failed):
        return "a teardown counts towards a run's state only with on_failure_fail_dagrun=True"
    roots = {each.task_id for each in evidence.table if each.state is TaskState.FAILED}
    if roots <= topology.optional:
        return "an optional task does not count towards a run's state"
    return f"only a run's last tasks decide its state, and {listing(topology.leaves)} did not fail"


def _aside(evidence: Evidence, instance: TaskInstanceRecord) -> str:
    if (now := evidence.state_now(instance.key)) is not instance.state:
        return f" at the time (it has been cleared or marked since{f', and its state is now {now}' if now else ''})"
    if isinstance(instance.reason, reasons.Cleared):
        return f" since {brief(instance.reason)}"
    if instance.state is TaskState.UP_FOR_RETRY:
        return f" after try {instance.try_number} of {instance.max_tries + 1}"
    is_tried = instance.state is TaskState.RUNNING or isinstance(instance.reason, reasons.Failure | reasons.Completed)
    own_try = f" on try {instance.try_number}" if is_tried and instance.try_number > 1 else ""
    return own_try + _tries_of_groups(evidence, instance)


def _tries_of_groups(evidence: Evidence, instance: TaskInstanceRecord) -> str:
    tries = [
        f"try {retries + 1} of {group.retry.times + 1} of the group {group.group_id}"
        for group in evidence.topology.groups_of.get(instance.task_id, ())
        if (retries := progress_in(instance, group.group_id).retries) and not instance.due_at
    ]
    return f" ({', '.join(tries)})" if tries else ""


def _ending(evidence: Evidence, instance: TaskInstanceRecord) -> str:
    reason, rule = instance.reason, evidence.topology.tasks[instance.task_id].rule
    match reason:
        case None:
            return ""
        case reasons.Ruled():
            return _ruled(reason)
        case reasons.SkippedBy() if verdict(rule, TaskState.SKIPPED) is RUN:
            return f"{brief(reason)}, which overrides the rule {rule}"
        case reasons.Marked(user) if reason == evidence.reason and _ended_with_run(evidence, instance):
            return f"{user or 'a user'} marked the run as failed"
        case reasons.Completed() if (met := evidence.let_run_by(instance)) and met.total:
            return f"it ran because {brief(met)}"
    return brief(reason)


def _ended_with_run(evidence: Evidence, instance: TaskInstanceRecord) -> bool:
    return any(change.key is None and change.at == instance.ended_at for change in evidence.history)


def _wait(evidence: Evidence, instance: TaskInstanceRecord) -> str:
    if isinstance(instance.reason, reasons.GroupRetried) and instance.due_at:
        return f"{brief(instance.reason)}, which is due at {evidence.reader.time(instance.due_at)}"
    if ruling := evidence.ruling(instance):
        return _ruled(ruling)
    reason, hold = instance.reason, evidence.hold_on(instance)
    if instance.state is TaskState.PENDING:
        return hold or "its run has not begun"
    if instance.state is TaskState.RUNNING:
        where = f" on the worker {reason.worker}" if isinstance(reason, reasons.Started) and reason.worker else ""
        return f"it began at {evidence.reader.time(instance.started_at or 0)}{where}" + (
            f", but {hold}" if hold else ""
        )
    if instance.state is TaskState.AWAITING_INPUT:
        return questions.waiting(evidence.run, instance, evidence.reader, hold)
    if instance.state is TaskState.SCHEDULED:
        if isinstance(reason, reasons.WaitOver | reasons.Responded):
            return f"{brief(reason)}, {f'but {hold}' if hold else 'and nothing holds it now'}"
        return hold or "nothing holds it, so it is about to start"
    due = f"{_NEXT[instance.state]} {evidence.reader.time(instance.due_at)}" if instance.due_at else ""
    return "; ".join(filter(None, [brief(reason, evidence.reader.date) if reason else "", due, hold and f"but {hold}"]))


def _ruled(ruling: reasons.Ruled) -> str:
    """Leaves out the state of a single upstream task, which the next sentence gives unless it is a success."""
    is_followed = ruling.total == 1 and ruling.witnesses and ruling.witnesses[0].state is not TaskState.SUCCESS
    return needs(ruling) if is_followed else brief(ruling)


def ended(text: str) -> str:
    """Adds a full stop, unless the text has one or ends in a command that the user may copy."""
    is_complete = text.endswith((".", "?", "!")) or re.search(r": turnout |--run-id ", text)
    return text if is_complete else f"{text}."

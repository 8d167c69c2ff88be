"""The tries of a task. Only the last has a row, so the others are rebuilt from the task's history."""

from collections.abc import Iterable

from msgspec.structs import replace

from turnout.core import reasons
from turnout.core.events import Change, TaskInstanceRecord
from turnout.core.states import TaskState


def of_task(task: TaskInstanceRecord, history: Iterable[Change]) -> list[TaskInstanceRecord]:
    """Returns the task as each try left it, the first try first."""
    tries: dict[int, TaskInstanceRecord] = {}
    for change in history:
        if change.state is TaskState.RUNNING and change.try_number not in tries:
            tries[change.try_number] = replace(task, try_number=change.try_number, started_at=change.at, ended_at=None)
        attempt = tries.get(change.try_number)
        # A change after the end of a try, such as a clearing, still has that try's number.
        if attempt and attempt.ended_at is None:
            is_cut_off = change.state is TaskState.UP_FOR_RETRY or isinstance(change.reason, reasons.Cleared)
            attempt.state = TaskState.FAILED if is_cut_off else TaskState(change.state)
            attempt.reason, attempt.ended_at = change.reason, change.at if attempt.state.finished else None
    return list(tries.values())

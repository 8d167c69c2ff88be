"""What is to be called when a task reaches a state."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from turnout import settings
from turnout.core.states import TaskState
from turnout.sdk import arguments

if TYPE_CHECKING:
    from turnout.sdk.base_operator import BaseOperator
    from turnout.sdk.context import Context

_ATTRIBUTES = {
    TaskState.SUCCESS: "on_success_callback",
    TaskState.FAILED: "on_failure_callback",
    TaskState.UP_FOR_RETRY: "on_retry_callback",
    TaskState.SKIPPED: "on_skipped_callback",
}
_EMAIL_SWITCHES = {TaskState.FAILED: "email_on_failure", TaskState.UP_FOR_RETRY: "email_on_retry"}


def by_state(task: "BaseOperator") -> "dict[TaskState, list[Callable[[Context], object]]]":
    """Only the states that have any."""
    found = {state: arguments.as_list(given) for state, name in _ATTRIBUTES.items() if (given := getattr(task, name))}
    if vars(task).get("email"):
        for state, switch in _EMAIL_SWITCHES.items():
            if vars(task).get(switch, settings.flag("email", f"default_{switch}")):
                found.setdefault(state, []).append(send_email)
    return found


def send_email(context: "Context") -> None:
    from turnout.sdk import alerts

    alerts.send(context)

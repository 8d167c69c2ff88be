"""The callbacks that a task has for each state."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from turnout import settings
from turnout.core.states import TaskState
from turnout.sdk.definition import arguments

if TYPE_CHECKING:
    from turnout.sdk.definition.base_operator import BaseOperator
    from turnout.sdk.runtime.context import Context

_ATTRIBUTES = {
    TaskState.SUCCESS: "on_success_callback",
    TaskState.FAILED: "on_failure_callback",
    TaskState.UP_FOR_RETRY: "on_retry_callback",
    TaskState.SKIPPED: "on_skipped_callback",
}
_EMAIL_SWITCHES = {TaskState.FAILED: "email_on_failure", TaskState.UP_FOR_RETRY: "email_on_retry"}


class CallbackList(list[Any]):
    """A list that can also be called, or compared with its only function, as files written for Airflow 2 do."""

    def __call__(self, context: "Context") -> None:
        for callback in self:
            callback(context)

    def __eq__(self, other: object) -> bool:
        return list(self) == arguments.as_list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class CallbackAttribute:
    """Reads as a list in dialect 3, and as given in dialect 2. The list is made on first read, since few are read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, task: "BaseOperator | None", owner: type | None = None) -> Any:
        if task is None:
            return None
        callbacks = given(task, self._name)
        if task._dialect == 3 and not isinstance(callbacks, CallbackList):
            callbacks = vars(task)[self._name] = CallbackList(arguments.as_list(callbacks or None))
        return callbacks

    def __set__(self, task: "BaseOperator", callbacks: Any) -> None:
        # Another task's list is copied, so that appending to one does not change the other.
        vars(task)[self._name] = list(callbacks) if isinstance(callbacks, CallbackList) else callbacks


def given(task: "BaseOperator", name: str) -> Any:
    """Returns the value of a callback attribute, without converting it to a list."""
    return vars(task).get(name)


def by_state(task: "BaseOperator") -> "dict[TaskState, list[Callable[[Context], object]]]":
    """Returns the task's callbacks by state, including its e-mail alerts. States with none are left out."""
    found = {state: arguments.as_list(some) for state, name in _ATTRIBUTES.items() if (some := given(task, name))}
    if vars(task).get("email"):
        for state, switch in _EMAIL_SWITCHES.items():
            if vars(task).get(switch, settings.flag("email", f"default_{switch}")):
                found.setdefault(state, []).append(send_email)
    return found


def send_email(context: "Context") -> None:
    from turnout.sdk.notify import alerts

    alerts.send(context)

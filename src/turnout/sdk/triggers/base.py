"""The base of every trigger."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, ClassVar

from turnout.core.states import TaskState
from turnout.sdk.utils.logging_mixin import LoggingMixin


@dataclass
class TriggerEvent:
    payload: Any = None
    ends_as: ClassVar[TaskState | None] = None


class _TaskEndEvent(TriggerEvent):
    """Ends the task in a given state, without calling the method that it deferred to."""

    def __init__(self, *, xcoms: dict[str, Any] | None = None) -> None:
        super().__init__(xcoms or {})


class TaskSuccessEvent(_TaskEndEvent):
    ends_as = TaskState.SUCCESS


class TaskFailedEvent(_TaskEndEvent):
    ends_as = TaskState.FAILED


class TaskSkippedEvent(_TaskEndEvent):
    ends_as = TaskState.SKIPPED


@dataclass
class StartTriggerArgs:
    """With `start_from_trigger`, the trigger that a task waits on in place of calling execute()."""

    trigger_cls: str
    next_method: str
    trigger_kwargs: dict[str, Any] | None = None
    next_kwargs: dict[str, Any] | None = None
    timeout: Any = None


class BaseTrigger(LoggingMixin):
    """Many triggers share one event loop, so run() must await and never block."""

    # These are set just before run(). They are on the class, since many triggers do not call this __init__.
    task_instance: Any = None
    task_id: str | None = None
    trigger_id: int | None = None

    def __init__(self, **kwargs: Any) -> None:
        pass

    def serialize(self) -> tuple[str, dict[str, Any]]:
        """Returns the import path of the class, and the arguments to make it again."""
        raise NotImplementedError(f"{type(self).__name__} has no serialize method.")

    def run(self) -> AsyncIterator[TriggerEvent]:
        raise NotImplementedError(f"{type(self).__name__} has no run method.")

    async def cleanup(self) -> None:
        pass

    async def on_kill(self) -> None:
        """Called when the waiting task is stopped or times out, but not when its scheduler stops."""


class BaseEventTrigger(BaseTrigger):
    pass

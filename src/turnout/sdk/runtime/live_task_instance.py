"""How Airflow 3's listeners tell a task that is running in their process from one that is not: by its class."""

from typing import Any

from turnout.sdk.task_instance import TaskInstance


class LiveTaskInstance:
    """What a listener gets in a try. It is a RuntimeTaskInstance, and no TaskInstance."""

    def __init__(self, ti: TaskInstance) -> None:
        self._ti = ti

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ti, name)

    def __repr__(self) -> str:
        return repr(self._ti)


class _IsLive(type(TaskInstance)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        is_running_here = isinstance(instance, TaskInstance) and instance._is_running_here
        return is_running_here or isinstance(instance, LiveTaskInstance) or super().__instancecheck__(instance)


class RuntimeTaskInstance(TaskInstance, metaclass=_IsLive):
    pass

"""The hooks that need the live task, and so run in its process. One that fails changes no state."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from turnout import extensions
from turnout.core import events
from turnout.core.states import TaskState
from turnout.core.stream import hooks
from turnout.runner.forking import exit_hooks
from turnout.runner.task import listener_calls
from turnout.sdk.extensions import plugins
from turnout.sdk.extensions.listeners import Hook
from turnout.sdk.states import TaskInstanceState
from turnout.sdk.task_instance import TaskInstance

_exit_hooks = exit_hooks.PutOff()
# A try may inherit these from its DAG process.
_loaded: dict[str, tuple[list[Hook], str | None]] = {}


class TaskRunnerMarker:
    """The `component` that starts and stops, under Airflow's name for it."""


class RuntimeTaskInstance:
    """Airflow 3's listeners take an instance of TaskInstance to mean that the task has no process, so this is none."""

    def __init__(self, ti: TaskInstance) -> None:
        self._ti = ti

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ti, name)

    def __repr__(self) -> str:
        return repr(self._ti)


def load(source: str, watching: listener_calls.Watching = nullcontext) -> tuple[list[Hook], str | None]:
    if source not in _loaded:
        with _exit_hooks.collecting():
            _loaded[source] = listener_calls.load(source, None, watching)
    return _loaded[source]


class TaskListeners:
    """`sources` is None until the scheduler has found out which of the plugins have such hooks."""

    def __init__(self, ti: TaskInstance, sources: Iterable[str] | None) -> None:
        self._ti = ti
        if sources is None:
            sources = [*extensions.files_that_mention(extensions.LISTENERS), *plugins.entry_point_sources()]
        self._hooks = [hook for source in sources for hook in load(source)[0]]
        self._call(hooks.STARTING, component=TaskRunnerMarker())

    def running(self) -> None:
        self._call(hooks.TASK_RUNNING, previous_state=TaskInstanceState.QUEUED)

    def ended(self, outcome: events.Outcome, error: BaseException | None, at: float) -> None:
        """It is called after the result has been sent, so the tasks below do not wait for it."""
        ti = self._ti
        if ti.record.state is TaskState.RUNNING and (state := _state_after(ti, outcome)):
            ti._end(state, at)
        # A try that was cleared while it ran has failed too.
        name = hooks.OF_TASK_ENDS.get(ti.record.state) or (error and hooks.OF_TASK_ENDS[TaskState.FAILED])
        self._call(name or "", previous_state=TaskInstanceState.RUNNING, error=error)
        self._call(hooks.STOPPING, component=TaskRunnerMarker())
        _exit_hooks.register()

    def _call(self, name: str, **arguments: object) -> None:
        for hook in self._hooks:
            if hook.name == name:
                is_for_airflow_2 = "session" in hook.parameters
                ti = self._ti if is_for_airflow_2 else RuntimeTaskInstance(self._ti)
                with _exit_hooks.collecting():
                    listener_calls.call(hook, {"task_instance": ti, **arguments})


def _state_after(ti: TaskInstance, outcome: events.Outcome) -> TaskState | None:
    match outcome:
        case events.Succeeded():
            return TaskState.SUCCESS
        case events.Skipped():
            return TaskState.SKIPPED
        case events.Failed(may_retry=may_retry):
            return TaskState.UP_FOR_RETRY if may_retry and ti.try_number <= ti.max_tries else TaskState.FAILED
    return None

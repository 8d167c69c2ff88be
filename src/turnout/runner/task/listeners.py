"""The hooks that need the live task, and so run in its process. One that fails changes no state."""

import contextlib
import fcntl
import functools
import os
from collections.abc import Iterable

from turnout import extensions, settings
from turnout.core import events
from turnout.core.states import TaskState
from turnout.core.stream import hooks
from turnout.runner.forking import exit_hooks
from turnout.runner.ipc.listener_protocol import Failure
from turnout.runner.task import listener_calls
from turnout.sdk.exceptions import AirflowTaskTerminated
from turnout.sdk.extensions import plugins
from turnout.sdk.extensions.listeners import Hook
from turnout.sdk.runtime.live_task_instance import LiveTaskInstance
from turnout.sdk.states import TaskInstanceState
from turnout.sdk.task_instance import TaskInstance

_PLACES_PER_SLOT = 4

_exit_hooks = exit_hooks.PutOff()
# A try may inherit these from its DAG process.
_loaded: dict[str, tuple[list[Hook], Failure | None]] = {}


class TaskRunnerMarker:
    """The `component` that starts and stops, under Airflow's name for it."""


_COMPONENT = TaskRunnerMarker()


def load(source: str, watching: listener_calls.Watching = contextlib.nullcontext) -> tuple[list[Hook], Failure | None]:
    if source not in _loaded:
        with _exit_hooks.collecting():
            _loaded[source] = listener_calls.load(source, watching)
    return _loaded[source]


@functools.cache
def _hooks_by_name(sources: tuple[str, ...]) -> dict[str, list[Hook]]:
    found: dict[str, list[Hook]] = {}
    for source in sources:
        for hook in load(source)[0]:
            found.setdefault(hook.name, []).append(hook)
    return found


def prepare(sources: tuple[str, ...]) -> None:
    """Does in the DAG process what each try would otherwise do again."""
    _hooks_by_name(sources)
    places_for_hooks()
    listener_calls.limit()


def warm_up() -> None:
    """For `runner/warm_up.py`. It runs our side of a call."""
    idle = Hook(hooks.TASK_RUNNING, lambda previous_state, task_instance: None, ("previous_state", "task_instance"), {})
    stand_in = TaskListeners(TaskInstance.__new__(TaskInstance), ())
    stand_in._hooks = {idle.name: [idle]}
    stand_in.running()


class TaskListeners:
    """`sources` is None until the scheduler has found out which of the plugins have such hooks."""

    def __init__(self, ti: TaskInstance, sources: Iterable[str] | None) -> None:
        self._ti = ti
        if sources is None:
            sources = [*extensions.files_that_mention(extensions.LISTENERS), *plugins.entry_point_sources()]
        self._hooks = _hooks_by_name(tuple(sources))
        self._call(hooks.STARTING, component=_COMPONENT)

    def running(self) -> None:
        self._call(hooks.TASK_RUNNING, previous_state=TaskInstanceState.QUEUED)

    def may_outlast_try(self) -> bool:
        """Takes a place among the tries on this machine that are still in their hooks, if there is one."""
        path, places = places_for_hooks()
        with contextlib.suppress(OSError):
            # The lock lasts as long as the process.
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
            for place in range(os.getpid(), os.getpid() + places):
                with contextlib.suppress(BlockingIOError, PermissionError):
                    fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place % places)
                    return True
        return False

    def ended(self, outcome: events.Outcome, error: BaseException | None, at: float) -> None:
        ti, state = self._ti, _state_after(self._ti, outcome)
        # The consumer reports a try that was stopped, since it may die before it gets here.
        if state and not isinstance(error, AirflowTaskTerminated):
            if ti.record.state is TaskState.RUNNING:
                ti._end(state, at)
            self._call(hooks.OF_TASK_ENDS[state], previous_state=TaskInstanceState.RUNNING, error=error)
        self._call(hooks.STOPPING, component=_COMPONENT)
        _exit_hooks.register()

    def _call(self, name: str, **arguments: object) -> None:
        for hook in self._hooks.get(name, ()):
            is_for_airflow_2 = "session" in hook.parameters
            arguments["task_instance"] = self._ti if is_for_airflow_2 else LiveTaskInstance(self._ti)
            with _exit_hooks.collecting():
                listener_calls.call(hook, arguments)


@functools.cache
def places_for_hooks() -> tuple[str, int]:
    """A file to lock one byte of, and how many there are."""
    return str(settings.home() / "listeners.lock"), _PLACES_PER_SLOT * (settings.integer("core", "parallelism") or 32)


def _state_after(ti: TaskInstance, outcome: events.Outcome) -> TaskState | None:
    match outcome:
        case events.Succeeded():
            return TaskState.SUCCESS
        case events.Skipped():
            return TaskState.SKIPPED
        case events.Failed(may_retry=may_retry):
            return TaskState.UP_FOR_RETRY if may_retry and ti.try_number <= ti.max_tries else TaskState.FAILED
    return None

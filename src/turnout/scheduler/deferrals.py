"""The deferred tasks of one run: starting their triggers, and starting them again if their process dies."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from turnout.core import events
from turnout.core.events import TaskInstanceRecord, TriggerResult
from turnout.core.problems import Problem
from turnout.core.states import TaskKey
from turnout.executors.base import AttemptOwner
from turnout.processes.dag_process import DagProcess
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.triggers import Waiter

# A trigger fails its task if it loses its process this often in a row, each time soon after it began.
_MOST_LOSSES, _SOON_SECONDS = 5, 60


@dataclass
class _Deferral:
    instance: TaskInstanceRecord
    close_log: Callable[[], None]
    # Set while its trigger is running.
    cancel: Callable[[], None] | None = None
    began: float = 0.0
    losses: int = 0
    last_loss: str = ""


class Deferrals:
    """`with_dag_process` calls its argument once the DAG file is imported."""

    def __init__(
        self,
        context: SchedulerContext,
        run: AttemptOwner,
        with_dag_process: Callable[[Callable[[DagProcess], object]], object],
    ) -> None:
        self._context, self._run, self._with_dag_process = context, run, with_dag_process
        self.by_key: dict[TaskKey, _Deferral] = {}

    def begin(self, instance: TaskInstanceRecord) -> None:
        close_log = self._context.ship_log(self._run.record, instance.key, instance.try_number)
        deferral = self.by_key[instance.key] = _Deferral(instance, close_log)
        self._with_dag_process(partial(self._start, deferral))

    def end(self, key: TaskKey) -> None:
        """Cancels the trigger, if it is still running."""
        deferral = self.by_key.pop(key)
        if deferral.cancel:
            deferral.cancel()
        deferral.close_log()

    def problems(self) -> Iterator[Problem]:
        for key, deferral in self.by_key.items():
            if deferral.losses > 1 and time.monotonic() - deferral.began < _SOON_SECONDS:
                message = f"the process of the trigger of {key} {deferral.last_loss}, and not for the first time"
                yield Problem(self._run.record.dag_id, "trigger", message)

    def _start(self, deferral: _Deferral, dag_process: DagProcess) -> None:
        if self.by_key.get((task := deferral.instance).key) is deferral:
            log = self._run.log_path(task.key, task.try_number)
            waiter = Waiter(self._run.record, task, log, partial(self._fired, deferral), partial(self._lost, deferral))
            deferral.began = time.monotonic()
            deferral.cancel = self._context.triggers.watch(dag_process, waiter, deferral.losses)

    def _fired(self, deferral: _Deferral, result: TriggerResult) -> None:
        deferral.cancel = None
        self._run.apply(events.Fired(deferral.instance.key, deferral.instance.launch, result))

    def _lost(self, deferral: _Deferral, ending: str) -> None:
        """The task must not fail for this, since its retry would submit its external job again."""
        was_soon = time.monotonic() - deferral.began < _SOON_SECONDS
        deferral.losses = deferral.losses + 1 if was_soon else max(1, min(deferral.losses, 2))
        deferral.cancel, deferral.last_loss = None, ending
        if deferral.losses >= _MOST_LOSSES:
            error = f"The process that ran the trigger {ending}, {deferral.losses} times in a row."
            return self._fired(deferral, TriggerResult(error=error))
        self._context.loop.call_later(deferral.losses - 1, partial(self._start_again, deferral))
        return None

    def _start_again(self, deferral: _Deferral) -> None:
        if self.by_key.get(deferral.instance.key) is deferral:
            self._with_dag_process(partial(self._start, deferral))

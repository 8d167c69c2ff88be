"""The processes in which the triggers of deferred tasks run: one for each DAG file that has any."""

import itertools
from collections.abc import Callable
from functools import partial

from turnout.core.errors import process_ending
from turnout.core.events import TaskInstanceRecord, TriggerResult
from turnout.core.records import DagFile, RunRecord
from turnout.processes.dag_processes import DagProcess
from turnout.processes.requests import Handle, respond
from turnout.runner.ipc.protocol import TriggerFired, Unwatch, Upward, Watch, WatchTriggers
from turnout.store.write_batch import WriteBatch

OnFired = Callable[[TriggerResult], object]

_numbers = itertools.count()


class _TriggerProcess:
    """It ends with its last trigger, and then calls `on_empty`."""

    def __init__(self, dag_process: DagProcess, batch: WriteBatch, handle: Handle, on_empty: Callable[[], object]):
        self._waits: dict[int, OnFired] = {}
        self._batch, self._handle, self._on_empty = batch, handle, on_empty
        self._process = dag_process.start(WatchTriggers(), batch, self._on_message, self._on_exit)

    def watch(self, message: Watch, on_fired: OnFired) -> None:
        self._waits[message.wait] = on_fired
        self._process.send(message)

    def cancel(self, wait: int) -> None:
        if wait in self._waits:
            self._process.send(Unwatch(wait))
            self._remove(wait)

    def _remove(self, wait: int) -> OnFired:
        on_fired = self._waits.pop(wait)
        if not self._waits:
            self._on_empty()
            self._batch.after_commit(self._process.disconnect)
        return on_fired

    def _on_message(self, message: Upward) -> None:
        if not isinstance(message, TriggerFired):
            respond(self._process, self._handle, message)
        elif message.wait in self._waits:
            self._remove(message.wait)(message.result)

    def _on_exit(self, status: int | None) -> None:
        for wait in list(self._waits):
            self._remove(wait)(TriggerResult(error=f"The process that ran the trigger {process_ending(status)}."))


class Triggers:
    def __init__(self, batch: WriteBatch, handle: Handle) -> None:
        self._batch, self._handle = batch, handle
        self._processes: dict[DagFile, _TriggerProcess] = {}

    def watch(
        self, dag_process: DagProcess, run: RunRecord, instance: TaskInstanceRecord, log: str, on_fired: OnFired
    ) -> Callable[[], None]:
        """Starts the trigger of a deferred task. Returns a function that cancels it."""
        assert instance.deferral is not None
        if (file := dag_process.file) not in self._processes:
            on_empty = partial(self._processes.pop, file)
            self._processes[file] = _TriggerProcess(dag_process, self._batch, self._handle, on_empty)
        process, wait = self._processes[file], next(_numbers)
        process.watch(Watch(wait, run, instance, instance.deferral, log), on_fired)
        return partial(process.cancel, wait)

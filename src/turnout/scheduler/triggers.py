"""The processes in which deferred tasks wait: one for each DAG file that has any."""

import itertools
from collections.abc import Callable

from turnout.core.errors import process_ending
from turnout.core.events import TaskInstanceRecord, TriggerResult
from turnout.core.records import DagFile, RunRecord
from turnout.processes.dag_processes import Answerer, DagProcess, reply
from turnout.processes.process import Outbox
from turnout.runner.ipc.protocol import TriggerFired, Unwatch, Upward, Watch, WatchTriggers

OnResult = Callable[[TriggerResult], object]

_numbers = itertools.count()


class _TriggerProcess:
    def __init__(self, host: DagProcess, outbox: Outbox, answer: Answerer, on_empty: Callable[[], object]) -> None:
        self._waits: dict[int, OnResult] = {}
        self._answer = answer
        self._on_empty = on_empty
        self._process = host.start(WatchTriggers(), outbox, self._on_message, self._on_exit)

    def watch(self, order: Watch, on_result: OnResult) -> None:
        self._waits[order.wait] = on_result
        self._process.send(order)

    def cancel(self, wait: int) -> None:
        if wait in self._waits:
            self._process.send(Unwatch(wait))
            self._take(wait)

    def _take(self, wait: int) -> OnResult:
        on_result = self._waits.pop(wait)
        if not self._waits:
            self._on_empty()
            self._process.outbox.after_commit(self._process.hang_up)
        return on_result

    def _on_message(self, message: Upward) -> None:
        if not isinstance(message, TriggerFired):
            reply(self._process, self._answer, message)
        elif message.wait in self._waits:
            self._take(message.wait)(message.result)

    def _on_exit(self, status: int | None) -> None:
        for wait in list(self._waits):
            self._take(wait)(TriggerResult(error=f"The process that ran the trigger {process_ending(status)}."))


class Triggers:
    def __init__(self, outbox: Outbox, answer: Answerer) -> None:
        self._outbox = outbox
        self._answer = answer
        self._rooms: dict[DagFile, _TriggerProcess] = {}

    def watch(
        self, host: DagProcess, run: RunRecord, instance: TaskInstanceRecord, log: str, on_result: OnResult
    ) -> Callable[[], None]:
        """Returns a function that cancels the wait."""
        assert instance.deferral is not None
        if host.file not in self._rooms:
            self._rooms[host.file] = _TriggerProcess(
                host, self._outbox, self._answer, lambda: self._rooms.pop(host.file)
            )
        room, wait = self._rooms[host.file], next(_numbers)
        room.watch(Watch(wait, run, instance, instance.deferral, log), on_result)
        return lambda: room.cancel(wait)

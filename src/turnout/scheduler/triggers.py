"""The processes in which the triggers of deferred tasks run. Those of one DAG file share one, unless it fails them."""

import itertools
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import NamedTuple

from turnout.core.errors import process_ending
from turnout.core.events import TaskInstanceRecord, TriggerResult
from turnout.core.problems import Problem
from turnout.core.records import RunRecord
from turnout.processes.dag_process import DagProcess
from turnout.processes.requests import Handle, respond
from turnout.runner.ipc.protocol import TriggerFired, TriggersBlocked, Unwatch, Upward, Watch, WatchTriggers
from turnout.store.write_batch import WriteBatch

_numbers = itertools.count()


class Waiter(NamedTuple):
    """A deferred task. `on_lost` is called if its trigger's process ends first, with words for how."""

    run: RunRecord
    instance: TaskInstanceRecord
    log: str
    on_fired: Callable[[TriggerResult], object]
    on_lost: Callable[[str], object]


class _TriggerProcess:
    """It ends with its last trigger, and then calls `on_empty`."""

    def __init__(
        self, dag_process: DagProcess, batch: WriteBatch, handle: Handle, on_empty: Callable[[], object]
    ) -> None:
        self.waiters: dict[int, Waiter] = {}
        # Set while a trigger keeps all others from running, by a call that blocks.
        self.blocked: TriggersBlocked | None = None
        self._batch, self._handle, self._on_empty = batch, handle, on_empty
        self._process = dag_process.start(WatchTriggers(), batch, self._on_message, self._on_exit)

    def watch(self, waiter: Waiter) -> int:
        assert waiter.instance.deferral is not None
        self.waiters[wait := next(_numbers)] = waiter
        self._process.send(Watch(wait, waiter.run, waiter.instance, waiter.instance.deferral, waiter.log))
        self._split_if_blocked()
        return wait

    def cancel(self, wait: int) -> None:
        if wait in self.waiters:
            self._process.send(Unwatch(wait))
            self._remove(wait)

    def _remove(self, wait: int) -> Waiter:
        waiter = self.waiters.pop(wait)
        if not self.waiters:
            self._on_empty()
            self._batch.after_commit(self._process.disconnect)
        return waiter

    def _split_if_blocked(self) -> None:
        """Each DAG's triggers then start again in a process of their own."""
        if self.blocked and len({waiter.run.dag_id for waiter in self.waiters.values()}) > 1:
            self._process.kill()

    def _on_message(self, message: Upward) -> None:
        if isinstance(message, TriggersBlocked):
            self.blocked = message if message.is_blocked else None
            self._split_if_blocked()
        elif not isinstance(message, TriggerFired):
            respond(self._process, self._handle, message, retries=True)
        elif message.wait in self.waiters:
            self._remove(message.wait).on_fired(message.result)

    def _on_exit(self, status: int | None) -> None:
        for wait in list(self.waiters):
            self._remove(wait).on_lost(process_ending(status))


class Triggers:
    def __init__(self, batch: WriteBatch, handle: Handle) -> None:
        self._batch, self._handle = batch, handle
        self._processes: dict[Hashable, _TriggerProcess] = {}

    def watch(self, dag_process: DagProcess, waiter: Waiter, losses: int) -> Callable[[], None]:
        """Starts a task's trigger, and returns a function that cancels it.

        `losses` is how many processes it has lost. After one it shares a process only within its DAG, and after two
        only within its task, so that a trigger which crashes fails no other.
        """
        # After a library is upgraded, new triggers do not join a process that has the old one.
        group = ((dag_process.file, dag_process.fork_server), waiter.run.dag_id, waiter.instance.task_id)[: losses + 1]
        if group not in self._processes:
            on_empty = partial(self._processes.pop, group)
            self._processes[group] = _TriggerProcess(dag_process, self._batch, self._handle, on_empty)
        return partial(self._processes[group].cancel, self._processes[group].watch(waiter))

    def problems(self) -> Iterator[Problem]:
        for process in self._processes.values():
            if process.blocked:
                waiter = process.waiters.get(process.blocked.wait) or next(iter(process.waiters.values()))
                whose = (
                    f"the trigger of {waiter.instance.key}" if process.blocked.wait in process.waiters else "a trigger"
                )
                message = f"{whose} is in a call that blocks, so no other trigger of the DAG can run"
                yield Problem(waiter.run.dag_id, "trigger", message)

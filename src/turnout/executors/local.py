"""Running tries in processes that the scheduler forks."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING

from turnout.control.status_files import StatusFiles
from turnout.core import events
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import TaskSpec
from turnout.core.problems import Problem
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey, TaskState
from turnout.core.task_requests import ApiRequest, PullXComs, PushXCom
from turnout.executors.base import Attempt, AttemptOwner
from turnout.processes.dag_process import DagProcess
from turnout.processes.dag_processes import DagProcessPool
from turnout.processes.requests import NotYet
from turnout.processes.supervisor import Supervisor, TimeLimits
from turnout.runner.ipc import status_file
from turnout.runner.ipc.protocol import RunTry, TaskResult
from turnout.store.write_batch import WriteBatch
from turnout.task_api.handlers import TaskApi
from turnout.task_api.xcom_cache import UPSTREAM_HEAD_START

if TYPE_CHECKING:
    from turnout.executors.logs.shipping import LogShipper

_POLL_SECONDS = 0.005


class LocalExecutor:
    def __init__(
        self, dag_processes: DagProcessPool, batch: WriteBatch, api: TaskApi, shipper: "LogShipper | None" = None
    ) -> None:
        self.dag_processes, self.batch, self._api, self._shipper = dag_processes, batch, api, shipper
        self.limits = TimeLimits.from_settings()
        self.status_files = StatusFiles()

    def launch(self, owner: AttemptOwner, instance: TaskInstanceRecord, task: TaskSpec) -> Attempt | None:
        if not (dag_process := self.dag_processes.loaded(owner.version.file)):
            return None
        path = self.status_files.create(owner.record.id, instance.key, instance.launch + 1)
        owner.apply(events.Admit(instance.key))
        attempt = LocalAttempt(self, owner, path, instance)
        attempt.start(dag_process, instance, task.timeout)
        return attempt

    def adopt(self, owner: AttemptOwner, launched: Sequence[TaskInstanceRecord]) -> list[Attempt]:
        run, topology = owner.record.id, owner.xcom_cache.topology
        wanted = {self.status_files.path(run, topology, each.key, each.launch): each for each in launched}
        attempts: list[Attempt] = []
        for path in set(self.status_files.of_runs(run.__eq__)) - wanted.keys():
            if (status := status_file.read(path)).is_alive and not status.result:
                # Its owner died between deciding to stop it and doing so.
                attempts.append(unwanted := LocalAttempt(self, owner, path, None))
                unwanted.supervisor.adopt(path, 0, None)
                unwanted.stop()
            else:
                status_file.remove(path)
        for path, instance in wanted.items():
            attempts.append(attempt := LocalAttempt(self, owner, path, instance))
            attempt.supervisor.adopt(path, instance.started_at or 0, topology.tasks[instance.task_id].timeout)
        return attempts

    def problems(self) -> Iterable[Problem]:
        return self._shipper.problems() if self._shipper else ()

    def close(self) -> None:
        """The pool of DAG processes is closed by whoever made it."""
        if self._shipper:
            self._shipper.close()

    def ship_log(self, run: RunRecord, key: TaskKey | None, try_number: int) -> Callable[[], None]:
        """Ships what a try, a callback or a trigger adds to a log here. Call the result when it has ended."""
        if not (shipper := self._shipper):
            return _nothing
        segment = shipper.follow(run, key, try_number)

        def close() -> None:
            self.batch.include(partial(shipper.ship_rest, segment))
            self.batch.after_commit(partial(shipper.release, segment))

        return close

    def api_for(self, owner: AttemptOwner) -> TaskApi:
        """For a task or a callback of a run that is driven here."""

        def push(request: PushXCom) -> Future[object]:
            def write() -> None:
                if rejection := self.batch.write_outputs(owner.record, request.task, {request.key: request.value}):
                    stored.set_exception(rejection)
                else:
                    stored.set_result(None)

            stored: Future[object] = Future()
            self.batch.before_commit(write)
            return stored

        return self._api.overriding({**owner.xcom_cache.handlers, PushXCom: push})


def _nothing() -> None:
    pass


class LocalAttempt(Attempt):
    """With no `instance`, it is a process that an earlier owner left behind, and only has to be stopped."""

    def __init__(
        self, executor: LocalExecutor, owner: AttemptOwner, status_path: str, instance: TaskInstanceRecord | None
    ) -> None:
        super().__init__(owner, *((instance.key, instance.launch, instance.try_number) if instance else (None, 0, 0)))
        self._executor, self._batch, self._status_path = executor, executor.batch, status_path
        self._head_start_ends = 0.0
        loop = executor.dag_processes.loop
        self.supervisor = Supervisor(loop, self._batch, executor.limits, self._on_result, self._on_exit)
        # The log is shipped with the result, so that an ended task has all of it, and again after any callback.
        ship_log = partial(executor.ship_log, owner.record, instance.key, instance.try_number) if instance else None
        self._ship_at_result, self._ship_at_exit = (ship_log(), ship_log()) if ship_log else (_nothing, _nothing)

    def start(self, dag_process: DagProcess, instance: TaskInstanceRecord, timeout: float | None) -> None:
        cache = self._owner.xcom_cache
        work = RunTry(
            run=self._owner.record,
            instance=instance,
            log=self.log,
            status_path=self._status_path,
            inputs=cache.inputs_of(instance.task_id),
            item=cache.item_of(instance.key),
            listeners=self._owner.listeners,
            link_plugins=self._owner.link_plugins,
        )
        self._head_start_ends = time.monotonic() + UPSTREAM_HEAD_START
        self.supervisor.start(dag_process, work, partial(self._handle, instance.key), timeout)

    def kill(self) -> None:
        self.supervisor.kill()

    def _terminate(self) -> None:
        self.supervisor.stop()

    def _handle(self, key: TaskKey, request: ApiRequest) -> object:
        if isinstance(request, PullXComs) and self._is_ahead_of_upstream(key, request):
            raise NotYet(_POLL_SECONDS)
        if isinstance(request, PullXComs) and self._batch.may_hold_xcoms:
            # The value that it wants may be in the batch, and not yet in the database.
            raise NotYet
        if isinstance(request, PushXCom) and not ((instance := self._owner.instance(key)) and instance.started_at):
            # The task has been cleared, so this try must leave nothing behind.
            return None
        return self._executor.api_for(self._owner).handle(request)

    def _is_ahead_of_upstream(self, own: TaskKey, pull: PullXComs) -> bool:
        """Whether the task pulls from one above it that has only just started."""
        now = time.monotonic()
        return pull.run_id == self._owner.record.run_id and any(
            isinstance(other, LocalAttempt)
            and other._head_start_ends > now
            and key.task_id in (pull.task_ids or ())
            and key.task_id in self._owner.xcom_cache.topology.upstream.get(own.task_id, ())
            and (pull.map_indexes is None or key.map_index in pull.map_indexes)
            for key, other in self._owner.tries.items()
        )

    def _on_result(self, result: TaskResult, *, is_lost: bool) -> None:
        if self.key and result.lingers:
            self._wait_for_callback()
            self._owner.end_try(self, result, then=partial(self._start_callback, self.key))
        elif self.key:
            self._owner.end_try(self, result, is_lost=is_lost)
        self._batch.after_commit(partial(status_file.remove, self._status_path))
        self._ship_at_result()

    def _on_exit(self) -> None:
        self._ship_at_exit()
        self._close()

    def _start_callback(self, key: TaskKey) -> None:
        instance = self._owner.instance(key)
        self.supervisor.start_callback(instance.callback_state if instance else TaskState.PENDING)

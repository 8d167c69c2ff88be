"""The task API for a try whose run is driven by another process, or by none: on a worker, or after a crash."""

import time

from turnout.core import events, reasons
from turnout.core.events import TaskInstanceRecord
from turnout.core.machine import retries
from turnout.core.rules import TriggerRule
from turnout.core.states import LAUNCHED, TaskState
from turnout.core.task_requests import ApiRequest, ListTasks, PullXComs, PushXCom
from turnout.processes.requests import NotYet
from turnout.runner.ipc.protocol import TaskResult
from turnout.store import runs, xcoms
from turnout.store.db.database import Database, Rejected
from turnout.task_api.handlers import Handlers, TaskApi
from turnout.task_api.xcom_cache import UPSTREAM_HEAD_START, XComCache

_POLL_SECONDS = 0.02


class DetachedTry:
    """It reads and writes the database directly. `task` is as it was at its launch, or None for a run's callback."""

    def __init__(self, api: TaskApi, db: Database, cache: XComCache, task: TaskInstanceRecord | None) -> None:
        self._api, self._db, self._cache, self._run, self._task = api, db, cache, cache.run, task
        self._waits_until = time.monotonic() + UPSTREAM_HEAD_START

    def handle(self, request: ApiRequest) -> object:
        own: Handlers = {PushXCom: self._push, PullXComs: self._pull, ListTasks: self._list_tasks}
        return self._api.overriding({**self._cache.handlers, **own}).handle(request)

    def prepare_callback(self, result: TaskResult) -> TaskState:
        """Stores the result's XComs, which the task's callback may pull, and returns the state that it is called for.

        The run's owner stores them too, but it may be slow or dead.
        """
        stored = runs.instance(self._db, self._run, self._task.key) if self._task else None
        if stored and isinstance(stored.reason, reasons.TimedOut | reasons.GroupRetried):
            return stored.callback_state
        if not stored or not self._task or stored.started_at is None:
            return TaskState.PENDING
        if isinstance(stored.reason, reasons.Halt | reasons.Marked):
            return stored.state
        outcome = result.outcome
        try:
            if result.xcoms and stored.state in LAUNCHED:
                self._push(*(PushXCom(stored.key, key, value) for key, value in result.xcoms.items()))
        except Rejected as rejection:
            outcome = rejection.outcome
        match outcome:
            case events.Succeeded():
                return TaskState.SUCCESS
            case events.Skipped():
                return TaskState.SKIPPED
            case events.Failed() as failed:
                will_retry = retries.will_retry(failed, self._task.try_number, stored.max_tries)
                return TaskState.UP_FOR_RETRY if will_retry else TaskState.FAILED
        return TaskState.DEFERRED

    def _push(self, *pushed: PushXCom) -> None:
        """A try that has been cleared, or followed by another, leaves nothing behind."""
        with self._db.transaction():
            stored = runs.instance(self._db, self._run, pushed[0].task)
            if stored and (not self._task or (stored.launch == self._task.launch and stored.started_at is not None)):
                for each in pushed:
                    xcoms.push(self._db, self._run, each, time.time())

    def _pull(self, request: PullXComs) -> object:
        if self._task and time.monotonic() < self._waits_until:
            spec = self._cache.topology.tasks[self._task.task_id]
            upstream = set(request.task_ids or ()) & set(spec.upstream)
            # Only these can start while a task above them is still running.
            may_overtake = spec.expansion is not None or spec.rule is not TriggerRule.ALL_SUCCESS
            if may_overtake and upstream and runs.any_launched(self._db, self._run, upstream, request.map_indexes):
                raise NotYet(_POLL_SECONDS)
        return self._api.handle(request)

    def _list_tasks(self, request: ListTasks) -> object:
        """The task sees itself as running, even if the run's owner still has it as queued."""
        run, own = runs.get(self._db, request.dag_id, request.run_id), self._task
        if not (run and own and run.id == self._run):
            return self._api.handle(request)
        found = runs.instances(self._db, run.id, request.task_ids)
        return [own if (each.key, each.state) == (own.key, TaskState.QUEUED) else each for each in found]

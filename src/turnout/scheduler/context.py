"""What all runs of one scheduler share."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from turnout import dag_sources, settings
from turnout.control import owners, pipes
from turnout.core.errors import UserError
from turnout.core.graph import TaskSpec
from turnout.core.limits import Usage
from turnout.core.log_names import log_name
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import TaskKey
from turnout.executors.base import Executor
from turnout.executors.local import LocalExecutor
from turnout.processes.dag_processes import DagProcessPool
from turnout.processes.loop import Callback
from turnout.scheduler import ignored_settings
from turnout.scheduler.callback_limit import CallbackLimit
from turnout.scheduler.consumers import Consumers
from turnout.scheduler.depends_on_past import DependsOnPastWaits
from turnout.scheduler.observer import Observer
from turnout.scheduler.triggers import Triggers
from turnout.store import pools
from turnout.store.db.database import Database
from turnout.store.write_batch import WriteBatch
from turnout.task_api.handlers import TaskApi

if TYPE_CHECKING:
    from turnout.executors.logs.shipping import LogShipper
    from turnout.scheduler.membership import Membership


class SchedulerContext:
    """In the `foreground`, someone is trying a DAG out, so its pools and its earlier runs need not exist."""

    def __init__(
        self,
        db: Database,
        dag_processes: DagProcessPool,
        api: TaskApi,
        observer: Observer,
        on_trouble: Callable[[str], object],
        *,
        foreground: bool = False,
    ) -> None:
        self.db, self.dag_processes, self.loop, self.api = db, dag_processes, dag_processes.loop, api
        self.observer, self.on_trouble, self.is_foreground = observer, on_trouble, foreground
        self.batch = WriteBatch(db)
        self.owner = owners.new_name("run" if foreground else SCHEDULER)
        self.consumers = Consumers(db, self.loop, self.owner, on_trouble)
        self.triggers = Triggers(self.batch, api.handle)
        self.callbacks = CallbackLimit(parallelism := settings.integer("core", "parallelism"))
        self.usage = Usage(parallelism, pools.by_name(db), strict_pools=not foreground)
        self.past_waits = None if foreground else DependsOnPastWaits(self.loop)
        self.paused_dags: set[str] = set()
        self.max_map_length = settings.integer("core", "max_map_length")
        uses_workers = not foreground and _uses_workers()
        self.local = LocalExecutor(dag_processes, self.batch, api, self._new_shipper(uses_workers))
        # In the order in which they adopt a run's tasks. The local one is last, since it takes all that are left.
        self.executors: list[Executor] = [self.local]
        self.membership: Membership | None = None
        self._default_executor: Executor = self.local
        self._logs = str(settings.path("logging", "base_log_folder"))
        # A service has given its own warning when it started.
        for warning in ignored_settings.warnings(foreground=True) if foreground else ():
            on_trouble(warning)
        if db.is_shared:
            self._set_up_cluster(uses_workers)
        elif uses_workers:
            raise UserError("CeleryExecutor needs PostgreSQL. Set [database] sql_alchemy_conn.")

    def executor_for(self, task: TaskSpec) -> Executor:
        return self._default_executor

    @contextlib.contextmanager
    def serving(self, on_wake: Mapping[str, Callback]) -> Iterator[None]:
        """Inside, this process is a living owner, and others can wake it by each of these names."""
        with contextlib.ExitStack() as stack:
            for executor in self.executors:
                stack.callback(executor.close)
            if self.membership:
                stack.enter_context(self.membership.joined(on_wake))
            else:
                for name, callback in on_wake.items():
                    stack.enter_context(pipes.reading(name, self.loop, callback))
            stack.enter_context(self.consumers.running())
            yield

    def log_path(self, run: RunRecord, key: TaskKey | None, try_number: int) -> str:
        return os.path.join(self._logs, log_name(run.dag_id, run.run_id, key, try_number))

    def ship_log(self, run: RunRecord, key: TaskKey | None, try_number: int) -> Callable[[], None]:
        return self.local.ship_log(run, key, try_number)

    def _new_shipper(self, uses_workers: bool) -> "LogShipper | None":
        if not (uses_workers or settings.flag("logging", "remote_logging")):
            return None
        from turnout.executors.logs.shipping import LogShipper

        return LogShipper(self.db, self.loop, self.owner, self.on_trouble)

    def _set_up_cluster(self, uses_workers: bool) -> None:
        # Imported here, so that a start on SQLite does not pay for them.
        from turnout.executors.remote.executor import RemoteExecutor
        from turnout.scheduler.membership import Membership

        db, loop, batch, transport = self.db, self.loop, self.batch, None
        if uses_workers:
            from turnout.executors.remote.celery import CeleryTransport

            transport = CeleryTransport(lambda message: loop.post(partial(self.on_trouble, message)))
        remote = RemoteExecutor(db, loop, batch, self.owner, dag_sources.default(), transport)
        self.executors.insert(0, remote)
        self._default_executor = remote if uses_workers else self.local
        self.membership = Membership(db, loop, self.usage, self.owner, remote, self.on_trouble, uses_workers)


def _uses_workers() -> bool:
    executor = ignored_settings.executors()[0]
    if executor not in ("CeleryExecutor", "LocalExecutor", "SequentialExecutor"):
        raise UserError(f"[core] executor is {executor}. Turnout has LocalExecutor and CeleryExecutor.")
    return executor == "CeleryExecutor"

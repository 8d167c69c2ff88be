"""What all runs of one scheduler share."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from turnout import settings
from turnout.control import owners
from turnout.control.status_files import StatusFiles
from turnout.core.errors import UserError
from turnout.core.limits import Usage
from turnout.core.log_names import log_name
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import TaskKey
from turnout.processes.dag_processes import DagProcessPool
from turnout.scheduler import ignored_settings
from turnout.scheduler.depends_on_past import DependsOnPastWaits
from turnout.scheduler.observer import Observer
from turnout.scheduler.triggers import Triggers
from turnout.store import pools
from turnout.store.db.database import Database
from turnout.store.write_batch import WriteBatch

if TYPE_CHECKING:
    from turnout.scheduler.membership import Cluster
    from turnout.scheduler.run_driver import RunDriver


class SchedulerContext:
    """A run in the `foreground` is someone trying a DAG out. It needs neither its pools nor its past to exist."""

    def __init__(self, db: Database, hosts: DagProcessPool, observer: Observer, *, foreground: bool = False) -> None:
        self.db = db
        self.batch = WriteBatch(db)
        self.dag_processes = hosts
        self.loop = hosts.loop
        self.observer = observer
        self.owner = owners.new_name("run" if foreground else SCHEDULER)
        self.answer = hosts.answer
        self.triggers = Triggers(self.batch, self.answer)
        self.receipts = StatusFiles()
        self.usage = Usage(settings.integer("core", "parallelism"), pools.by_name(db), strict_pools=not foreground)
        self.pasts = None if foreground else DependsOnPastWaits(self.loop)
        self.paused_dags: set[str] = set()
        # By their ids: the runs that may have something to start. The others cost nothing while they wait.
        self.stirred: dict[int, RunDriver] = {}
        self.max_map_length = settings.integer("core", "max_map_length")
        self.cleanup_seconds = settings.number("core", "killed_task_cleanup_time")
        self.callback_seconds = settings.number("turnout", "callback_timeout")
        self._logs = str(settings.path("logging", "base_log_folder"))
        self.cluster: Cluster | None = None
        uses_workers = not foreground and _uses_workers()
        for warning in ignored_settings.warnings(uses_workers=uses_workers, foreground=foreground):
            observer.trouble(warning)
        if db.is_shared:
            from turnout.scheduler import membership

            self.cluster = membership.Cluster(self, uses_workers=uses_workers)
        elif uses_workers:
            raise UserError("CeleryExecutor needs PostgreSQL. Set [database] sql_alchemy_conn.")

    def log_path(self, run: RunRecord, key: TaskKey | None, try_number: int) -> str:
        return os.path.join(self._logs, log_name(run.dag_id, run.run_id, key, try_number))

    def sharing_log(self, run: RunRecord, key: TaskKey | None, try_number: int) -> Callable[[], None]:
        """With workers, what callbacks and triggers write here must join the rest. Call the result at their end."""
        if not self.cluster or not (shipper := self.cluster.shipper):
            return lambda: None
        segment = shipper.follow(run.id, log_name(run.dag_id, run.run_id, key, try_number))

        def close() -> None:
            self.batch.include(partial(shipper.ship_rest, segment))
            self.batch.after_commit(partial(shipper.release, segment))

        return close


def _uses_workers() -> bool:
    # Airflow takes a list, whose first is the default, and each may be a class's whole path.
    executor = settings.text("core", "executor").partition(",")[0].strip().rpartition(".")[2]
    if executor not in ("CeleryExecutor", "LocalExecutor", "SequentialExecutor"):
        raise UserError(f"[core] executor is {executor}. Turnout has LocalExecutor and CeleryExecutor.")
    return executor == "CeleryExecutor"

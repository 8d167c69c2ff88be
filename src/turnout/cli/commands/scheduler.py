"""`turnout scheduler`."""

import contextlib
import itertools
import logging
import time
from collections.abc import Sequence
from functools import partial

import click

from turnout import settings
from turnout.analysis import summary
from turnout.analysis.wording import brief
from turnout.cli import daemon, options
from turnout.control import owners
from turnout.core.events import Change
from turnout.core.reasons import Stopping
from turnout.core.records import RunRecord
from turnout.core.run import RunStateMachine
from turnout.core.states import RunState, TaskState
from turnout.operations.workspace import Workspace
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.daemon import Scheduler
from turnout.scheduler.observer import Observer
from turnout.store.db.database import Database, DatabaseUnavailable, LeaseLost

log = logging.getLogger("turnout.scheduler")


class _Logged(Observer):
    """A line when a run starts, when it ends, and when a try fails. At the level DEBUG, one for every change."""

    def changed(self, record: RunRecord, run: RunStateMachine, changes: Sequence[Change]) -> None:
        for change in changes:
            if not change.key and change.state.finished:
                log.info("%s", click.unstyle(summary.verdict(record, list(run.table))))
            elif isinstance(change.reason, Stopping):
                log.info("%s %s is stopping: %s", record.dag_id, record.run_id, brief(change.reason))
            elif change.state is RunState.RUNNING:
                log.info("%s %s has started.", record.dag_id, record.run_id)
            elif change.key:
                level = logging.WARNING if change.state in (TaskState.FAILED, TaskState.UP_FOR_RETRY) else logging.DEBUG
                if log.isEnabledFor(level):
                    why = brief(change.reason)
                    log.log(level, "%s %s: %s is %s: %s", record.dag_id, record.run_id, change.key, change.state, why)


@click.command()
@click.option("-n", "--num-runs", type=int, default=-1, help="Exit after having had nothing to do this many times.")
@daemon.service_options
@options.accepted("-s", "--skip-serve-logs", is_flag=True)
@options.bundle
@options.folder
@options.verbose
def scheduler(num_runs: int, service: daemon.ServiceOptions) -> None:
    """Watch the DAGs folder, and run what is due or triggered.

    When it is stopped, running tasks go on, and the next scheduler takes them up.
    """
    with owners.only_scheduler() as announce, daemon.running("scheduler", service):
        announce()
        daemon.log_to(service.log_file, {"turnout": settings.log_level()})
        while True:
            try:
                return _serve(num_runs)
            except LeaseLost as lost:
                log.error("%s Starting afresh from what is stored. Running tasks go on.", lost)
                _await_database()


def _serve(num_runs: int) -> None:
    with Workspace() as workspace:
        idle_times = itertools.count(1)

        def has_idled_enough() -> bool:
            if num_runs > 0:
                workspace.loop.wake_in(1)
            return 0 < num_runs <= next(idle_times)

        on_trouble = partial(log.error, "%s")
        context = SchedulerContext(workspace.db, workspace.dag_processes, workspace.api, _Logged(), on_trouble)
        Scheduler(context).serve(has_idled_enough)


def _await_database() -> None:
    while True:
        with contextlib.suppress(DatabaseUnavailable), Database():
            return
        time.sleep(0.5)

"""`turnout scheduler`."""

import itertools
import logging
from collections.abc import Sequence
from functools import partial

import click

from turnout import interpreters, settings
from turnout.analysis import summary
from turnout.analysis.wording import brief
from turnout.cli import daemon, options
from turnout.control import owners
from turnout.core.events import Change
from turnout.core.machine.run import RunStateMachine
from turnout.core.reasons import GroupRetried, Stopping
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState
from turnout.operations.workspace import Workspace
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.daemon import Scheduler
from turnout.scheduler.observer import Observer
from turnout.store.db import address
from turnout.store.db.database import DatabaseUnavailable, LeaseLost

log = logging.getLogger("turnout.scheduler")


class _Logged(Observer):
    """A line when a run starts, when it ends, and when a try fails. At the level DEBUG, one for every change."""

    def changed(self, record: RunRecord, run: RunStateMachine, changes: Sequence[Change]) -> None:
        for change in changes:
            about: dict[str, object] = {"dag_id": record.dag_id, "run_id": record.run_id, "state": change.state}
            if not change.key and change.state.finished:
                log.info("%s", click.unstyle(summary.verdict(record, list(run.table))), extra=about)
            elif isinstance(change.reason, Stopping):
                log.info("%s %s is stopping: %s", record.dag_id, record.run_id, brief(change.reason), extra=about)
            elif change.state is RunState.RUNNING:
                log.info("%s %s has started.", record.dag_id, record.run_id, extra=about)
            elif isinstance(change.reason, GroupRetried) and change.key == change.reason.culprit:
                log.warning("%s %s: %s", record.dag_id, record.run_id, brief(change.reason), extra=about)
            elif change.key:
                level = logging.WARNING if change.state in (TaskState.FAILED, TaskState.UP_FOR_RETRY) else logging.DEBUG
                if log.isEnabledFor(level):
                    about |= {**change.key._asdict(), "try_number": change.try_number}
                    parts = record.dag_id, record.run_id, change.key, change.state, brief(change.reason)
                    log.log(level, "%s %s: %s is %s: %s", *parts, extra=about)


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
    interpreters.check(interpreters.default())
    with owners.only_scheduler() as announce, daemon.running("scheduler", service):
        announce()
        daemon.log_to(service.log_file, {"turnout": settings.log_level()})
        daemon.warn_of_settings(log)
        daemon.await_database(log)
        while True:
            try:
                return _serve(num_runs)
            except (LeaseLost, DatabaseUnavailable) as lost:
                if isinstance(lost, DatabaseUnavailable) and not (lost.is_transient and address.postgres_url()):
                    raise
                log.error("%s Starting afresh from what is stored. Running tasks go on.", lost)
                daemon.await_database(log, has_worked=True)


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

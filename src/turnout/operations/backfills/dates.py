"""The dates that a backfill is for."""

import time

from turnout import settings
from turnout.control.create_run import queued_run
from turnout.core.errors import UserError
from turnout.core.records import RunRecord, iso
from turnout.core.timetables import Continuous, Never, Once, Plan, Schedule, Window
from turnout.operations.dags import timetables
from turnout.operations.workspace import Workspace
from turnout.runner.ipc.protocol import AskTimetable
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.store.versions import Version


def repeats(schedule: Schedule) -> bool:
    return not isinstance(schedule, Never | Once | Continuous)


def plans(workspace: Workspace, version: Version, since: float, until: float, *, backwards: bool) -> list[Plan]:
    """Returns the intervals whose logical dates are from `since` to `until`, both included, in the order of running.

    The DAG's own start and end dates do not limit a backfill, but no interval lies in the future.
    """
    graph, most = version.graph, settings.integer("turnout", "max_backfill_runs")
    if not repeats(graph.schedule):
        fix = f"To run it for one date: turnout dags trigger {graph.dag_id} -l DATE"
        raise UserError(f"{graph.dag_id} has no repeating schedule, so it has no dates to fill. {fix}")
    if since > until:
        raise UserError(f"The first date, {iso(since)}, is after the last, {iso(until)}.")
    if backwards and depends_on_past(version):
        raise UserError(f"{graph.dag_id} cannot be filled backwards, since tasks of it depend on their past.")
    now = time.time()
    work = AskTimetable(dag_id=graph.dag_id, most=most + 1, window=Window(since, min(until, now), True))
    planned = timetables.evaluate(workspace, graph, version.file, work).plans
    found = [plan for plan in planned if plan.run_after <= now]
    if len(found) > most:
        raise UserError(f"That is more than {most:,} runs. Split the range, or raise [turnout] max_backfill_runs.")
    if not found:
        raise UserError(f"The schedule of {graph.dag_id} has no past run from {iso(since)} to {iso(until)}.")
    return found[::-1] if backwards else found


def depends_on_past(version: Version) -> bool:
    return any(task.claim.depends_on_past or task.claim.wait_for_downstream for task in version.graph.tasks)


def existing(db: Database, dag_id: str, plan: Plan) -> RunRecord | None:
    return next(iter(runs.find(db, dag_id, at=plan.interval.start, limit=1)), None)


def new_run(db: Database, version: Version, plan: Plan, conf: str, user: str | None) -> RunRecord:
    """Builds the record of a run, and does not store it."""
    graph = version.graph
    run_id = f"backfill__{iso(plan.interval.start if graph.dialect == 2 else plan.run_after)}"
    if other := runs.get(db, graph.dag_id, run_id):
        raise UserError(
            f"{graph.dag_id} already has a run {run_id}, for another logical date: {iso(other.logical_date)}."
        )
    record = queued_run(graph.dag_id, version.id, run_id, plan, "backfill", "backfill")
    record.conf, record.user = conf, user
    return record

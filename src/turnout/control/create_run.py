"""Making a queued run."""

import getpass
import json
import time
from datetime import UTC, datetime
from typing import Any

from turnout.control import owners, run_deadlines
from turnout.control.run_request import RunRequest, check_run_id, refuse_reserved_id
from turnout.core import reasons, timetables
from turnout.core.errors import AlreadyExists, UserError
from turnout.core.params import conf_violations, with_integers
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.timetables import Interval, Plan
from turnout.secrets import masked_values
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.store.versions import Version


def trigger(
    db: Database, version: Version, request: RunRequest, interval: Interval | None = None
) -> tuple[RunRecord, bool]:
    """Queues a run for the scheduler. Also says whether one is running."""
    with db.transaction():
        if request.logical_date:
            _check_date_is_free(db, version.graph.dag_id, request.logical_date)
        record = create(db, version, request, SCHEDULER, interval)
    return record, owners.wake(SCHEDULER)


def create(
    db: Database, version: Version, request: RunRequest, owner: str, interval: Interval | None = None
) -> RunRecord:
    """Call it in a transaction."""
    dag_id, schedule = version.graph.dag_id, version.graph.schedule
    conf = checked_conf(version, request.conf or {}, request.conf_secrets or ())
    date, run_id = _date_and_id(db, dag_id, request, may_repeat=owner != SCHEDULER)
    # Tasks often pass their own run's id on to a DAG that only they start, and nothing else there can want it.
    if request.triggered_by != "operator" or not isinstance(schedule, timetables.Never):
        refuse_reserved_id(run_id)
    if earlier := runs.get(db, dag_id, run_id):
        other = "run id" if request.run_id else "logical date, or a run id"
        raise AlreadyExists(
            f"{dag_id} already has a run {run_id} (its state is {earlier.state}). Give another {other}."
        )
    at = date.timestamp()
    # The scheduler asks a custom timetable when the run begins.
    known = Interval(at, at) if isinstance(schedule, timetables.Custom) else timetables.manual_interval(schedule, at)
    plan = Plan(interval or known, request.run_after.timestamp() if request.run_after else time.time())
    record = queued_run(dag_id, version.id, run_id, plan, "manual", request.triggered_by)
    record.logical_date, record.conf, record.note = at, json.dumps(conf), request.note
    record.owner, record.user = owner, request.user or user()
    record.conf_secrets, record.reason = request.conf_secrets, reasons.Triggered(request.triggered_by, request.source)
    runs.add(db, record)
    run_deadlines.add(db, record, version.graph)
    return record


def checked_conf(version: Version, conf: dict[str, Any], secrets: tuple[str, ...] = ()) -> dict[str, Any]:
    """Returns the conf to store."""
    params = version.graph.params
    if problems := "; ".join(conf_violations(params, conf)):
        # A problem quotes its value, which may have come from an earlier run, and be hidden from this user.
        named = [text for _, text in masked_values.secrets_in(conf)]
        problems = masked_values.hidden(problems, also=[*secrets, *named])
        raise UserError(f"The conf does not suit the params of {version.graph.dag_id}: {problems}.")
    return {name: with_integers(each, params[name].schema) if name in params else each for name, each in conf.items()}


def date_of(request: RunRequest) -> datetime:
    now = datetime.now(UTC)
    return request.logical_date or (now if request.keeps_microseconds else now.replace(microsecond=0))


def _check_date_is_free(db: Database, dag_id: str, date: datetime) -> None:
    """Scripts count on this error to make a repeated call harmless."""
    for earlier in runs.find(db, dag_id, at=date.timestamp(), limit=1):
        raise AlreadyExists(
            f"{dag_id} already has a run for {date.isoformat()}: {earlier.run_id} (its state is {earlier.state}). "
            "Clear it, or give another logical date."
        )


def _date_and_id(db: Database, dag_id: str, request: RunRequest, may_repeat: bool) -> tuple[datetime, str]:
    date = date_of(request)
    if request.run_id is not None:
        return date, check_run_id(request.run_id)
    run_id = f"manual__{date.astimezone(UTC).isoformat()}"
    if not runs.get(db, dag_id, run_id):
        return date, run_id
    if not request.logical_date:
        exact = datetime.now(UTC)
        return exact, f"manual__{exact.isoformat()}"
    # Running the same date again is how people work on a DAG. Queuing it twice is a mistake.
    return date, f"{run_id}_{len(runs.find(db, dag_id, at=date.timestamp())) + 1}" if may_repeat else run_id


def user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # In a container, the user may have no name.
        return None


def queued_run(dag_id: str, version_id: int, run_id: str, plan: Plan, run_type: str, triggered_by: str) -> RunRecord:
    return RunRecord(
        dag_id=dag_id,
        run_id=run_id,
        version_id=version_id,
        run_type=run_type,
        reason=reasons.Triggered(triggered_by),
        logical_date=plan.interval.start,
        interval_start=plan.interval.start,
        interval_end=plan.interval.end,
        run_after=plan.run_after,
        queued_at=time.time(),
        triggered_by=triggered_by,
        owner=SCHEDULER,
    )

"""Making a run by hand."""

import getpass
import json
import time
from datetime import UTC, datetime

from turnout.core import reasons
from turnout.core.errors import Refusal
from turnout.core.params import conf_violations
from turnout.core.records import RunRecord
from turnout.operations.requests import RunRequest, check_run_id
from turnout.scheduler import owners
from turnout.store import runs
from turnout.store.database import Database
from turnout.store.versions import Version


def trigger(db: Database, version: Version, request: RunRequest) -> tuple[RunRecord, bool]:
    """Queues a run for the scheduler. Also says whether one is running."""
    with db.transaction():
        record = create(db, version, request, owners.SCHEDULER)
    return record, owners.wake(owners.SCHEDULER)


def create(db: Database, version: Version, request: RunRequest, owner: str) -> RunRecord:
    """Call it in a transaction."""
    dag_id, now = version.graph.dag_id, time.time()
    if problems := conf_violations(version.graph.params, request.conf or {}):
        raise Refusal(f"The conf does not suit the params of {dag_id}: {'; '.join(problems)}.")
    date, run_id = _date_and_id(db, dag_id, request, now, may_repeat=owner != owners.SCHEDULER)
    if earlier := runs.get(db, dag_id, run_id):
        other = "run id" if request.run_id else "logical date, or a run id"
        raise Refusal(f"{dag_id} already has a run {run_id} (its state is {earlier.state}). Give another {other}.")
    record = RunRecord(
        dag_id=dag_id,
        run_id=run_id,
        version_id=version.id,
        reason=reasons.Triggered(request.triggered_by),
        conf=json.dumps(request.conf or {}),
        logical_date=date.timestamp(),
        interval_start=date.timestamp(),
        interval_end=date.timestamp(),
        run_after=now,
        queued_at=now,
        triggered_by=request.triggered_by,
        user=_user(),
        owner=owner,
    )
    runs.add(db, record)
    return record


def _date_and_id(db: Database, dag_id: str, request: RunRequest, now: float, may_repeat: bool) -> tuple[datetime, str]:
    exact = datetime.fromtimestamp(now, UTC)
    date = request.logical_date or (exact if request.keeps_microseconds else exact.replace(microsecond=0))
    if request.run_id is not None:
        return date, check_run_id(request.run_id)
    run_id = f"manual__{date.astimezone(UTC).isoformat()}"
    if not runs.get(db, dag_id, run_id):
        return date, run_id
    if not request.logical_date:
        return exact, f"manual__{exact.isoformat()}"
    # Running the same date again is how people work on a DAG. Queuing it twice is a mistake.
    return date, f"{run_id}_{len(runs.find(db, dag_id, at=date.timestamp())) + 1}" if may_repeat else run_id


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # In a container, the user may have no name.
        return None

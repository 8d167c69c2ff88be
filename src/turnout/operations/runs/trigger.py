"""Triggering a run."""

from turnout.control import create_run
from turnout.control.run_request import RunRequest
from turnout.core.access.permissions import Permission
from turnout.core.errors import UserError
from turnout.core.records import RunRecord
from turnout.core.timetables import Interval
from turnout.core.values import MASK
from turnout.operations import repeats
from turnout.operations.actor import Actor
from turnout.operations.dags import stored
from turnout.secrets import masked_values
from turnout.store import versions
from turnout.store.db.database import Database


def trigger(
    actor: Actor, db: Database, dag_id: str, request: RunRequest, interval: Interval | None = None
) -> tuple[RunRecord, bool]:
    """Queues a run for the scheduler. Returns the run, and whether a scheduler is running.

    While the DAG's file does not load, the run uses the last version that did, as a scheduled one does.
    """
    actor.require(Permission.CREATE_RUNS, dag_id)
    dag = stored.active_dag(db, dag_id)
    refuse_masked_conf(actor, request.conf)
    version = versions.load(db, dag.version_id)
    run, has_scheduler = create_run.trigger(db, version, request._replace(user=actor.name), interval)
    actor.audit(db, "triggered a run", dag_id, run.run_id)
    return run, has_scheduler


def trigger_once(
    actor: Actor, db: Database, dag_id: str, request: RunRequest, key: str | None, interval: Interval | None = None
) -> RunRecord:
    """The same request with the same key gives the run that it made before."""
    made: list[RunRecord] = []

    def make() -> str:
        made.append(trigger(actor, db, dag_id, request, interval)[0])
        return made[0].run_id

    run_id = repeats.once(actor, db, key, (dag_id, request, interval), make)
    return made[0] if made else stored.run(db, dag_id, run_id)


def refuse_masked_conf(actor: Actor, conf: object) -> None:
    for name, text in masked_values.secrets_in(conf) if actor.source.refuses_masked_conf else ():
        if text == MASK:
            raise UserError(f"The conf has {text} under {name!r}, which only hides a secret. Give the value itself.")

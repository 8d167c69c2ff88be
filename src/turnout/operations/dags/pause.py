"""Pausing and unpausing a DAG."""

from turnout.control import owners
from turnout.core.access.permissions import Permission
from turnout.core.records import SCHEDULER
from turnout.operations.actor import Actor
from turnout.operations.dags import stored
from turnout.store import dags, versions
from turnout.store.db.database import Database


def set_paused(actor: Actor, db: Database, dag_id: str, paused: bool) -> None:
    """While a DAG is paused, its running tasks go on and no other starts. Its subdags are paused with it."""
    actor.require(Permission.EDIT, dag_id)
    with db.transaction():
        for each in with_subdags(db, dag_id):
            dags.set_paused(db, each, paused)
        actor.audit(db, "paused the DAG" if paused else "unpaused the DAG", dag_id)
    owners.wake(SCHEDULER)


def set_paused_if_changed(actor: Actor, db: Database, dag_id: str, paused: bool) -> None:
    if stored.dag(db, dag_id).is_paused != paused:
        set_paused(actor, db, dag_id, paused)


def with_subdags(db: Database, dag_id: str) -> list[str]:
    tasks = versions.load(db, dag.version_id).graph.tasks if (dag := dags.get(db, dag_id)) else ()
    return [dag_id, *(each for task in tasks if task.subdag for each in with_subdags(db, task.subdag))]

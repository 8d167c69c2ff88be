"""Pausing and unpausing a DAG."""

from turnout.control import owners
from turnout.core.records import SCHEDULER
from turnout.store import dags, versions
from turnout.store.db.database import Database


def set_paused(db: Database, dag_id: str, paused: bool) -> None:
    """Tasks that are running go on. No other starts while the DAG is paused. Its subdags follow it."""
    with db.transaction():
        for each in with_subdags(db, dag_id):
            dags.set_paused(db, each, paused)
    owners.wake(SCHEDULER)


def with_subdags(db: Database, dag_id: str) -> list[str]:
    tasks = versions.load(db, dag.version_id).graph.tasks if (dag := dags.get(db, dag_id)) else ()
    return [dag_id, *(each for task in tasks if task.subdag for each in with_subdags(db, task.subdag))]

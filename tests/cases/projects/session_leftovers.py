"""Writes that a task never commits are stored unless it closes its session, and a task skips the next by hand."""

from datetime import datetime
from airflow import DAG, settings
from airflow.decorators import task
from airflow.models import Variable
from airflow.utils.session import create_session


@task
def forgets():
    session = settings.Session()
    session.add(Variable(key="left_open", val="1"))


@task
def closes():
    session = settings.Session()
    session.add(Variable(key="closed", val="1"))
    session.flush()
    session.close()


@task
def silent():
    settings.Session().query(Variable).filter_by(key="left_open").update({"description": "d"})


@task
def skip_next(dag_run=None):
    dag_run.get_task_instance("victim").set_state("skipped")


@task(trigger_rule="all_done")
def look(dag_run=None):
    with create_session() as s:
        found = sorted(
            [v.key, v.description] for v in s.query(Variable).filter(Variable.key.in_(["left_open", "closed"]))
        )
        s.query(Variable).filter_by(key="left_open").delete()
    return [found, {t.task_id: t.state for t in dag_run.get_task_instances()}]


with DAG("session_leftovers", start_date=datetime(2024, 1, 1), schedule_interval=None):
    (
        forgets()
        >> closes()
        >> silent()
        >> skip_next()
        >> task(lambda: 1, task_id="victim")()
        >> task(lambda: 1, task_id="below")()
        >> look()
    )

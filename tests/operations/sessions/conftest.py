"""tests/environments also runs some of these files with SQLAlchemy 1.4, where the store cannot be imported."""

from datetime import UTC, datetime

import pytest
from airflow.sdk import DAG, Asset, task
from airflow.settings import Session

DAYS = [datetime(2026, 3, day, 6, 30, 0, 250_000, UTC) for day in (1, 2, 3)]


@pytest.fixture
def session(each_database):
    yield Session()
    Session.remove()


@pytest.fixture
def sales(session):
    """A DAG with three runs that have ended, of which the second failed."""
    with DAG("sales", tags=["money", "daily"], description="Sums up.", params={"bad": False}) as dag:

        @task(pool_slots=2, queue="big", outlets=[Asset("s3://orders", extra={"team": "a"})])
        def extract(ti, params):
            ti.xcom_push("rows", (1, 2))
            if params["bad"]:
                raise ValueError("on purpose")
            return ti.logical_date.day

        @task
        def load(day):
            return day

        load(extract())
    for day in DAYS:
        dag.test(logical_date=day, run_conf={"bad": day.day == 2})
    dag.days = DAYS
    return dag

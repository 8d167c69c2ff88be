from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pendulum
import pytest
from airflow import DAG
from airflow.operators.empty import EmptyOperator
from airflow.operators.latest_only import LatestOnlyOperator
from harness import DATE

from turnout.sdk import dates

MIDNIGHT = pendulum.datetime(2026, 2, 14)


@pytest.mark.parametrize(
    ("schedule", "days_covered", "hours_late", "goes_on"),
    [
        ({"schedule": "@daily"}, 0, 23, True),
        ({"schedule": "@daily"}, 0, 25, False),
        ({"schedule_interval": "@daily"}, 1, 23, True),
        ({"schedule_interval": "@daily"}, 1, 25, False),
        ({"schedule_interval": timedelta(days=1)}, 1, 23, True),
        ({"schedule_interval": timedelta(days=1)}, 1, 25, False),
        ({"schedule": "@once"}, 0, 999, True),
    ],
)
def test_a_scheduled_run_goes_on_until_the_next_is_due(monkeypatch, schedule, days_covered, hours_late, goes_on):
    with DAG("latest", start_date=datetime(2026, 1, 1, tzinfo=UTC), **schedule) as dag:
        latest = LatestOnlyOperator(task_id="latest")
        latest >> EmptyOperator(task_id="publish")
    monkeypatch.setattr(dates, "utcnow", lambda: MIDNIGHT.add(hours=hours_late))
    context = {
        "dag": dag,
        "dag_run": SimpleNamespace(external_trigger=False),
        "data_interval_start": MIDNIGHT.subtract(days=days_covered),
        "data_interval_end": MIDNIGHT,
    }
    assert latest.choose_branch(context) == (["publish"] if goes_on else [])


def test_a_manual_run_goes_on_however_old(turnout):
    source = """
        from airflow.operators.empty import EmptyOperator
        from airflow.operators.latest_only import LatestOnlyOperator

        with DAG("latest", schedule="@hourly", start_date=datetime(2026, 1, 1)):
            LatestOnlyOperator(task_id="latest") >> EmptyOperator(task_id="publish")
    """
    assert turnout.run(source, "--logical-date", DATE).states == {"latest": "success", "publish": "success"}

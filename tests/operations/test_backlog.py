"""Unpausing says how many runs it starts, and that many then start."""

import json

import pytest

pytestmark = pytest.mark.deployment

DAGS = """
from airflow.sdk import Asset
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable

class Workdays(Timetable):
    def infer_manual_data_interval(self, run_after):
        return DataInterval.exact(run_after)

    def next_dagrun_info(self, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        day = last.end.add(days=1) if last else restriction.earliest
        while day.weekday() > 4:
            day = day.add(days=1)
        return DagRunInfo.exact(day) if day <= restriction.latest else None

def paused(dag_id, **arguments):
    with DAG(dag_id, is_paused_upon_creation=True, start_date=datetime(2024, 1, 1), **arguments):
        noting("only")

paused("d_days", schedule="@daily", catchup=True, end_date=datetime(2024, 1, 5), max_active_runs=2)
paused("d_latest", schedule="0 0 1 1 *", catchup=False)
paused("d_own", schedule=Workdays(), catchup=False, end_date=datetime(2024, 1, 8))
paused("d_fed", schedule=[Asset("orders")])
paused("d_none")
"""


def test_the_runs_that_are_announced_are_those_that_start(turnout):
    turnout.add_dag(DAGS)
    turnout("dags", "unpause", "d_fed")
    turnout("assets", "post-event", "--name", "orders")
    turnout("dags", "pause", "d_fed")
    turnout("backfill", "create", "--dag-id", "d_days", "--from-date", "2024-01-01", "--to-date", "2024-01-01")
    turnout.trigger("r", "d_days")

    said = turnout("dags", "unpause", "d_", "--treat-dag-id-as-regex", "--dry-run").stderr
    assert "d_days starts 4 scheduled runs (from 2024-01-02T00:00:00+00:00) and 2 queued runs, 2 at a time." in said
    assert "d_fed starts 1 run for the asset events that it has had." in said
    assert "d_none starts no run now." in said
    rows = turnout.rows("dags", "unpause", "d_", "--treat-dag-id-as-regex", "-y")
    announced = {row["dag_id"]: int(row["runs_to_start"]) for row in rows}
    assert announced == {"d_days": 6, "d_latest": 1, "d_own": 6, "d_fed": 1, "d_none": 0}

    turnout("scheduler", "-n", 1)
    assert {dag_id: list(turnout.runs(dag_id).values()) for dag_id in announced} == {
        dag_id: ["success"] * count for dag_id, count in announced.items()
    }


def test_years_of_minutes_are_counted_and_a_broken_timetable_is_named(turnout):
    turnout.add_dag("""
        from airflow.timetables.base import Timetable

        class Broken(Timetable):
            def next_dagrun_info(self, **_):
                raise KeyError("no calendar")

        dates = {"start_date": datetime(2019, 1, 1), "end_date": datetime(2023, 1, 1), "catchup": True}
        for name, schedule in {"cron": "* * * * *", "delta": timedelta(minutes=1), "own": Broken()}.items():
            with DAG(f"d_{name}", schedule=schedule, is_paused_upon_creation=True, **dates):
                noting("only")
    """)
    done = turnout("dags", "unpause", "d_", "--treat-dag-id-as-regex", "-y", "-o", "json")
    minutes = (4 * 365 + 1) * 24 * 60 + 1
    assert [row["runs_to_start"] for row in json.loads(done.stdout)] == [str(minutes), str(minutes), None]
    assert f"d_cron starts about {minutes:,} scheduled runs" in done.stderr
    assert (
        "d_own starts an unknown number of scheduled runs.\nThe timetable of d_own failed with KeyError" in done.stderr
    )

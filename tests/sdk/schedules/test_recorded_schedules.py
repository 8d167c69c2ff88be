"""The runs that Airflow 2 and 3 were recorded making."""

import json
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from airflow.sdk import DAG
from harness import ROOT

from turnout.core.records import iso
from turnout.core.timetables import next_run

ROWS = json.loads((ROOT / "tests/cases/schedules.json").read_text())["rows"]
RUNS_PER_ROW = 6

every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['airflow']} {row['note']}")


def dag_of(row):
    schedule = timedelta(**row["schedule"]) if isinstance(row["schedule"], dict) else row["schedule"]
    return DAG(
        "scheduled",
        start_date=datetime.fromisoformat(row["start_date"]).astimezone(ZoneInfo(row["timezone"])),
        end_date=row["end_date"] and datetime.fromisoformat(row["end_date"]),
        catchup=row["catchup"],
        **{"schedule_interval" if row["airflow"].startswith("2") else "schedule": schedule},
    )


def recorded(plan):
    start, end = map(iso, plan.interval)
    return {
        "logical_date": start,
        "data_interval_start": start,
        "data_interval_end": end,
        "run_after": iso(plan.run_after),
    }


@every_row
def test_the_stored_graph_gives_the_recorded_runs(row, stored):
    graph = stored(dag_of(row))
    runs, last, now = [], None, datetime.fromisoformat(row["now"]).timestamp()
    while len(runs) < RUNS_PER_ROW and (plan := next_run(graph.schedule, graph.window, last, now)):
        runs.append(recorded(plan))
        last, now = plan.interval, max(now, plan.run_after)
    assert runs == row["runs"]


@every_row
def test_the_timetable_gives_the_recorded_runs(row, monkeypatch):
    dag = dag_of(row)
    runs, info, now = [], None, datetime.fromisoformat(row["now"]).timestamp()
    monkeypatch.setattr(time, "time", lambda: now)
    while len(runs) < RUNS_PER_ROW and (info := dag.next_dagrun_info(info and info.data_interval)):
        runs.append(recorded(info.in_seconds()))
        now = max(now, info.run_after.timestamp())
    assert type(dag.timetable).__name__ == row["timetable"]
    assert runs == row["runs"]

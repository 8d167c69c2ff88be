"""Backfills: queued for the scheduler, and in Airflow 2's form, run on the spot."""

import json

import pytest
from harness import wait_until

pytestmark = pytest.mark.deployment

DAILY = """
    with DAG("d", schedule="@daily", start_date=datetime(2020, 1, 1)):
        @task
        def load(ds):
            if (SHARED / ds).exists():
                raise ValueError("bad day")
            gate(ds)

        load()
"""
DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]
CREATE = ["backfill", "create", "--dag-id", "d", "--from-date", DAYS[0], "--to-date", DAYS[-1]]


def prepare(turnout):
    turnout.set("scheduler", "use_job_schedule", False)
    turnout.add_dag(DAILY)


def test_a_dry_run_makes_nothing(turnout):
    prepare(turnout)
    assert [row["logical_date"][:10] for row in turnout.rows(*CREATE, "--dry-run")] == DAYS
    assert turnout.runs() == {}


def test_backwards_one_at_a_time_and_then_only_what_failed(turnout):
    prepare(turnout)
    (turnout.shared / DAYS[1]).touch()
    turnout.open()
    turnout.scheduler()
    done = turnout(*CREATE, "--run-backwards", "--max-active-runs", 1, "--wait", "-o", "json", exits=1)
    assert [(row["success"], row["failed"]) for row in json.loads(done.stdout)] == [("2", "1")]
    assert turnout.notes == [DAYS[2], DAYS[0]]

    (turnout.shared / DAYS[1]).unlink()
    turnout(*CREATE, "--reprocess-behavior", "failed", "--wait")

    assert turnout.notes[2:] == [DAYS[1]]
    assert list(turnout.runs().values()) == ["success"] * 3


def test_pausing_and_cancelling(turnout):
    prepare(turnout)
    turnout.scheduler()
    (backfill,) = turnout.rows(*CREATE, "--max-active-runs", 1)
    turnout.reached(DAYS[0])
    turnout("backfill", "pause", backfill["id"])
    turnout.open(DAYS[0])
    turnout.succeeded(1)
    turnout.settle()
    assert turnout.notes == DAYS[:1]

    turnout("backfill", "unpause", backfill["id"])
    turnout.reached(DAYS[1])
    turnout("backfill", "cancel", backfill["id"])
    turnout.open()

    wait_until(lambda: list(turnout.runs().values()) == ["success", "success", "failed"])
    assert turnout.notes == DAYS[:2]


def test_too_many_runs_are_refused(turnout):
    prepare(turnout)
    turnout.set("turnout", "max_backfill_runs", 2)
    assert "max_backfill_runs" in turnout(*CREATE, exits=1).stderr
    assert turnout.runs() == {}


def test_airflow_2s_form_needs_no_scheduler(turnout):
    prepare(turnout)
    turnout.open()
    (turnout.shared / DAYS[1]).touch()
    command = ["dags", "backfill", "d", "-s", DAYS[0], "-e", DAYS[-1]]
    assert "[3 of 3]" in turnout(*command, "--continue-on-failures", exits=1).stdout
    (turnout.shared / DAYS[1]).unlink()
    turnout(*command, "--rerun-failed-tasks")
    assert sorted(turnout.notes) == DAYS


def test_some_tasks_of_a_draft_then_again_and_then_the_rest(turnout):
    source = """
        with DAG("d", schedule="@daily", start_date=datetime(2020, 1, 1)):
            task(lambda: note("extract") or (SHARED / "data").read_text(), task_id="extract")() >> noting("publish")
    """
    turnout.add_dag(source.replace('"extract") or', '"deployed") or'))
    turnout("dags", "list")
    command = ["dags", "backfill", "d", "-s", DAYS[0], "-S", turnout.write(source, "draft.py")]
    turnout(*command, "-t", "extract", exits=1)
    (turnout.shared / "data").touch()
    turnout(*command, "-t", "extract", "--rerun-failed-tasks")
    assert turnout.notes == ["extract", "extract"]
    turnout(*command)
    assert turnout.notes == ["extract", "extract", "publish"]


def test_cancelling_leaves_the_days_that_had_not_restarted_as_they_were(turnout):
    prepare(turnout)
    turnout.add_dag(DAILY.replace("gate(ds)", "gate(ds)\n            return ds"))
    turnout.open()
    turnout.scheduler()
    turnout(*CREATE, "--wait")
    (turnout.shared / "every.open").unlink()

    def later_days():
        of_runs = {"runs": "id", "tasks": "run", "xcoms": "run"}
        return [turnout.sql(f"SELECT * FROM turnout_{table} WHERE {run} IN (2, 3)") for table, run in of_runs.items()]

    before = later_days()
    again = ["--to-date", "2024-01-04", "--reprocess-behavior", "completed", "--max-active-runs", 1]
    waiting = turnout.start(*CREATE, *again, "--dag-run-conf", '{"new": 1}', "--wait")
    wait_until(lambda: turnout.notes.count(DAYS[0]) == 2)

    assert turnout("backfill", "cancel", 2).stdout == "Cancelled 3 run(s).\n"

    turnout.open()
    assert waiting.wait() == 1
    assert all(before) and later_days() == before
    assert list(turnout.runs().values()) == ["success", "success", "success", "failed"]
    assert turnout.sql("SELECT conf FROM turnout_runs WHERE id = 1") == [('{"new": 1}',)]
    assert "cancelled the backfill 2" in turnout("why", "d", "--run", "2024-01-04").stdout

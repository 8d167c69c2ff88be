"""Runs that the scheduler makes by itself: from schedules, from assets, and for other DAGs."""

import pytest
from harness import wait_until

pytestmark = pytest.mark.deployment

THREE_DAYS = "schedule='@daily', start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 3), catchup=True"
IDS = [f"scheduled__2024-01-0{day}T00:00:00+00:00" for day in (1, 2, 3)]


def test_catching_up_in_both_dialects(turnout):
    turnout.add_dag(f"""
        @task
        def report(dag, ds, data_interval_end):
            note(f"{{dag.dag_id}} {{ds}} {{data_interval_end.day}}")

        with DAG("d", {THREE_DAYS}):
            report()
        with DAG("old", schedule_interval="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 2)):
            report()
    """)
    turnout.scheduler()
    assert turnout.succeeded(3) == IDS
    assert turnout.succeeded(2, "old") == IDS[:2]
    assert sorted(turnout.notes) == [
        *(f"d 2024-01-0{day} {day}" for day in (1, 2, 3)),
        *(f"old 2024-01-0{day} {day + 1}" for day in (1, 2)),
    ]


def test_a_schedule_fires_as_time_passes_and_only_while_unpaused(turnout):
    turnout.set("core", "dags_are_paused_at_creation", True)
    turnout.add_dag("with DAG('d', schedule=timedelta(seconds=1), start_date=datetime(2024, 1, 1)):\n    noting('t')")
    turnout.scheduler()
    turnout.settle()
    assert turnout.runs() == {}

    assert "Unpaused d." in turnout("dags", "unpause", "d").stderr
    turnout.succeeded(3)
    turnout("dags", "pause", "d")
    made = set(turnout.runs())
    turnout.settle()

    assert set(turnout.runs()) == made
    assert not any("2024" in run_id for run_id in made)


def test_deleted_runs_do_not_come_back(turnout):
    turnout.add_dag(f"with DAG('d', {THREE_DAYS}):\n    noting('t')")
    scheduler = turnout.scheduler()
    turnout.succeeded(3)
    turnout("db", "clean", "--clean-before-timestamp", "2999-01-01", "-y")
    scheduler.terminate()
    scheduler.wait()
    turnout.scheduler()
    turnout.settle()
    assert turnout.notes == ["t"] * 3


def test_a_timetable_of_the_users_own(turnout):
    turnout.add_dag("""
        import pendulum
        from airflow.timetables.base import DagRunInfo, DataInterval, Timetable

        class Paydays(Timetable):
            def next_dagrun_info(self, *, last_automated_data_interval, restriction):
                month = last_automated_data_interval.end.month + 1 if last_automated_data_interval else 1
                return DagRunInfo.exact(pendulum.datetime(2024, month, 25)) if month < 3 else None

            def infer_manual_data_interval(self, *, run_after):
                return DataInterval(pendulum.datetime(2020, 5, 5), run_after)

        with DAG("d", schedule=Paydays(), start_date=datetime(2024, 1, 1), catchup=True):
            task(lambda data_interval_start: note(data_interval_start.date()), task_id="t")()
    """)
    turnout.scheduler()
    turnout.succeeded(2)
    turnout.trigger("r", "d", "--wait")
    assert sorted(turnout.notes) == ["2020-05-05", "2024-01-25", "2024-02-25"]


def test_timetables_are_asked_in_turn_and_again_when_edited(turnout):
    source = """
        import pendulum
        from airflow.timetables.base import DagRunInfo, Timetable

        class Once(Timetable):
            def next_dagrun_info(self, *, last_automated_data_interval, restriction):
                note("asked")
                return None if last_automated_data_interval else DagRunInfo.exact(pendulum.datetime(YEAR, 1, 1))

        for name in "abc":
            with DAG(name, schedule=Once(), start_date=datetime(2024, 1, 1), catchup=True):
                noting("t")
    """
    turnout.set("dag_processor", "parsing_processes", 1)
    turnout.add_dag(source.replace("YEAR", "2999"))
    turnout.scheduler()
    wait_until(lambda: turnout.notes.count("asked") >= 3)
    turnout.add_dag(source.replace("YEAR", "2025"))
    assert [turnout.succeeded(1, name) for name in "abc"] == [["scheduled__2025-01-01T00:00:00+00:00"]] * 3


def test_the_next_executions_are_shown(turnout):
    turnout.add_dag(f"dag = DAG('d', {THREE_DAYS})")
    assert turnout("dags", "next-execution", "d", "-n", 2).stdout.split() == [each.split("__")[1] for each in IDS[:2]]


def test_assets_start_runs_when_their_condition_is_met(turnout):
    turnout.add_dag("""
        from airflow.sdk import Asset

        a, b = Asset("s3://bucket/a"), Asset("s3://bucket/b")
        for name, asset in [("make_a", a), ("make_b", b)]:
            with DAG(name):
                task(lambda dag_run: 1 / dag_run.conf.get("n", 1), task_id="t", outlets=[asset])()
        for name, condition in [("both", a & b), ("either", a | b)]:
            with DAG(name, schedule=condition):
                @task
                def consume(dag, triggering_asset_events):
                    note(f"{dag.dag_id} {sum(map(len, triggering_asset_events.values()))}")

                consume()
    """)
    turnout.scheduler()
    turnout("dags", "trigger", "make_b", "-c", '{"n": 0}', "--wait", exits=1)
    for count in (1, 2):
        turnout("dags", "trigger", "make_a", "--wait")
        turnout.succeeded(count, "either")
    assert turnout.runs("both") == {}

    turnout("dags", "trigger", "make_b", "--wait")

    assert turnout.succeeded(1, "both")[0].startswith("asset_triggered__")
    turnout.succeeded(3, "either")
    assert sorted(turnout.notes) == ["both 3", "either 1", "either 1", "either 1"]


def test_one_dag_triggers_another_and_waits_for_it(turnout):
    turnout.add_dag("with DAG('child'):\n    task(lambda dag_run: 1 / dag_run.conf['n'], task_id='t')()", "child.py")
    turnout.add_dag("""
        from airflow.operators.trigger_dagrun import TriggerDagRunOperator

        with DAG("d"):
            for name, n, deferrable in [("good", 1, False), ("bad", 0, False), ("deferred", 1, True)]:
                TriggerDagRunOperator(
                    task_id=name, trigger_dag_id="child", trigger_run_id=name, conf={"n": n},
                    wait_for_completion=True, poke_interval=0.1, deferrable=deferrable,
                )
    """)
    turnout.scheduler()
    turnout.trigger()
    assert turnout.ended() == "failed"
    assert turnout.tasks() == turnout.runs("child") == {"good": "success", "bad": "failed", "deferred": "success"}


def test_a_sensor_waits_for_another_dag_and_a_marker_clears_it(turnout):
    turnout.add_dag("""
        from airflow.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor

        with DAG("d"):
            gated("load") >> ExternalTaskMarker(task_id="done", external_dag_id="later", external_task_id="wait")
        with DAG("later"):
            wait = ExternalTaskSensor(task_id="wait", external_dag_id="d", external_task_id="done", poke_interval=0.1)
            wait >> noting("report")
    """)
    turnout.scheduler()
    for dag_id in ("later", "d"):
        turnout.trigger("r", dag_id, "-l", "2024-01-01")
    turnout.reached("load")
    assert turnout.tasks("r", "later")["wait"] == "running"
    turnout.open()
    assert turnout.ended("r", "later") == "success"

    turnout("tasks", "clear", "d", "-t", "load", "-d", "-y")

    wait_until(lambda: turnout.notes == ["load", "report"] * 2)

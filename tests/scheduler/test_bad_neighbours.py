"""Whatever one DAG does, the others go on."""

import os

import pytest
from harness import wait_until

pytestmark = pytest.mark.deployment

ODD_CALLS = """
    from airflow.sdk import Variable

    with DAG("d"):
        task(lambda ti: ti.xcom_pull("x", map_indexes="0"), task_id="wrong_type")()
        task(lambda ti: ti.xcom_pull("x", map_indexes=2**63), task_id="too_large")()
        task(lambda ti: ti.xcom_push("a\\0", 1), task_id="nul")()

        @task(retries=sys.maxsize)
        def number(ti):
            ti.xcom_push(1, "one")
            return ti.xcom_pull("number", key=1)

        number()

    with DAG("deleted"):
        def push_late(context):
            gate("callback")
            context["ti"].xcom_push("late", 1)
            note("pushed")

        task(lambda: 1, task_id="t", on_success_callback=push_late)()
"""


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_values_that_cannot_be_sent_or_stored(turnout, request, database):
    if database == "postgres":
        turnout.use_postgres(request.getfixturevalue("postgres"))
    turnout.add_dag(ODD_CALLS)
    turnout.add_dag("with DAG('comma', description=('text',)):\n    noting('t')", "comma.py")
    turnout.scheduler()

    turnout.trigger("r", "deleted")
    turnout.reached("callback")
    turnout("dags", "delete", "deleted", "-y")
    turnout.open()
    wait_until(lambda: "pushed" in turnout.notes)

    turnout.trigger()
    turnout.ended()
    assert turnout.tasks() == {"wrong_type": "failed", "too_large": "failed", "nul": "failed", "number": "success"}
    assert "wrong type" in turnout.tasks(column="reason")["wrong_type"]
    assert turnout.sql("SELECT value FROM turnout_xcoms") == [('"one"',)] * 2
    ((error,),) = wait_until(lambda: turnout.sql("SELECT error FROM turnout_dag_files WHERE error IS NOT NULL"))
    assert "comma.py" in error and "description" in error


def test_odd_dates_and_names(turnout):
    turnout.add_dag("""
        for name, start in [("first", datetime.min), ("last", datetime(9999, 12, 31))]:
            with DAG(name, schedule="@daily", start_date=start, catchup=True, max_active_runs=1):
                gated("t")
    """)
    turnout.add_dag("DAG('unread')", os.fsdecode(b"caf\xe9.py"))
    scheduler = turnout.scheduler()
    wait_until(lambda: "The schedule of last cannot be followed" in scheduler.out.read_text())
    turnout.settle()
    assert "its name is not UTF-8" in scheduler.err.read_text()


def test_a_bad_ignore_file_stops_no_run(turnout):
    turnout.add_dag("with DAG('d'):\n    noting('t')")
    turnout.trigger()
    (turnout.home / "dags/.airflowignore").symlink_to("nowhere")
    scheduler = turnout.scheduler()
    assert turnout.ended() == "success"
    assert ".airflowignore cannot be read" in scheduler.out.read_text()


def test_an_import_that_fails_for_a_while_costs_a_try_and_not_the_run(turnout):
    turnout.add_dag("""
        assert not (SHARED / "down").exists()
        with DAG("d"):
            noting("t", retries=1000, retry_delay=0.2)
    """)
    turnout.trigger()
    (turnout.shared / "down").touch()
    turnout.scheduler()
    wait_until(lambda: turnout.tasks(column="try_number").get("t", 0) > 1)
    (turnout.shared / "down").unlink()
    assert (turnout.ended(), turnout.notes) == ("success", ["t"])


def test_nonsense_from_timetables_numbers_and_floods_of_output(turnout):
    turnout.set("turnout", "max_log_bytes", 10_000)
    turnout.add_dag("""
        import logging
        from datetime import UTC
        from airflow.sdk import BaseOperator
        from airflow.timetables.base import DagRunInfo, DataInterval, Timetable
        from airflow.triggers.base import BaseTrigger, TriggerEvent

        class Fixed(Timetable):
            def __init__(self, end):
                self.end = end

            def next_dagrun_info(self, *, last_automated_data_interval, restriction):
                return DagRunInfo(restriction.earliest, DataInterval(restriction.earliest, self.end))

        class Chatty(BaseTrigger):
            def serialize(self):
                return "Chatty", {}

            async def run(self):
                print(*["x" * 999] * 100, sep="\\n")
                yield TriggerEvent(1)

        class Waits(BaseOperator):
            def execute(self, context, event=None):
                event or self.defer(trigger=Chatty(), method_name="execute")

        with DAG("endless", schedule=Fixed(datetime.max.replace(tzinfo=UTC)), start_date=datetime(2020, 1, 1)):
            task(lambda data_interval_end: note(data_interval_end.year), task_id="t")()
        with DAG("d"):
            forever = {"retry_delay": timedelta.max, "max_retry_delay": timedelta.max}
            Waits(task_id="waits") >> task(lambda: 1 / 0, task_id="t", retries=1, **forever)()
    """)
    flood = "import logging\nfor _ in range(5000):\n    print('x' * 999)\n    logging.warning('x' * 999)\n"
    nan = "with DAG('nan'):\n    noting('t', retries=1, retry_exponential_backoff=float('nan'))"
    turnout.add_dag(flood + nan, "flood.py")
    scheduler = turnout.scheduler()

    wait_until(lambda: "An argument in nan is unfit" in scheduler.out.read_text())
    assert scheduler.err.stat().st_size < 3 * 2**20
    assert "flood.py has printed 1 MiB" in scheduler.err.read_text()
    wait_until(lambda: "no later than the last one" in scheduler.out.read_text())
    turnout.succeeded(1, "endless")
    assert turnout.notes == ["9999"]
    turnout.trigger()
    wait_until(lambda: turnout.tasks().get("t") == "up_for_retry")
    assert "9999-12-31" in turnout("why", "d", "t").stdout
    assert (turnout.home / "logs/dag_id=d/run_id=r/task_id=waits/try=1.log").stat().st_size < 11_000


def test_what_is_no_message_or_no_date_fails_only_the_task_that_sent_it(turnout):
    turnout.add_dag("""
        from turnout.core.task_requests import TriggerRun
        from turnout.sdk.runtime import client

        def flood(junk):
            for descriptor in range(3, 64):
                for _ in range(100 * Path(f"/dev/fd/{descriptor}").is_socket()):
                    os.write(descriptor, junk.encode() * 2**16)

        with DAG("d"):
            task(flood).expand(junk=["x", "\\0"])
            late = TriggerRun(dag_id="d", run_id="late", logical_date=1e12, run_after=1e12)
            task(lambda: client.request(late, object), task_id="date")()
    """)
    turnout.scheduler()
    turnout.trigger()

    turnout.ended()

    assert turnout.tasks() == {"flood[0]": "failed", "flood[1]": "failed", "date": "failed"}
    assert "TriggerRun cannot be answered" in turnout.tasks(column="reason")["date"]
    assert "BrokenPipeError" in turnout("tasks", "logs", "d", "flood", "--map-index", 0).stdout

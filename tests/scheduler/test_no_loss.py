"""What is neither lost nor held up by a deploy, a run for later, or a value that is large."""

import pytest
from harness import wait_until

from turnout.control import create_run
from turnout.control.run_request import RunRequest, parse_date
from turnout.store import dags, versions
from turnout.store.db.database import Database

pytestmark = pytest.mark.deployment


def test_an_update_reaches_a_dag_whose_file_is_being_replaced(turnout):
    asset = "from airflow.sdk import Asset\n"
    turnout.add_dag(f"{asset}with DAG('d'):\n    noting('produced', outlets=[Asset('a')])")
    consumer = turnout.add_dag(f"{asset}with DAG('c', schedule=[Asset('a')]):\n    noting('consumed')", "c.py")
    turnout.scheduler()
    wait_until(lambda: len(turnout.sql("SELECT 1 FROM turnout_dags")) == 2)
    text = consumer.read_text()
    consumer.unlink()
    wait_until(lambda: turnout.sql("SELECT 1 FROM turnout_dags WHERE NOT is_active"))
    turnout("dags", "trigger", "d", "--wait")

    consumer.write_text(text)
    turnout.succeeded(1, "c")


def test_a_run_that_is_not_due_holds_up_neither_a_triggered_nor_a_scheduled_one(turnout):
    turnout.add_dag(
        "with DAG('d', schedule='@once', start_date=datetime(2021, 1, 1), max_active_runs=1):\n noting('t')"
    )
    turnout.trigger()
    with Database() as db:
        later = RunRequest(None, parse_date("2020-01-01"), "later", run_after=parse_date("2999-01-01"))
        create_run.trigger(db, versions.load(db, dags.get(db, "d").version_id), later)
    turnout.scheduler()

    turnout.succeeded(2)
    assert turnout.runs()["later"] == "queued"


def test_what_is_too_long_is_refused_in_its_task_and_a_long_line_is_passed_on_whole(turnout):
    turnout.set("turnout", "max_xcom_bytes", 2_000_000)
    result = turnout.run("""
        from airflow.operators.bash import BashOperator
        from airflow.sdk import Asset, Variable
        from airflow.triggers.temporal import TimeDeltaTrigger

        def defer(task):
            task.defer(trigger=TimeDeltaTrigger(timedelta()), method_name="x", kwargs={"a": "x" * 2_000_000})

        with DAG("d"):
            whole = BashOperator(task_id="whole", bash_command="echo first; seq -s, 1 200000").output
            task(lambda line: len(line.split(",")), task_id="count")(whole)
            BashOperator(task_id="too_long", bash_command="seq -s, 1 400000")
            BashOperator(task_id="not_wanted", bash_command="seq -s, 1 400000", do_xcom_push=False)
            task(lambda: {"k" * 513: 1}, task_id="key", multiple_outputs=True)()
            task(lambda: Asset("s3://" + "é" * 1000), task_id="uri")()
            task(lambda: Variable.set("k" * 251, 1), task_id="variable")()
            task(defer)()
    """)

    assert (result.values["count"], result.states["not_wanted"]) == (200_000, "success")
    limits = {"too_long": "2,000,000", "key": "512", "uri": "2,000", "variable": "250", "defer": "2,000,000"}
    assert {name: limit in result.reasons[name] for name, limit in limits.items()} == dict.fromkeys(limits, True)


def test_large_outputs_are_mapped_over_and_pulled_whole_but_only_when_they_are_read(turnout):
    result = turnout.run("""
        from turnout.sdk.runtime import client

        @task
        def source():
            return ["small", "é" * 20_000, "x" * 30_000]

        @task
        def same(text):
            return text

        @task
        def read(texts, ti):
            pulled, request = [], client.request
            client.request = lambda *given: pulled.append(response := request(*given)) or response
            lazy = ti.xcom_pull("again")
            assert (len(lazy), lazy[0]) == (3, "small")
            sizes = [len(record.value) for records in pulled for record in records]
            return sum(sizes), [len(text) for text in texts], len(ti.xcom_pull(["source", "again"])[-1])

        with DAG("d"):
            read(same.override(task_id="again").expand(text=same.expand(text=source())))
    """)

    assert result.values["read"] == [len('"small"'), [5, 20_000, 30_000], 30_000], result.logs


def test_a_dag_that_the_database_rejects_is_an_import_error_of_its_file_alone(turnout):
    with Database() as db:
        rule = "WHEN new.dag_id = 'bad' BEGIN SELECT RAISE(ABORT, 'no'); END"
        db.driver.execute(f"CREATE TRIGGER refuse INSERT ON turnout_versions {rule}")
    turnout.add_dag("dag = DAG('bad')", "bad.py")
    turnout.add_dag("dag = DAG('good')", "good.py")

    assert [each["dag_id"] for each in turnout.rows("dags", "list")] == ["good"]
    assert "its DAGs cannot be stored" in turnout("dags", "list-import-errors", "-o", "json", exits=None).stdout

"""The OpenLineage provider, unmodified, in a team's environment that has Airflow 2 as well."""

import json

import pytest
from harness import wait_until

pytestmark = pytest.mark.deployment

DAGS = """
from airflow.datasets import Dataset
from airflow.models import Variable
from airflow.operators.bash import BashOperator
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.utils.task_group import TaskGroup

with DAG("d", schedule="@once", start_date=datetime(2026, 1, 1), tags=["sales"], doc_md="Daily totals."):
    with TaskGroup("load"):
        sql = "INSERT INTO totals SELECT sum(amount) FROM orders"
        total = SQLExecuteQueryOperator(task_id="total", conn_id="db", sql=sql)
    macro = "{{ macros.OpenLineageProviderPlugin.lineage_run_id(task_instance) }}"
    ids = BashOperator(task_id="ids", bash_command=f"echo {macro}", outlets=[Dataset("file://host/report")])
    total >> ids >> BashOperator(task_id="fails", bash_command="false {{ var.value.api_token }}")
    task(lambda: os._exit(1), task_id="dies")()

with DAG("below", schedule=[Dataset("file://host/report")], start_date=datetime(2026, 1, 1)):
    task(lambda n: n, task_id="each").expand(n=[1])
"""
PINS = {"newest": [], "2024": ["apache-airflow-providers-openlineage==1.14.0"]}


@pytest.mark.parametrize("pins", ["newest", pytest.param("2024", marks=pytest.mark.large)])
def test_runs_tries_and_the_tables_of_a_sql_operator_are_reported(
    turnout, plain_environment, postgres, collector, pins
):
    providers = [f"apache-airflow-providers-{name}" for name in ("openlineage", "postgres", "common-io")]
    python = plain_environment(f"openlineage-{pins}", "apache-airflow==2.11.2", *providers, *PINS[pins])
    turnout.set("turnout", "python", python)
    turnout.set("openlineage", "transport", json.dumps({"type": "http", "url": f"http://127.0.0.1:{collector.port}"}))
    turnout.set("openlineage", "namespace", "shop")
    turnout.set("openlineage", "execution_timeout", 60)
    turnout.set("turnout", "listener_timeout", 120)
    turnout.env |= {"AIRFLOW_CONN_DB": postgres.uri, "AIRFLOW_VAR_API_TOKEN": "s3cr3t-value"}
    postgres.query("CREATE TABLE orders (amount int); CREATE TABLE totals (total int)")
    turnout.add_dag(DAGS)
    scheduler = turnout.scheduler()

    def events():
        found = [json.loads(body) for _, body in list(collector.taken)]
        return {(each["job"]["name"], each["eventType"]): each for each in found}

    ends = {"d": "FAIL", "d.fails": "FAIL", "d.dies": "FAIL", "below": "COMPLETE"}
    ends |= dict.fromkeys(["d.load.total", "d.ids", "below.each"], "COMPLETE")
    expected = {*ends.items(), *((name, "START") for name in ends)}
    wait_until(lambda: events().keys() >= expected, 240)

    seen = events()
    for name, end in ends.items():
        assert seen[name, "START"]["run"]["runId"] == seen[name, end]["run"]["runId"]
    total, ids, run = seen["d.load.total", "COMPLETE"], seen["d.ids", "COMPLETE"], seen["d", "FAIL"]
    assert [[each["name"].rpartition(".")[2] for each in total[side]] for side in ("inputs", "outputs")] == [
        ["orders"],
        ["totals"],
    ]
    assert total["inputs"][0]["facets"]["schema"]["fields"][0]["name"] == "amount"
    assert total["run"]["facets"]["parent"]["run"]["runId"] == run["run"]["runId"]
    assert (json.dumps(ids["run"]["runId"]),) in turnout.sql("SELECT value FROM turnout_xcoms")
    # The older release converts no datasets.
    assert [each["name"] for each in ids["outputs"]] == (["/report"] if pins == "newest" else [])
    assert run["run"]["facets"]["airflowState"]["tasksState"]["fails"] == "failed"
    tasks = seen["d", "START"]["job"]["facets"]["airflow"]["tasks"]
    assert (tasks["load.total"]["task_group"], tasks["load.total"]["downstream_task_ids"]) == ("load", ["ids"])
    assert seen["d.fails", "FAIL"]["job"]["facets"]["sourceCode"]["sourceCode"] == "false ***"
    assert not any(b"s3cr3t" in body for _, body in collector.taken)
    assert "openlineage" not in scheduler.out.read_text()
    logs = scheduler.err.read_text() + "".join(log.read_text() for log in turnout.home.glob("logs/**/*.log"))
    # That one needs relationships between Airflow's tables that sessions lack.
    assert [line for line in logs.splitlines() if "WARNING" in line and "JobDependenciesRunFacet" not in line] == []

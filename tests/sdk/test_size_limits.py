"""Past a limit we refuse, naming the setting. Below it, size is no obstacle."""

import json

import pytest


@pytest.mark.parametrize("arguments", ["a=list(range(1025))", "a=list(range(1000)), b=list(range(1000))"])
def test_a_literal_map_that_is_too_long_does_not_load(turnout, arguments):
    path = turnout.write(f"with DAG('d'):\n    task(lambda a, b=0: a, task_id='t').expand({arguments})\n")
    assert "[core] max_map_length" in turnout("run", path, exits=2).stderr


def test_an_output_or_a_product_that_is_too_long_fails_before_it_expands(turnout):
    result = turnout.run("""
        with DAG("d"):
            many = task(lambda: list(range(2000)), task_id="many")()
            some = task(lambda: list(range(1000)), task_id="some")()
            task(lambda a: a, task_id="over_many").expand(a=many)
            task(lambda a, b: a, task_id="product").expand(a=some, b=some)
    """)
    assert result.states == {"many": "failed", "some": "success", "over_many": "upstream_failed", "product": "failed"}
    assert "max_map_length" in result.reasons["many"]
    assert result.reasons["product"] == "it would expand into 1,000,000 tasks, and [core] max_map_length is 1,024"


def test_the_size_of_an_xcom(turnout):
    turnout.set("turnout", "max_xcom_bytes", 10_000_000)
    result = turnout.run("""
        with DAG("d"):
            task(lambda: "x" * 10_000_001, task_id="too_big")()
            task(lambda text: len(text), task_id="length")(task(lambda: "x" * 9_000_000, task_id="big")())
    """)
    assert "max_xcom_bytes" in result.reasons["too_big"]
    assert result.values["length"] == 9_000_000


def test_the_number_of_tasks(turnout):
    turnout.set("turnout", "max_tasks_per_dag", 50)
    path = turnout.write("with DAG('d'):\n    while True:\n        task(lambda: 1, task_id='t')()\n")
    assert "max_tasks_per_dag" in turnout("run", path, exits=2).stderr


@pytest.mark.slow
def test_a_skip_travels_down_a_chain_of_ten_thousand(turnout):
    path = turnout.write("""
        from airflow.exceptions import AirflowSkipException

        @task
        def step(n):
            raise AirflowSkipException

        with DAG("d"):
            total = 0
            for _ in range(10_000):
                total = step(total)
    """)
    assert len(json.loads(turnout("graph", path, "--format", "json").stdout)[0]["tasks"]) == 10_000
    result = turnout.run(path)
    assert list(result.states.values()) == ["skipped"] * 10_000
    assert len(result.logs.splitlines()) < 120


@pytest.mark.slow
def test_a_map_longer_than_the_default_runs_once_allowed(turnout):
    turnout.set("core", "max_map_length", 1500)
    result = turnout.run("""
        with DAG("d"):
            numbers = task(lambda: list(range(1500)), task_id="make")()
            doubled = task(lambda n: 2 * n, task_id="double").expand(n=numbers)
            task(lambda values: sum(values), task_id="total")(doubled)
    """)
    assert result.values["total"] == 1499 * 1500

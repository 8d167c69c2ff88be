"""`turnout.testing`, used as a user's suite would."""

import os
import subprocess
import sys
from datetime import UTC, date, datetime

import pytest
from harness import ROOT

from turnout import DAG, task
from turnout.testing import load, run, simulate

SHIPPING = ROOT / "examples/shipping.py"
PIPELINE = """
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.empty import EmptyOperator

    with DAG("pipeline"):
        @task
        def fetch():
            raise ConnectionError("no network in tests")

        @task
        def double(n):
            return 2 * n

        @task
        def total(numbers, ds=None):
            return (sum(numbers), ds)

        @task.short_circuit
        def gate():
            return True

        send = BashOperator(task_id="send", bash_command="exit 1 # {{ ds }}")
        total(double.expand(n=fetch())) >> gate() >> send >> EmptyOperator(task_id="end")
"""


@pytest.fixture
def pipeline(turnout):
    return load(turnout.write(PIPELINE))


def test_simulate_takes_a_file_and_any_form_of_choice():
    assert simulate(SHIPPING, choose={"choose": "by_road"}).states["by_road"] == "success"
    assert simulate(str(SHIPPING), choose={"choose": ["by_air", "by_road", "hold"]}).states["archive"] == "success"
    assert set(simulate(SHIPPING, choose={"choose": None}).states.values()) == {"success", "skipped"}
    assert simulate(SHIPPING, fail="choose").state == "failed"


def test_run_with_values_and_functions_in_place_of_tasks(pipeline):
    stubs = {"fetch": [1, 2, 3], "send": lambda task: task.bash_command}

    result = run(pipeline, replace=stubs, logical_date=datetime(2026, 2, 14, tzinfo=UTC))

    assert result.state == "success", result.why()
    assert result.values["total"] == (12, "2026-02-14")
    assert (result.values["double[2]"], result.values["send"]) == (6, "exit 1 # 2026-02-14")


def test_a_stub_gets_the_arguments_of_each_index_and_can_close_a_short_circuit(pipeline):
    result = run(pipeline, replace={"fetch": [1, 2], "double": lambda n: -n, "gate": False})

    assert result.values["total"][0] == -3
    assert result.why("end") == "end was skipped: the short circuit gate returned False."


def test_an_exception_fails_even_an_empty_task_and_the_dag_is_left_as_it_was(pipeline):
    assert run(pipeline, replace={"fetch": [1], "send": None, "end": OSError("full")}).states["end"] == "failed"

    assert "it raised ConnectionError at dag.py:15: no network in tests" in run(pipeline).why("end")


def test_a_stub_for_a_branch_chooses_and_conf_reaches_tasks():
    assert run(SHIPPING, replace={"choose": "hold"}).states["by_air"] == "skipped"
    assert run(SHIPPING, conf={"kg": 50}).states["by_road"] == "success"


def test_a_task_with_retries_does_not_make_the_test_wait():
    with DAG("patient") as dag:
        task(lambda: 1 / 0, task_id="flaky", retries=2)()

    assert run(dag).why("flaky").startswith("flaky failed on try 3")
    assert dag.get_task("flaky").retry_delay.total_seconds() == 300


def test_the_real_home_is_not_touched_and_variables_come_from_the_environment(turnout, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_REGION", "north")
    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(turnout.home / "logs"))
    before = dict(os.environ)
    file = turnout.write("""
        from airflow.sdk import Variable

        with DAG("variables", tags=[Variable.get("missing", default="none")]):
            task(lambda: Variable.get("region"), task_id="read")()
    """)

    assert run(file).values == {"read": "north"}
    assert (turnout.home.exists(), dict(os.environ)) == (False, before)


def test_loading_runs_nothing_even_if_the_file_calls_test(turnout):
    load(
        turnout.write('with DAG("eager") as dag:\n    task(lambda: (HERE / "ran").touch(), task_id="t")()\ndag.test()')
    )

    assert not (turnout.folder / "ran").exists()


def test_slips_are_value_errors(turnout, pipeline):
    two = turnout.write('one, two = DAG("one"), DAG("two")', "two.py")
    assert load(two, "two").dag_id == "two"
    for slip, message in [
        (lambda: load(two), "Choose one with dag_id"),
        (lambda: load(turnout.folder / "absent.py"), "There is no file"),
        (lambda: simulate(pipeline, fail="fecth"), "Did you mean 'fetch'"),
        (lambda: simulate(pipeline).why("fecth"), "Did you mean 'fetch'"),
        (lambda: run(pipeline, replace={"fecth": 1}), "Did you mean 'fetch'"),
        (lambda: run(pipeline, replace={"double[0]": 1}), "Replace 'double' with a function"),
    ]:
        with pytest.raises(ValueError, match=message):
            slip()


def test_a_logical_date_may_be_text(pipeline):
    assert run(pipeline, replace={"fetch": [1]}, logical_date="2026-02-14").values["total"] == (2, "2026-02-14")


def test_an_argument_of_the_wrong_type_is_named(pipeline):
    for slip, message in [
        (lambda: run(pipeline, logical_date=date(2026, 2, 14)), "logical_date must be a datetime"),
        (lambda: pipeline.test(logical_date=date(2026, 2, 14)), "logical_date must be a datetime"),
        (lambda: run(pipeline, conf='{"kg": 1}'), "conf must be a dict"),
        (lambda: pipeline.test(run_conf='{"kg": 1}'), "conf must be a dict"),
        (lambda: run(lambda: pipeline), "If it is a @dag function, call it"),
        (lambda: simulate(None), "but is None"),
    ]:
        with pytest.raises(TypeError, match=message):
            slip()


def test_a_suite_that_has_imported_another_airflow(turnout):
    turnout.write("", "airflow/__init__.py", prelude="")
    turnout.write("DAG = task = None", "airflow/sdk.py", prelude="")
    script = f"""\
import airflow.sdk
assert airflow.sdk.DAG is None
from turnout.testing import simulate
print(simulate({str(SHIPPING)!r}).state)
"""

    done = subprocess.run([sys.executable, "-c", script], cwd=turnout.folder, capture_output=True, text=True)

    assert done.stdout == "success\n", done.stderr


def test_a_large_value_goes_to_the_home_of_its_own_run():
    with DAG("large") as dag:
        task(lambda text: len(text), task_id="measure")(task(lambda: "x" * 5_000_000, task_id="make")())

    assert [run(dag).values.get("measure") for _ in range(2)] == [5_000_000] * 2

import sys
import textwrap
import venv

import pytest
from airflow.operators.python import ExternalPythonOperator
from harness import is_alive, wait_until

from turnout.core import values
from turnout.sdk.interpreters import child_script


@pytest.fixture
def write(turnout):
    """Writes a DAG in which `outside` is @task.external_python for an interpreter with no packages at all."""
    venv.create(turnout.folder / "bare env", symlinks=True)
    opening = 'BARE = str(HERE / "bare env/bin/python")\noutside = task.external_python(python=BARE)\n'
    return lambda source: turnout.write(opening + textwrap.dedent(source))


def test_values_cross_both_ways(turnout, write):
    dag = write("""
        from datetime import date, timezone
        from decimal import Decimal
        from uuid import UUID
        from zoneinfo import ZoneInfo

        VALUE = [
            None, True, 2**70, float("inf"), "'\\"\\n\\\\ é", (1, {2}), {"__turnout__": 1, 3: frozenset()},
            date(2026, 1, 2), datetime(2026, 1, 2), datetime(2026, 1, 2, tzinfo=ZoneInfo("Asia/Tokyo")),
            timedelta(seconds=1.5), Decimal("1.10"), UUID(int=1), Path("a/b"),
        ]

        @outside
        def echo(value: list[Decimal]):
            return value

        @outside
        async def total(numbers, raw):
            return sum(numbers) + len(raw)

        @outside
        def square(n):
            return n * n

        @task
        def compare(value):
            return repr(value) == repr(VALUE).replace("3: ", "'3': ")

        with DAG("values"):
            compare(echo(VALUE))
            total(square.expand(n=[2, 3]), raw=b"12")
    """)
    run = turnout.run(dag)
    assert (run.values["compare"], run.values["total"]) == (True, 15)


def test_what_the_function_is_given(turnout, write):
    turnout.env["INHERITED"] = "kept"
    turnout.write("NAME = 'sibling'", "dates.py", prelude="")
    dag = write("""
        from airflow.operators.python import ExternalPythonOperator

        def from_context(first, params, dag_run, logical_date, templates_dict, ti=None, **context):
            agree = logical_date.isoformat() == context["ts"] and dag_run.run_id == context["run_id"]
            return [first, params, templates_dict, ti, agree, type(logical_date).__module__, "dag" in context]

        def surroundings():
            import importlib.util
            import dates

            has_turnout = bool(importlib.util.find_spec("turnout"))
            return [os.getenv("GIVEN"), os.getenv("INHERITED"), virtualenv_string_args, dates.NAME, has_turnout]

        with DAG("given", params={"size": 3}, default_args={"python": BARE}):
            ExternalPythonOperator(
                task_id="context", python_callable=from_context, op_args=["{{ 1 }}"], templates_dict={"a": "{{ 2 }}"}
            )
            ExternalPythonOperator(
                task_id="inherits", python_callable=surroundings, env_vars={"GIVEN": 1}, string_args=["a\\nb", 2]
            )
            ExternalPythonOperator(task_id="alone", python_callable=surroundings, inherit_env=False, use_dill=True)

            @task.external_python(
                multiple_outputs=True,
            )
            def indented():
                return {"text": '''one
            two'''}

            indented()
    """)
    assert turnout.run(dag).values == {
        "context": ["1", {"size": 3}, {"a": "2"}, None, True, "datetime", False],
        "inherits": ["1", "kept", ["a\nb", "2"], "sibling", False],
        "alone": [None, None, [], "sibling", False],
        "indented": {"text": "one\n    two"},
    }


def test_branches_and_exit_codes(turnout, write):
    dag = write("""
        from airflow.operators.empty import EmptyOperator

        @task.external_python(python=BARE, skip_on_exit_code=[7])
        def leave(code):
            sys.exit(code)

        @task.branch_external_python(python=BARE)
        def choose():
            return "chosen"

        with DAG("endings"):
            leave.expand(code=[0, 7, 8])
            choose() >> [EmptyOperator(task_id="chosen"), EmptyOperator(task_id="other")]
    """)
    assert turnout.run(dag).states == {
        "leave[0]": "success",
        "leave[1]": "skipped",
        "leave[2]": "failed",
        "choose": "success",
        "chosen": "success",
        "other": "skipped",
    }


def test_failures_say_what_to_do(turnout, write):
    dag = write("""
        import functools

        class Local:
            pass

        with DAG("failures"):
            @outside
            def raises():
                raise KeyError("rows")

            @outside
            def uses_global():
                return HERE

            @outside
            def wants_ti(ti):
                pass

            @outside
            def takes(value):
                return object()

            @outside
            @functools.wraps(raises.function)
            def decorated():
                pass

            raises(), uses_global(), wants_ti(), decorated.override(task_id="decorated")()
            takes.override(task_id="returns_object")(1)
            takes.override(task_id="sends_lambda")(lambda: 1)
            takes.override(task_id="sends_local")(Local())
            takes.override(task_id="no_python", python="{{ dag.folder }}/missing")(1)
    """)
    run = turnout.run(dag)
    fixes = {
        "raises": "KeyError: 'rows'",
        "uses_global": "import or define that name inside it",
        "wants_ti": "as templated arguments",
        "decorated": "has a decorator",
        "returns_object": "value of type object",
        "sends_lambda": "cloudpickle",
        "sends_local": "both interpreters can import",
        "no_python": "Give the path of an interpreter",
    }
    assert run.states == dict.fromkeys(fixes, "failed")
    assert {name: run.reasons[name] for name, fix in fixes.items() if fix not in run.reasons[name]} == {}
    line = dag.read_text().splitlines().index('        raise KeyError("rows")') + 1
    assert f'dag.py", line {line}, in raises' in run.logs


def test_a_serializer_that_is_needed_and_missing_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dill", None)

    def takes(value):
        pass

    operator = ExternalPythonOperator(
        task_id="t", python="python", python_callable=takes, op_args=[lambda: 1], serializer="dill"
    )
    with pytest.raises(Exception, match="Install dill"):
        operator.execute_callable()


def test_stopping_the_task_stops_the_other_python(turnout, write):
    dag = write("""
        @outside
        def waits(folder):
            import pathlib, signal

            pathlib.Path(folder, "pid").write_text(str(os.getpid()))
            signal.pause()

        with DAG("stopped"):
            waits(str(HERE))
    """)
    process, pid_file = turnout.start("run", dag, "--json"), turnout.folder / "pid"
    pid = wait_until(lambda: pid_file.exists() and pid_file.read_text())
    assert is_alive(pid)
    process.terminate()
    wait_until(lambda: not is_alive(pid))


def yields():
    yield


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"python_callable": lambda: 1}, "with `def`"),
        ({"python_callable": print}, "with `def`"),
        ({"python_callable": yields}, "cannot yield"),
        ({"serializer": "json"}, "Use one of: pickle"),
        ({"python": ""}, "path of an interpreter"),
    ],
)
def test_mistakes_are_named_at_import(arguments, message):
    with pytest.raises(ValueError, match=message):
        ExternalPythonOperator(**{"task_id": "t", "python": "python", "python_callable": is_alive} | arguments)


def test_the_child_script_tags_values_as_the_store_does():
    assert child_script.TAG == values.TAG

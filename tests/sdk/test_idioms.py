"""Things that real DAG files do."""

import logging

from airflow.operators.bash import BashOperator
from airflow.sdk import DAG, BaseOperator

from turnout.sdk.runtime.serialization import decode, encode


def test_in_a_run(turnout):
    turnout.write("with DAG('other'):\n    pass\nTABLE = 'orders'", "other.py")
    turnout.set("webserver", "base_url", "https://example.com/")
    source = """
        from airflow.sdk import Param, dag
        from airflow.settings import TIMEZONE
        from other import TABLE

        @dag(params={"name": Param("", type="string", minLength=1)})
        def d():
            task(lambda: 1, task_id="retired", end_date=datetime(2020, 1, 1))()
            task(lambda: 1, task_id="begins_now", start_date=datetime.now())()
            task(lambda ti: ti.log_url, task_id="link")()
            task.bash(lambda execution_date="kept": f"echo {execution_date}", task_id="default")()

            @task
            def follows(dag_run):
                other = dag_run.get_task_instance("awaited")
                (HERE / "looked").touch()
                while other.current_state() != "success":
                    time.sleep(0.02)

            @task
            def awaited():
                while not (HERE / "looked").exists():
                    time.sleep(0.02)

            follows(), awaited()

        d()
        again = d()
    """
    run = turnout.run(source, "--conf", '{"name": "n"}', "-l", "2026-01-01", "-r", "a+b")
    assert {name for name, state in run.states.items() if state != "success"} == {"retired"}
    assert (run.states["retired"], run.values["default"]) == ("skipped", "kept")
    assert run.values["link"] == "https://example.com/dags/d/runs/a%2Bb/tasks/link?attempt=1"


def test_a_seed_at_the_top_holds_in_every_task(turnout):
    run = turnout.run("""
        import random

        random.seed(42)
        with DAG("d"):
            [task(lambda: random.randrange(100), task_id=name)() for name in "ab"]
    """)
    assert run.values == {"a": 81, "b": 81}


def test_an_operator_of_ones_own():
    class Own(BaseOperator):
        def __init__(self, **kwargs):
            self.logger, self.made_in = logging.getLogger(__name__), kwargs["dag"].dag_id
            super().__init__(**kwargs)

    with DAG("d"):
        own = Own(task_id="own", xcom_push=False)
    assert (own.made_in, own.log.name, own.do_xcom_push) == ("d", "airflow.task", False)


def test_an_operator_is_tried_with_an_empty_context():
    assert BashOperator(task_id="t", bash_command="echo hello").execute(context={}) == "hello"


def test_a_dataframe_passes_between_tasks():
    import pandas as pd

    frame = pd.DataFrame({"n": [1, 2], "at": pd.to_datetime(["2026-01-01", None])}, index=["a", "b"])
    pd.testing.assert_frame_equal(decode(encode({"rows": frame}))["rows"], frame)


def test_a_test_run_takes_variables_from_a_file(turnout):
    turnout.write("region: emea", "variables.yaml", prelude="")
    script = turnout.write("""
        from airflow.sdk import Variable

        with DAG("d") as dag:
            task(lambda: print("in", Variable.get("region")), task_id="t")()
        dag.test(variable_file_path="variables.yaml")
    """)
    assert "in emea" in turnout(script, program="python").stdout


def test_names_that_the_context_has_only_lately_stay_the_files_own(turnout):
    result = turnout.run("""
        with DAG("d"):
            task(lambda partition_date, partition_key="own": [partition_date, partition_key], task_id="t")("given")

            @task
            def expiry(task_state_store):
                task_state_store.set("old", 1, retention=timedelta(0))
                return task_state_store.get("old", "expired")

            expiry()
    """)
    assert result.values == {"t": ["given", "own"], "expiry": "expired"}
    for arguments in ("user_defined_macros={'partition_date': 'own'}", "schedule_interval=None"):
        result = turnout.run(f"""
            with DAG("d", {arguments}):
                task(lambda **context: context.get("partition_date", "absent"), task_id="t")()
        """)
        assert result.values == {"t": "absent"}


def test_a_param_may_have_a_label_for_none(turnout):
    run = turnout.run("""
        from airflow.sdk import Param

        labels = {1: "One", None: "Nothing"}
        with DAG("d", params={"size": Param(None, enum=[1, None], values_display=labels)}):
            task(lambda params: [params["size"]], task_id="show")()
    """)
    assert run.values == {"show": [None]}

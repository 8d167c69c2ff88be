"""SubDagOperator."""

import json

import pytest
from harness import DATE, wait_until

pytestmark = pytest.mark.deployment

FAMILY = """
from airflow.exceptions import AirflowSkipException
from airflow.operators.subdag import SkippedStatePropagationOptions, SubDagOperator

def child(dag_id):
    with DAG(dag_id, schedule_interval="@daily", start_date=datetime(2020, 1, 1)) as dag:
        @task
        def first(dag_run, ts):
            note(f"first {ts} {dag_run.data_interval_end.day} {sorted(dag_run.conf)}")

        @task
        def flaky(ti):
            note("flaky")
            assert ti.try_number > 1

        @task
        def leaf():
            raise AirflowSkipException

        first() >> flaky() >> leaf()
    return dag

with DAG("d", schedule_interval="@daily", start_date=datetime(2999, 1, 1), is_paused_upon_creation=False):
    propagate = SkippedStatePropagationOptions.ALL_LEAVES
    arguments = {"conf": {"own": 1}, "retries": 1, "retry_delay": 0, "propagate_skipped_state": propagate}
    sub = SubDagOperator(task_id="sub", subdag=child("d.sub"), **arguments)
    noting("before") >> sub >> noting("after")
"""
FIRST = f"first {DATE} 14 ['given', 'own']"
STATES = {"before": "success", "sub": "success", "after": "skipped"}


def test_run_drives_the_subdag_in_one_slot_and_a_retry_repeats_only_what_failed(turnout):
    turnout.set("core", "parallelism", 1)
    result = turnout.run(FAMILY, "--logical-date", DATE, "--conf", '{"given": 1}')
    assert result.states == STATES
    assert turnout.notes == ["before", FIRST, "flaky", "flaky"]


def test_a_scheduler_runs_it_only_for_its_parent_and_again_when_that_is_cleared(turnout):
    def after_clearing(*arguments):
        known = len(turnout.notes)
        turnout("tasks", "clear", *arguments, "-y")
        assert (turnout.ended(), turnout.tasks()) == ("success", STATES)
        return turnout.notes[known:]

    turnout.set("core", "parallelism", 1)
    turnout.add_dag(FAMILY)
    turnout.scheduler()
    turnout.trigger("r", "d", "--logical-date", DATE, "--conf", '{"given": 1}')
    assert (turnout.ended(), turnout.tasks()) == ("success", STATES)

    assert after_clearing("d") == ["before", FIRST, "flaky"]
    assert after_clearing("d", "--exclude-subdags") == ["before"]
    assert after_clearing("d.sub", "-t", "flaky") == ["flaky"]
    assert turnout.tasks(column="try_number")["sub"] == 5
    assert turnout.runs("d.sub") == {"r": "success"}
    turnout("dags", "pause", "d")
    assert {str(dag["is_paused"]) for dag in turnout.rows("dags", "list")} == {"True"}


def test_a_killed_run_goes_on_with_its_subdag(turnout):
    path = turnout.write("""
    from airflow.operators.subdag import SubDagOperator

    with DAG("d.sub") as child:
        gated("wait") >> task(lambda: 1 / 0, task_id="fails")()
    with DAG("d"):
        SubDagOperator(task_id="sub", subdag=child, soft_fail=True)
    """)
    first = turnout.start("run", path, "--run-id", "r")
    turnout.reached("wait")
    wait_until(lambda: turnout.tasks() == {"sub": "deferred"})
    first.kill()
    first.wait()
    turnout.open()
    result = turnout.run(path, "--run-id", "r")
    assert result.states == {"sub": "failed"}
    assert "The run of the subdag is failed" in result.reasons["sub"]


@pytest.mark.parametrize("dag_id", ["sub", "d.other"])
def test_the_subdag_must_be_named_after_its_task(turnout, dag_id):
    turnout.add_dag(FAMILY.replace('child("d.sub")', f"child({dag_id!r})"))
    [error] = json.loads(turnout("check", "--json", exits=2).stdout)["import_errors"]
    assert f"must be 'd.sub', but is {dag_id!r}" in error["error"]


def test_a_pool_that_the_waiting_task_would_fill_is_refused(turnout):
    source = """
        from airflow.operators.subdag import SubDagOperator

        with DAG("{0}.sub") as child:
            task(lambda: 1, task_id="t", pool="{0}")()
        with DAG("{0}"):
            SubDagOperator(task_id="sub", subdag=child, pool="{0}")
    """
    for name, options in [("counts", ["--include-deferred"]), ("ignores", [])]:
        turnout("pools", "set", name, 1, "", *options)
        turnout.add_dag(source.format(name), f"{name}.py")
    (error,) = json.loads(turnout("dags", "list-import-errors", "-o", "json", exits=None).stdout)
    assert "sub would fill the pool counts" in error["error"]

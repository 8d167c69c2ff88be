from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task, task_group
from airflow.exceptions import AirflowSkipException
from airflow.operators.empty import EmptyOperator

START = datetime(2024, 1, 1)


def empty(task_id, **arguments):
    return EmptyOperator(task_id=task_id, **arguments)


with DAG("rules", start_date=START, schedule=None):

    @task.branch
    def choose():
        return "left"

    @task.short_circuit
    def gate():
        return False

    @task
    def skips():
        raise AirflowSkipException("There is nothing to do.")

    @task
    def fails():
        raise ValueError("The file is empty.")

    @task(retries=1, retry_delay=timedelta(0))
    def retried(ti=None):
        if ti.try_number == 1:
            raise ValueError("The first try fails.")

    choose() >> [empty("left"), empty("right")] >> empty("join", trigger_rule="none_failed_min_one_success")
    gate() >> empty("gated") >> empty("gated_too", trigger_rule="all_done")
    skips() >> empty("after_skip")
    fails() >> empty("after_failure") >> empty("tidy", trigger_rule="all_done")
    retried()
    # The line is left out for an Airflow before 2.7.
    (create := empty("create")) >> empty("use") >> empty("destroy").as_teardown(setups=create)

with DAG("mapped", start_date=START, schedule=None):

    @task
    def numbers():
        return [1, 2]

    @task
    def nothing():
        return []

    @task
    def double(number):
        return 2 * number

    @task_group
    def each(number):
        double(number) >> empty("done")

    given = numbers()
    double.expand(number=given) >> empty("total")
    each.expand(number=given)
    double.override(task_id="never").expand(number=nothing()) >> empty("after_never")

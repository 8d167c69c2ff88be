"""A task's state outlives its tries, and is its own."""

from datetime import timedelta

from airflow.sdk import DAG, task
from airflow.sdk.execution_time.context import NEVER_EXPIRE


@task(retries=1, retry_delay=timedelta(0))
def submit(n, ti=None, task_state_store=None):
    store = task_state_store
    if ti.try_number == 1:
        assert store.get("job") is None
        store.set("job", {"id": n}, retention=NEVER_EXPIRE)
        store.set("gone", 1)
        store.delete("gone")
        raise ValueError("on purpose")
    found = [store.get("job"), store.get("gone", "default")]
    store.clear()
    return [*found, store.get("job")]


@task
def partition(**context):
    return [context["partition_key"], context["partition_date"], context["dag_run"].partition_key]


with DAG("task_state"):
    submit.expand(n=[5, 6])
    partition()

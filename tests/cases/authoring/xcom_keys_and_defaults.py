"""xcom_pull by key, with a default, after an overwrite, and with no task_ids at all."""

from datetime import datetime

from airflow import DAG
from airflow.operators.python import PythonOperator


def push(ti):
    ti.xcom_push(key="colour", value="red")
    ti.xcom_push(key="empty", value=None)
    return "returned"


def push_twice(ti):
    ti.xcom_push(key="count", value=1)
    ti.xcom_push(key="count", value=2)
    return ti.xcom_pull(task_ids="push_twice", key="count")


def pull(ti):
    ti.xcom_push(key="own", value="mine")
    return {
        "return_value": ti.xcom_pull(task_ids="push"),
        "by_key": ti.xcom_pull(task_ids="push", key="colour"),
        "missing_key": ti.xcom_pull(task_ids="push", key="size"),
        "missing_key_default": ti.xcom_pull(task_ids="push", key="size", default="fallback"),
        "missing_task_default": ti.xcom_pull(task_ids="ghost", default="fallback"),
        "stored_none_default": ti.xcom_pull(task_ids="push", key="empty", default="fallback"),
        "no_task_ids_other_key": ti.xcom_pull(key="colour"),
        "no_task_ids_own_key": ti.xcom_pull(key="own"),
    }


with DAG(
    dag_id="xcom_keys_and_defaults",
    schedule=None,
    start_date=datetime(2026, 1, 1),
    catchup=False,
):
    PythonOperator(task_id="push", python_callable=push) >> PythonOperator(task_id="pull", python_callable=pull)
    PythonOperator(task_id="push_twice", python_callable=push_twice)

import os
from contextlib import suppress
from datetime import datetime, timezone

from airflow import DAG
from airflow.decorators import task
from airflow.operators.empty import EmptyOperator

START = datetime(2024, 1, 1)

with DAG("values", start_date=START, schedule=None):

    @task
    def push(price, ti=None, dag_run=None):
        ti.xcom_push("price", price)
        ti.xcom_push("tuple", (1, "two"))
        # Airflow 2.5 cannot store one.
        with suppress(AttributeError):
            ti.xcom_push("datetime", datetime(2024, 1, 2, 3, 4, 5, tzinfo=timezone.utc))  # noqa: UP017
        ti.xcom_push("dict", {"rows": [1, 2], "empty": None})
        if os.environ.get("PUSH_A_PICKLE"):
            os.environ["AIRFLOW__CORE__ENABLE_XCOM_PICKLING"] = "True"
            ti.xcom_push("pickled", {1, 2})
            del os.environ["AIRFLOW__CORE__ENABLE_XCOM_PICKLING"]
        return dag_run.conf.get("city")

    push("{{ macros.house.euros(5) }}")

with DAG("marked", start_date=START, schedule=None):
    task(lambda: 1 / 0, task_id="broken")() >> EmptyOperator(task_id="after")

with DAG("cleared", start_date=START, schedule=None):
    task(lambda ti=None: ti.try_number, task_id="again")()

# The pool has no slots, so the first run never ends.
with DAG("unfinished", start_date=START, schedule="@daily", catchup=True, max_active_runs=1):
    EmptyOperator(task_id="first") >> task(lambda: None, task_id="waits", pool="closed")()

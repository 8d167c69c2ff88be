"""Each day adds 10 to the day before's balance. The Variable `last_day` says how far the two DAGs go."""

import os
from datetime import datetime
from pathlib import Path

from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable
from airflow.operators.empty import EmptyOperator
from airflow.sensors.external_task import ExternalTaskSensor

DAILY = {"schedule": "@daily", "catchup": True, "end_date": datetime.fromisoformat(Variable.get("last_day"))}

# One run at a time, so that the run before has ended when a task asks for its date.
with DAG("ledger", start_date=datetime(2024, 1, 1), max_active_runs=1, **DAILY):

    @task(depends_on_past=True, pool="books")
    def post(ds=None, ti=None, prev_data_interval_start_success=None):
        # Without map_indexes, Airflow 3 gives the values of all earlier days.
        earlier = ti.xcom_pull(task_ids="post", map_indexes=-1, include_prior_dates=True)
        balance = (earlier or 0) + 10
        before = prev_data_interval_start_success.strftime("%Y-%m-%d") if prev_data_interval_start_success else "none"
        with Path(os.environ["LEDGER_FOLDER"], "ledger.txt").open("a") as file:
            file.write(f"{ds} {balance} {before}\n")
        print(f"The balance is {balance}.")
        return balance

    post()

with DAG("invoices", start_date=datetime(2024, 1, 3), **DAILY):
    posted = ExternalTaskSensor(task_id="posted", external_dag_id="ledger", external_task_id="post", poke_interval=1)
    posted >> EmptyOperator(task_id="send")

"""LatestOnlyOperator lets a manually triggered run through, however old its logical date."""

from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.latest_only import LatestOnlyOperator

with DAG(
    dag_id="branch_latest_only",
    schedule=None,
    start_date=datetime(2026, 1, 1),
    catchup=False,
):
    LatestOnlyOperator(task_id="latest_only") >> BashOperator(task_id="publish", bash_command="echo published")

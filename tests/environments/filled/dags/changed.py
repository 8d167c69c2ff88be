"""After its run, `dropped` is removed and the rule of `second` becomes all_success."""

from datetime import datetime

from airflow import DAG
from airflow.operators.empty import EmptyOperator

with DAG("changed", start_date=datetime(2024, 1, 1), schedule=None):
    first = EmptyOperator(task_id="first")
    first >> EmptyOperator(task_id="second", trigger_rule="all_failed")
    first >> EmptyOperator(task_id="dropped")

from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.operators.empty import EmptyOperator

try:
    from airflow.sdk import Asset as Dataset
except ImportError:
    from airflow.datasets import Dataset

START = datetime(2024, 1, 1)
ORDERS, CUSTOMERS = Dataset("s3://shop/orders"), Dataset("s3://shop/customers")

with DAG("orders", start_date=START, schedule=None):

    @task(outlets=[ORDERS])
    def export(**context):
        # From Airflow 2.10 on.
        if "outlet_events" in context:
            context["outlet_events"][ORDERS].extra = {"rows": 7}

    export()

with DAG("customers", start_date=START, schedule=None):
    task(lambda: None, task_id="export", outlets=[CUSTOMERS])()

with DAG("report", start_date=START, schedule=[ORDERS, CUSTOMERS]):
    EmptyOperator(task_id="build")

"""Fetch a day's orders from an API, load them in the way that suits their number, clean up, and alert on failure.

To try it with a folder for an API, and SQLite for a warehouse:

    turnout providers install http sqlite
    python -m http.server 8123 --bind 127.0.0.1 --directory examples/daily_orders/api &
    export AIRFLOW_CONN_SHOP_API=http://127.0.0.1:8123 AIRFLOW_CONN_WAREHOUSE=sqlite://$PWD/warehouse.db
    turnout run examples/daily_orders/daily_orders.py --logical-date 2026-02-14

2026-02-15 is a day without orders. Any other day fails, and sends mail if the connection smtp_default exists.
"""

import json
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

from airflow.providers.common.sql.operators.sql import SQLCheckOperator, SQLExecuteQueryOperator
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, BaseHook, task

with DAG(
    "daily_orders",
    schedule="@daily",
    params={"bulk_from": 1000},
    default_args={"conn_id": "warehouse", "email": "data-team@example.com", "email_on_retry": False},
):

    @task
    def make_staging():
        return tempfile.mkdtemp(prefix="orders-")

    @task(retries=2, retry_delay=timedelta(seconds=0.2), retry_exponential_backoff=True)
    def fetch(folder, ds):
        orders = HttpHook("GET", "shop_api").run(f"orders-{ds}.json").json()
        Path(folder, "orders.json").write_text(json.dumps(orders))
        return len(orders)

    @task.branch
    def by_volume(count, params):
        if count == 0:
            return "no_orders"
        return "load_in_bulk" if count >= params["bulk_from"] else "load_by_row"

    @task
    def load(folder, in_bulk, ds):
        rows = [(order["id"], ds, order["cents"]) for order in json.loads(Path(folder, "orders.json").read_text())]
        BaseHook.get_hook("warehouse").insert_rows("orders", rows, executemany=in_bulk)

    @task
    def remove_staging(folder):
        shutil.rmtree(folder)

    staging = make_staging()
    count = fetch(staging)
    prepare = SQLExecuteQueryOperator(task_id="prepare", sql="sql/prepare.sql", split_statements=True)
    choice = by_volume(count)
    paths = [
        load.override(task_id="load_in_bulk")(staging, in_bulk=True),
        load.override(task_id="load_by_row")(staging, in_bulk=False),
        EmptyOperator(task_id="no_orders"),
    ]
    # Only one path runs, so the usual rule, all_success, would skip this task every day.
    verify = SQLCheckOperator(task_id="verify", sql="sql/verify.sql", trigger_rule="none_failed_min_one_success")

    count >> prepare >> choice >> paths >> verify >> remove_staging(staging).as_teardown(setups=staging)

"""A cleanup that runs whatever happens, and an alert that runs only on a failure.

Try it with --conf '{"break_load": true}'.
"""

import shutil
import tempfile
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

with DAG("cleanup_and_alert", params={"break_load": False}):

    @task
    def make_staging():
        return tempfile.mkdtemp(prefix="staging-")

    @task(retries=1, retry_delay=0.1)
    def load(folder, params):
        if params["break_load"]:
            raise ConnectionError("the warehouse is down")
        return len(Path(folder, "rows.txt").read_text().splitlines())

    @task
    def remove_staging(folder):
        shutil.rmtree(folder)

    staging = make_staging()
    extract = BashOperator(task_id="extract", bash_command='seq 100 > "$FOLDER/rows.txt"', env={"FOLDER": staging})
    loaded = load(staging)
    extract >> loaded >> remove_staging(staging).as_teardown(setups=staging)
    loaded >> BashOperator(task_id="alert", bash_command="echo 'The load failed'", trigger_rule="one_failed")
    # Without a last task that fails with the load, the alert's success would make the run a success.
    loaded >> BashOperator(task_id="publish", bash_command="echo 'Published {{ ds }}'")

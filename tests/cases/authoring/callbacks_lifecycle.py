"""Which callbacks fire, in what order, on retry, success, failure and skip."""

import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from airflow.decorators import dag, task
from airflow.exceptions import AirflowSkipException


def journal(context, task_id):
    run = context["dag_run"]
    return Path(tempfile.gettempdir(), f"{run.dag_id}-{run.run_id}-{run.start_date.timestamp()}-{task_id}")


def note(event):
    def callback(context):
        error = context.get("exception") if event in ("retry", "failure") else None
        with journal(context, context["ti"].task_id).open("a") as file:
            print(f"{event} try={context['ti'].try_number} exception={error!r}", file=file)

    return callback


CALLBACKS = {f"on_{event}_callback": note(event) for event in ["execute", "retry", "success", "failure", "skipped"]}
FINAL_EVENTS = {"flaky": ["retry", "success"], "broken": ["failure"], "skips": ["skipped"]}


@dag(
    dag_id="callbacks_lifecycle",
    schedule=None,
    start_date=datetime(2026, 1, 1),
    catchup=False,
)
def pipeline():
    @task(retries=1, retry_delay=timedelta(0), **CALLBACKS)
    def flaky(ti=None):
        if ti.try_number == 1:
            raise ValueError("first try")

    @task(**CALLBACKS)
    def broken():
        raise KeyError("gone")

    @task(**CALLBACKS)
    def skips():
        raise AirflowSkipException("not today")

    # Callbacks may still be running once the task's state is final, so wait for the last line of each try.
    @task.sensor(trigger_rule="all_done", poke_interval=0.5, timeout=60)
    def settled(**context):
        return all(each in journal(context, name).read_text() for name in FINAL_EVENTS for each in FINAL_EVENTS[name])

    # A retry callback can overlap the next try, so the lines are sorted.
    @task
    def report(**context):
        return {name: sorted(journal(context, name).read_text().splitlines()) for name in FINAL_EVENTS}

    [flaky(), broken(), skips()] >> settled() >> report()


pipeline()

"""schedule_interval, days_ago, DummyOperator, dag= and set_downstream, as older files write them."""

from datetime import datetime

from airflow import DAG
from airflow.operators.bash_operator import BashOperator
from airflow.operators.dummy import DummyOperator
from airflow.operators.dummy_operator import DummyOperator as OlderDummyOperator
from airflow.utils.dates import days_ago

dag = DAG(
    "legacy_dummy_operator",
    schedule_interval=None,
    default_args={"start_date": datetime(2026, 1, 1)},
    catchup=False,
    concurrency=4,
    default_view="graph",
)

start = DummyOperator(task_id="start", dag=dag)
end = OlderDummyOperator(task_id="end", dag=dag)
# days_ago follows the wall clock, so only its time of day and its zone are shown.
work = BashOperator(task_id="work", bash_command=f"echo {days_ago(2, hour=3):%H:%M:%S%z}", task_concurrency=1, dag=dag)

start.set_downstream(work)
end.set_upstream([work])

"""Labels annotate edges in either direction and across groups without changing the dependencies."""

from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.utils.edgemodifier import Label
from airflow.utils.task_group import TaskGroup


def step(name):
    @task(task_id=name)
    def labels(task=None, dag=None):
        return {parent: dag.get_edge_info(parent, task.task_id).get("label") for parent in task.upstream_task_ids}

    return labels()


with DAG(
    dag_id="groups_labels",
    schedule=None,
    start_date=datetime(2026, 1, 1),
    catchup=False,
):
    left, right, join = step("left"), step("right"), step("join")
    step("start") >> Label("fan out") >> [left, right]
    join << Label("backwards") << left
    right >> join

    with TaskGroup("group") as group:
        step("inside")
    join >> Label("into group") >> group

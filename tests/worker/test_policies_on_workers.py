"""Policies and subdags, with tasks on workers."""

import pytest
from harness import wait_until

pytestmark = pytest.mark.cluster

SETTINGS = """
def task_policy(task):
    task.owner = "platform"

def task_instance_mutation_hook(task_instance):
    if task_instance.dag_id == "d.sub":
        task_instance.queue = task_instance.get_dagrun().conf["queue"]
"""


def test_the_hook_sends_the_task_of_a_subdag_to_another_queue(turnout):
    for home in ("home", "two"):
        turnout.write(SETTINGS, f"{home}/config/airflow_local_settings.py", prelude="")
    turnout.add_dag("""
    from airflow.operators.subdag import SubDagOperator

    with DAG("d.sub") as child:
        task(lambda task: note(f"{task.owner} {Path(os.environ['AIRFLOW_HOME']).name}"), task_id="t")()
    with DAG("d"):
        SubDagOperator(task_id="sub", subdag=child)
    """)
    turnout.scheduler()
    bare = turnout.worker("one", "-c", 1)
    turnout.trigger("r", "d", "--conf", '{"queue": "gpu"}')
    wait_until(lambda: turnout.tasks(dag_id="d.sub") == {"t": "queued"})
    turnout.worker("two", "-q", "gpu")
    assert turnout.ended() == "success"
    assert turnout.notes == ["platform two"]
    assert "without the scheduler's task_instance_mutation_hook and task_policy" in bare.out.read_text()

"""1,000 tasks in 50 stages, each a branch, three arms of six tasks, and a join. JOIN_RULE is the rule of the joins."""

import os

from airflow.sdk import DAG, task


@task
def work():
    pass


def picker(left, middle, right):
    def pick(params):
        if params["size"] > 100:
            return left
        return middle if params["size"] > 10 else right

    return pick


with DAG("branches", params={"size": 1}):
    join = None
    for stage in range(50):
        arms = [[work.override(task_id=f"s{stage}_{arm}{step}")() for step in range(6)] for arm in "abc"]
        branch = task.branch(picker(*(f"s{stage}_{arm}0" for arm in "abc")), task_id=f"s{stage}_pick")()
        if join:
            join >> branch
        join = work.override(task_id=f"s{stage}_join", trigger_rule=os.environ["JOIN_RULE"])()
        for arm in arms:
            last = branch
            for each in [*arm, join]:
                last = last >> each

"""What the cluster's task_instance_mutation_hook sets decides where and when a try runs."""

import pytest
from harness import wait_until

pytestmark = pytest.mark.deployment

SETTINGS = "home/config/airflow_local_settings.py"


def test_a_pool_that_the_hook_gives_holds_across_a_restart(turnout):
    hook = """
    def task_instance_mutation_hook(task_instance, dag_run):
        task_instance.pool, task_instance.pool_slots = dag_run.conf["pool"], 2
        task_instance.priority_weight += task_instance.map_index
    """
    turnout.write(hook, SETTINGS, prelude="")
    turnout.add_dag("with DAG('d'):\n    task(gate, task_id='t').expand(name=list('abc'))")
    turnout("pools", "set", "narrow", 3, "")
    first = turnout.scheduler()
    turnout.trigger("r", "d", "--conf", '{"pool": "narrow"}')
    turnout.reached("c")
    first.kill()
    first.wait()
    turnout.scheduler()

    assert "the pool narrow is full" in " ".join(turnout("why", "d", "t", "--map-index", 0).stdout.split())
    assert turnout.tasks() == {"t[0]": "scheduled", "t[1]": "scheduled", "t[2]": "running"}
    turnout.open("c")
    turnout.reached("b")
    assert turnout.tasks()["t[0]"] == "scheduled"
    turnout.open()
    assert turnout.ended() == "success"


def test_a_retry_is_placed_anew(turnout):
    hook = "def task_instance_mutation_hook(ti):\n    if ti.try_number >= 1:\n        ti.pool = 'retries'"
    turnout.write(hook, SETTINGS, prelude="")
    turnout.add_dag(
        "with DAG('d'):\n    task(lambda ti: 1 / (ti.try_number - 1), task_id='t', retries=1, retry_delay=0)()"
    )
    turnout.scheduler()
    turnout.trigger()
    wait_until(lambda: "its pool retries does not exist" in " ".join(turnout("why", "d", "t").stdout.split()))
    assert turnout.tasks(column="try_number") == {"t": 1}
    turnout("pools", "set", "retries", 1, "")
    assert turnout.ended() == "success"


def test_a_hook_that_fails_fails_the_try_and_what_is_in_vain_is_said(turnout):
    hook = """
    import os

    def task_instance_mutation_hook(task_instance):
        name = task_instance.task_id
        task_instance.queue, task_instance.executor_config = "special", {"image": "large"}
        task_instance.priority_weight = name == "fine"
        if name == "garbled":
            task_instance.pool = chr(0xD800)
        if name == "dies":
            os._exit(3)
        task_instance.pool_slots = 1 / 0 if name == "raises" else int(name != "unfit")
    """
    turnout.write(hook, SETTINGS, prelude="")
    result = turnout.run("""
    with DAG("d"):
        names = "fine", "raises", "unfit", "garbled", "dies"
        fine, *_, dies = (task(lambda ti: ti.queue, task_id=name)() for name in names)
        fine >> dies
    """)
    assert result.values["fine"] == "special"
    assert "sets ti.executor_config, which Turnout does not act on" in result.logs
    assert "it raised ZeroDivisionError" in result.reasons["raises"]
    assert "pool_slots is 0" in result.reasons["unfit"]
    assert "a character that a name cannot have" in result.reasons["garbled"]
    assert "its process exited with status 3" in result.reasons["dies"]


def test_a_hook_that_hangs_is_named_and_holds_up_no_other_dag(turnout):
    turnout.write("def task_instance_mutation_hook(ti):\n    ti.dag_id == 'd' and gate('hook')", SETTINGS)
    turnout.add_dag("with DAG('d'):\n    noting('t')")
    turnout.scheduler()
    turnout.trigger()
    turnout.settle()
    wait_until(lambda: turnout.sql("SELECT dag_id, kind FROM turnout_problems") == [("d", "hook")])
    assert "task_instance_mutation_hook has been called" in " ".join(turnout("why", "d", "t").stdout.split())
    turnout.open()
    assert turnout.ended() == "success"

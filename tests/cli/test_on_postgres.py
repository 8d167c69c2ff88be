"""Commands on a machine that is not the scheduler's."""

import socket

from harness import wait_until

DAG = "with DAG('d'):\n    noting('t')"


def test_an_old_copy_of_the_folder_brings_no_dag_back(local):
    file = local.add_dag(DAG)
    local.scheduler()
    wait_until(lambda: local.sql("SELECT dag_id FROM turnout_dags WHERE is_active"))
    file.unlink()
    wait_until(lambda: not local.sql("SELECT dag_id FROM turnout_dags WHERE is_active"))

    local.set("core", "dags_folder", local.write(DAG, "old copy/dag.py").parent)
    assert local.rows("dags", "list") == []

    local("jobs", "check", "--hostname", socket.gethostname())
    assert "No scheduler is running on elsewhere" in local("jobs", "check", "--hostname", "elsewhere", exits=1).stderr


def test_a_task_waits_while_the_database_is_locked(local):
    local.add_dag("""
        from airflow.sdk import Variable

        with DAG("d"):
            task(lambda: gate("t") or Variable.set("key", "value"), task_id="t")()
    """)
    local.set("turnout", "scheduler_lease", 5)
    local.scheduler()
    local.trigger()
    local.reached("t")
    with local.connection() as other:
        other.exec_driver_sql("LOCK TABLE turnout_variables")
        local.open()
        waits = "SELECT DISTINCT waitstart FROM pg_locks WHERE relation = 'turnout_variables'::regclass AND NOT granted"
        first = wait_until(lambda: [each for each in local.sql(waits) if each[0]])
        wait_until(lambda: [each for each in local.sql(waits) if each[0]] not in ([], first))
    assert local.ended() == "success"

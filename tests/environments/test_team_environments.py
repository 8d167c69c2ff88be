"""[turnout] python names an environment of real Airflow, or of the oldest Python with the oldest libraries."""

import json

import pytest
from team_environment import contents

DAG = """
    import sqlalchemy, subprocess
    from airflow.operators.bash import BashOperator
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

    with DAG("d"):
        @task
        def inside():
            real = [each.__name__ for each in list(sys.modules.values()) if is_airflows_own(each)]
            return {"prefix": sys.prefix, "sqlalchemy": sqlalchemy.__version__, "real": real}

        def is_airflows_own(module):
            file = getattr(module, "__dict__", {}).get("__file__") or ""
            return "site-packages/airflow/" in file and ("/providers/" not in file or "/providers/standard/" in file)

        inside()
        SQLExecuteQueryOperator(task_id="sql", conn_id="db", sql="SELECT {{ 40 + 2 }}")
        read = "from airflow.models import Variable; print(Variable.get('k'))"
        BashOperator(task_id="bash", bash_command=f'airflow variables set k v && python -c "{read}"')
"""
OF_EVERY_LIBRARY = """
    import pendulum
    from airflow.models import DagBag
    from airflow.operators.empty import EmptyOperator
    from airflow.sdk import Param
    from airflow.sensors.time_delta import TimeDeltaSensorAsync

    start = pendulum.datetime(2026, 1, 1, tz="Europe/Paris")
    with DAG("d", schedule="0 9 * * *", start_date=start, params={"at": Param("09:30:00.5Z", format="time")}):
        @task
        def moment():
            return start

        @task
        def inside(moment, text, dag=None):
            from airflow.macros import dateutil
            from airflow.utils import yaml
            following = dag.following_schedule(moment)
            found = DagBag(HERE / "bag").dag_ids
            return [sys.version_info[:2], moment.timezone_name, following.isoformat(), text, yaml.safe_load("a"), found]

        inside(moment(), "{{ ds }} {{ params.at }}")
        TimeDeltaSensorAsync(task_id="deferred", delta=timedelta(0))
        task.branch(lambda: "left", task_id="choose")() >> [EmptyOperator(task_id=each) for each in ("left", "right")]
"""
EVERY_MODULE = """
    import importlib, pkgutil

    for name in ("compat", "core", "runner", "sdk", "testing"):
        package = importlib.import_module(f"turnout.{name}")
        for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not each.name.startswith("turnout.compat.retired."):
                importlib.import_module(each.name)

    dag = DAG("every_module")
"""


@pytest.mark.parametrize(("airflow", "sqlalchemy"), [("2.11.2", "1.4."), ("3.3.2", "2.")])
def test_dags_run_on_airflows_providers_and_leave_it_as_it_was(turnout, airflow_environment, airflow, sqlalchemy):
    folder = airflow_environment(airflow)
    turnout.env["AIRFLOW_CONN_DB"] = json.dumps({"conn_type": "sqlite", "host": f"{turnout.folder}/data.db"})
    before = contents(folder)

    run = turnout.run(DAG)
    providers = [each["package_name"] for each in turnout.rows("providers", "list")]
    checked = turnout("check", "dag.py", exits=None)

    assert run.state == "success", run.logs
    assert run.values["inside"].pop("sqlalchemy").startswith(sqlalchemy)
    assert run.values["inside"] == {"prefix": str(folder), "real": []}
    assert (run.values["sql"], run.values["bash"]) == ([[42]], "v")
    assert "apache-airflow-providers-sqlite" in providers
    assert (checked.returncode, checked.stderr) == (0, "")
    assert contents(folder) == before
    whose = turnout("-B", "-c", "import airflow; print(airflow.__version__)", program=folder / "bin/python")
    assert whose.stdout.split()[-1] == airflow


def test_the_oldest_python_with_the_oldest_libraries(turnout, oldest_environment):
    turnout.write("dag = DAG('seen')", "bag/seen.py"), turnout.write("dag = DAG('hidden')", "bag/hidden.py")
    turnout.write("hid*", "bag/.airflowignore", prelude="")
    turnout.write(EVERY_MODULE, "modules.py")

    run = turnout.run(OF_EVERY_LIBRARY, "--logical-date", "2026-02-14T08:00:00Z")

    assert run.state == "success", run.logs
    assert run.values["inside"] == [
        [3, 10],
        "Europe/Paris",
        "2026-01-01T08:00:00+00:00",
        "2026-02-14 09:30:00.5Z",
        "a",
        ["seen"],
    ]
    assert "skipped" in turnout("simulate", "dag.py").stdout
    turnout("check", "modules.py")

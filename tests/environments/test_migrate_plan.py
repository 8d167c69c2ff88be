"""`turnout migrate plan`, on installations that real Airflow has filled or parsed."""

import json
import sqlite3
import subprocess
import textwrap
from contextlib import closing

import pytest
from environments.filled_airflow import new_airflow
from servers import program
from team_environment import contents

PRELUDE = """\
import os
from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.operators.empty import EmptyOperator

# Airflow is started with this variable, and the plan is not.
THERE = "LEDGER_FOLDER" in os.environ
ONCE = {"start_date": datetime(2024, 1, 1), "schedule": None}
"""
FILES = {
    "broken.py": "raise ValueError('It never loaded.')",
    "team/needs_a_variable.py": "with DAG('needs_a_variable', **ONCE): os.environ['LEDGER_FOLDER']",
    "team/needs_it_too.py": "\n\nwith DAG('needs_it_too', **ONCE): os.environ['LEDGER_FOLDER']",
    "deleted.py": "dag = DAG('deleted', **ONCE)",
    "edited.py": "with DAG('edited', **ONCE): EmptyOperator(task_id='a')",
    "helped.py": "from names import NAME\nwith DAG('helped', **ONCE): EmptyOperator(task_id=NAME)",
    "names.py": "NAME = 'a'",
    "example.py": "dag = DAG('example', **ONCE)",
    "graphs.py": """
        with DAG("differs", **ONCE):
            a, b, c = (EmptyOperator(task_id=name) for name in "abc")
            a >> (b if THERE else c)
            EmptyOperator(task_id="theirs" if THERE else "ours") << a
            EmptyOperator(task_id="rule", trigger_rule="all_done" if THERE else "one_failed")
            EmptyOperator(task_id="role").is_setup = THERE
            double = task(lambda n: n, task_id="mapping")
            double.expand(n=[1]) if THERE else double(1)
        with DAG("there_only" if THERE else "here_only", **ONCE):
            EmptyOperator(task_id="a")
        with DAG("arguments", default_args={"run_as_user": "etl", "executor_config": {"gpu": 1}}, **ONCE):
            @task.branch
            def choose():
                return "grandchild"
            choose() >> EmptyOperator(task_id="child") >> EmptyOperator(task_id="grandchild")
            task(lambda n: n, task_id="each", trigger_rule="none_failed").expand(n=[1, 2])
    """,
    "schedules.py": """
        from airflow.timetables.trigger import CronTriggerTimetable

        old, now = datetime(2024, 1, 1), datetime.now()
        berlin = CronTriggerTimetable("0 3 * * 1", timezone="Europe/Berlin")
        for number, schedule in enumerate(["* * * * *", "@monthly", "@once", timedelta(hours=7), berlin]):
            for name, start in {"old": old, "now": now, "future": datetime(2090, 1, 1)}.items():
                for catchup in (True, False):
                    dag_id = f"{name}_{number}_{catchup}"
                    globals()[dag_id] = DAG(dag_id, start_date=start, schedule=schedule, catchup=catchup)
        later = DAG("later", start_date=old, schedule="0 3 * * *" if THERE else "0 4 * * *", catchup=True)
        behind = DAG("behind", start_date=old, schedule="@daily", catchup=THERE)
    """,
}


def planned(turnout, airflow, exits=0):
    return json.loads(turnout("migrate", "plan", *airflow.options, "--json", exits=exits).stdout)


def found(plan, kind):
    return {each["message"]: each["names"] for each in plan["findings"] if each["kind"] == kind}


def everything_in(airflow):
    files = contents(airflow.home) | {path: path.lstat().st_mtime_ns for path in airflow.python.parents[1].rglob("*")}
    if not airflow.database_url.startswith("postgresql"):
        return files
    command = [program("psql").resolve().with_name("pg_dump"), airflow.database_url.replace("+psycopg2", "")]
    dump = subprocess.run(command, capture_output=True, check=True).stdout
    # Each dump has a random key on two such lines.
    return files | {"database": [line for line in dump.splitlines() if not line.startswith((b"\\r", b"\\u"))]}


def test_what_airflow_has_run_can_move_and_nothing_is_written(turnout, filled, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    turnout.env |= {"HOME": str(scratch), "TMPDIR": str(scratch), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    before = everything_in(filled)

    plan = planned(turnout, filled)

    assert everything_in(filled) == before
    assert (list(scratch.iterdir()), turnout.home.exists()) == ([], False)
    assert (plan["can_move"], plan["airflow"]["version"]) == (True, filled.version)
    names = ["assets.py", "by_hand.py", "changed.py", "ledger.py", "rules.py"]
    assert {each["name"]: each["error"] for each in plan["files"]} == dict.fromkeys(names)
    assert [each["result"] for each in plan["dags"]] == ["same"] * 12
    # It is at its max_active_runs, and has run 1 January.
    [unfinished] = [each for each in plan["dags"] if each["dag_id"] == "unfinished"]
    assert unfinished["next_run"]["turnout"]["data_interval_start"] == "2024-01-02T00:00:00+00:00"
    part = "appbuilder_views" if filled.version.startswith("2.") else "fastapi_apps"
    assert found(plan, "unused-plugin-part") == {part: ["house"]}
    copied = [] if filled.database_url.startswith("sqlite") else ["[database] sql_alchemy_conn"]
    assert [each["message"] for each in plan["findings"] if each["kind"] != "left-behind"] == [part, *copied]
    left = sorted(name.split(" (")[0] for names in found(plan, "left-behind").values() for name in names)
    # The role may read a DAG without its logs and, in later releases, the audit log that a User may not.
    assert [each for each in left if each != "Auditor"] == [
        "auditor",
        "auditor in Auditor",
    ] * filled.version.startswith("2.")


@pytest.mark.parametrize("version", ["2.11.2", "3.3.2"])
def test_a_stock_installation_gives_no_finding_and_a_troubled_one_gives_each(turnout, airflow_environment, version):
    airflow = new_airflow(version, airflow_environment(version), turnout.folder / "airflow")
    del turnout.env["AIRFLOW__TURNOUT__PYTHON"], turnout.env["AIRFLOW_HOME"]
    airflow.set(load_examples=True)
    assert planned(turnout, airflow)["findings"] == []

    airflow.set(load_examples=False, compress_serialized_dags=True)
    for name, text in FILES.items():
        turnout.write(textwrap.dedent(text), f"airflow/dags/{name}", PRELUDE)
    airflow.airflow("dags", "reserialize")
    airflow.set(sentry_on=True, default_impersonation="etl")
    turnout.write("with DAG('edited', **ONCE): EmptyOperator(task_id='b')", "airflow/dags/edited.py", PRELUDE)
    turnout.write("NAME = 'other'", "airflow/dags/names.py", prelude="")
    turnout.write("import lost", "airflow/plugins/helper.py", prelude="")
    turnout.write("import lost\nfrom airflow.plugins_manager import AirflowPlugin", "airflow/plugins/page.py", "")
    for name in ("deleted.py", "example.py"):
        (airflow.home / "dags" / name).unlink()
    with closing(sqlite3.connect(airflow.home / "airflow.db", isolation_level=None)) as db:
        db.execute("UPDATE dag SET fileloc = '/lib/airflow/example_dags/example.py' WHERE dag_id = 'example'")
        if version.startswith("2."):
            # Only its scheduler records these.
            db.execute("INSERT INTO import_error (filename) VALUES (?)", [str(airflow.home / "dags/broken.py")])

    plan = planned(turnout, airflow, exits=1)

    assert found(plan, "fails-in-airflow") == {"ValueError: It never loaded.": ["broken.py"]}
    needy = ["team/needs_a_variable.py", "team/needs_it_too.py"]
    assert found(plan, "import-error") == {"KeyError: 'LEDGER_FOLDER'": needy}
    assert [(each["names"], each["breaks"]) for each in plan["findings"] if each["kind"] == "plugin-error"] == [
        ([str(airflow.home / "plugins/helper.py")], True),
        ([str(airflow.home / "plugins/page.py")], False),
    ]
    assert found(plan, "missing-dag") == {
        "Its file is not among those found": ["deleted"],
        "graphs.py loads without it": ["there_only"],
    }
    assert sorted(found(plan, "different-graph")) == [
        "A setup task in Airflow is a work task here (role)",
        "Edges that only Airflow has (a >> b)",
        "Edges that only Turnout has (a >> c)",
        "Tasks that only Airflow has (theirs)",
        "Tasks that only Airflow maps (mapping)",
        "Tasks that only Turnout has (ours)",
        "The rule is all_done in Airflow, and one_failed here (rule)",
    ]
    assert found(plan, "not-compared") == {
        "Airflow does not have it": ["here_only"],
        "It has changed since Airflow parsed it": ["edited", "helped"],
    }
    assert {each["dag_id"]: each["result"] for each in plan["dags"] if each["result"] != "same"} == (
        dict.fromkeys(["behind", "differs", "later"], "different")
        | dict.fromkeys(["deleted", "needs_a_variable", "needs_it_too", "there_only"], "missing")
        | dict.fromkeys(["edited", "helped", "here_only"], "not-compared")
    )
    assert list(found(plan, "bad-branch-target").values()) == [["arguments"]]
    assert {"arguments", "differs"} <= set(found(plan, "impersonation")["Tasks that run as etl"])
    ignored = {each["message"]: each["breaks"] for each in plan["findings"] if each["kind"].startswith("ignored-")}
    assert ignored == {
        "executor_config": False,
        "[core] compress_serialized_dags = True": False,
        "[sentry] sentry_on = True": False,
    }
    assert all(each["advice"] for each in plan["findings"])

"""The commands that scripts written for Airflow use, with their output."""

import json
import os
import pty
import subprocess
import sys

import pytest
import yaml
from harness import BIN, DATE, ROOT

SHIPPING = (ROOT / "examples/shipping.py").read_text()
RUN = f"manual__{DATE}"


def test_trigger_and_look_at_the_states_under_airflows_name(turnout):
    turnout.add_dag(SHIPPING)
    turnout.start("scheduler")
    waited = turnout("dags", "trigger", "shipping", "-l", DATE, "--wait", program="airflow").stderr

    assert (
        waited.index("\nchoose ") < waited.index("\nby_air ") < waited.index("\ninvoice ") < waited.index("\narchive ")
    )
    table = turnout("tasks", "states-for-dag-run", "shipping", RUN, program="airflow").stdout.splitlines()

    cells = [[cell.strip() for cell in line.split("|")] for line in table]
    assert cells[0] == ["dag_id", "logical_date", "task_id", "state", "start_date", "end_date"]
    assert [at for at, mark in enumerate(table[1]) if mark == "+"] == [
        at for at, mark in enumerate(table[0]) if mark == "|"
    ]
    assert {row[2]: row[3] for row in cells[2:-1]} == {"choose": "success", "by_air": "success"} | dict.fromkeys(
        ["by_road", "hold", "invoice", "archive"], "skipped"
    )
    assert cells[-1] == [""]
    assert "Following branch by_air" in turnout("tasks", "logs", "shipping", "choose", DATE).stdout
    assert "the branch choose returned 'by_air'" in turnout("tasks", "logs", "shipping", "hold").stderr


def test_listing_dags_needs_no_scheduler(turnout):
    assert turnout("dags", "list").stdout == "No data found\n"
    path = turnout.add_dag(SHIPPING)
    turnout.add_dag("dag = DAG('nightly', schedule='@daily')", "nested/nightly.py")
    broken = turnout.add_dag("dag = DAG('broken'", "broken.py")

    done = turnout("dags", "list", "-o", "json")

    nightly, shipping = json.loads(done.stdout)
    assert shipping == {
        "dag_id": "shipping",
        "fileloc": str(path),
        "owners": ["airflow"],
        "is_paused": "False",
        "bundle_name": "dags-folder",
        "bundle_version": None,
    }
    assert nightly["is_paused"] == "True"
    assert done.stderr.startswith(f"{broken}:")
    assert yaml.safe_load(turnout("dags", "list", "-o", "yaml").stdout) == [nightly, shipping]
    path.unlink()
    assert turnout("dags", "list", "-o", "plain", "--columns", "dag_id").stdout.split() == ["dag_id", "nightly"]


def test_a_trigger_says_what_its_run_is_waiting_for(turnout):
    turnout.add_dag("dag = DAG('nightly', schedule='@daily')")
    done = turnout("dags", "trigger", "nightly", "-e", "2026-02-14", "-c", '{"n": 1}', "-o", "json")
    [row] = json.loads(done.stdout)
    assert (row["conf"], row["state"], row["dag_run_id"]) == ({"n": "1"}, "queued", "manual__2026-02-14T00:00:00+00:00")
    assert "is paused" in done.stderr
    assert "No scheduler is running" in done.stderr
    assert "already has a run" in turnout("dags", "trigger", "nightly", "-e", "2026-02-14", exits=1).stderr
    assert "Did you mean 'nightly'?" in turnout("dags", "trigger", "nigthly", exits=1).stderr


def test_waiting_ends_with_the_runs_state(turnout):
    turnout.add_dag("with DAG('d'):\n    task(lambda dag_run: 1 / dag_run.conf['n'], task_id='divide')()")
    turnout.start("scheduler")
    turnout("dags", "trigger", "d", "-c", '{"n": 1}', "-r", "good", "--wait")
    assert (
        "ZeroDivisionError" in turnout("dags", "trigger", "d", "-c", '{"n": 0}', "-r", "bad", "--wait", exits=1).stderr
    )
    assert [(row["run_id"], row["state"]) for row in turnout.rows("dags", "list-runs", "d")] == [
        ("bad", "failed"),
        ("good", "success"),
    ]
    assert [row["run_id"] for row in turnout.rows("dags", "list-runs", "-d", "d", "--state", "success")] == ["good"]
    assert turnout.rows("dags", "list-runs", "d", "-e", "2020-01-01") == []


def test_a_success_with_failed_tasks_says_so(turnout):
    path = turnout.write("""
        with DAG("d"):
            task(lambda: 1 / 0, task_id="load")() >> task(lambda: 1, task_id="cleanup", trigger_rule="all_done")()
    """)
    assert "although load failed" in turnout("run", path).stdout
    assert "although load failed" in turnout("dags", "list-runs", "d").stderr


def test_dags_test(turnout):
    path = turnout.add_dag("""
        with DAG("d"):
            task(lambda: 1 / 0, task_id="fails")() >> task(lambda ds: print("on", ds), task_id="prints")()
    """)
    assert "DagRun failed" in turnout("dags", "test", "d", "2026-02-14", exits=1).stderr
    done = turnout("dags", "test", "d", "2026-02-14", "-f", path, "--mark-success-pattern", "fai.*", "--show-dagrun")
    assert "INFO - on 2026-02-14" in done.stdout
    assert '"fails" -> "prints"' in done.stdout


def test_the_log_of_each_try_and_index(turnout):
    turnout.run("""
        @task(retries=1, retry_delay=0)
        def flaky(n, ti):
            print("index", n, "try", ti.try_number)
            assert ti.try_number == 2

        with DAG("d"):
            flaky.expand(n=[0, 1])
    """)
    assert "index 1 try 2" in turnout("tasks", "logs", "d", "flaky", "--map-index", 1).stdout
    assert "index 0 try 1" in turnout("tasks", "logs", "d", "flaky", "--map-index", 0, "--try-number", 1).stdout
    assert "Give --map-index, from 0 to 1" in turnout("tasks", "logs", "d", "flaky", exits=1).stderr
    assert "Did you mean 'flaky'?" in turnout("tasks", "logs", "d", "flakey", exits=1).stderr


def test_a_script_runs_its_dag_as_it_is_in_memory(turnout):
    path = turnout.write("""
        from airflow.models import Variable
        FACTOR = 1

        with DAG("d") as dag:
            task(lambda ds, params: [ds, params["n"] * FACTOR, Variable.get("v")], task_id="a")()

        if __name__ == "__main__":
            FACTOR = 10
            Variable.set("v", "set by the script")
            run = dag.test(logical_date=datetime(2026, 2, 14), run_conf={"n": 2})
            print(run.state, run.get_task_instance("a").xcom_pull("a"))
    """)
    done = subprocess.run([sys.executable, path], env=turnout.env, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "success ['2026-02-14', 20, 'set by the script']"


def test_a_terminal_shows_progress(turnout):
    path = turnout.write("""
        @task
        def waits():
            while not (HERE / "go").exists():
                time.sleep(0.01)

        with DAG("d"):
            waits()
    """)
    screen, terminal = pty.openpty()
    process = subprocess.Popen([BIN / "turnout", "run", path], env=turnout.env | {"TERM": "xterm"}, stdout=terminal)
    shown = b""
    while b"0 of 1 tasks done, running waits" not in shown:
        shown += os.read(screen, 4096)
    (turnout.folder / "go").touch()
    assert process.wait() == 0
    os.close(terminal)
    os.close(screen)


def test_graph(turnout):
    path = turnout.write("""
        from airflow.sdk import Label, TaskGroup
        with DAG("d"):
            first = task(lambda: 1, task_id="end")()
            with TaskGroup("group"):
                first >> Label('say "when" | <b>') >> task(lambda: 1, task_id="b", trigger_rule="all_done")()
    """)
    assert json.loads(turnout("graph", turnout.folder, "--format", "json").stdout) == [
        {
            "dag_id": "d",
            "tasks": [
                {"task_id": "end", "trigger_rule": "all_success", "upstream": []},
                {"task_id": "group.b", "trigger_rule": "all_done", "upstream": ["end"]},
            ],
        }
    ]
    assert "group.b  @task after end (all_done)" in turnout("graph", path).stdout
    assert r'"end" -> "group.b" [label="say \"when\" | <b>"]' in turnout("graph", path, "--format", "dot").stdout
    mermaid = turnout("graph", path, "--format", "mermaid").stdout
    assert 't0 -->|"say #34;when#34; #124; #60;b#62;"| t1' in mermaid
    assert not turnout.home.exists()


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_example(turnout, example):
    turnout.env["TMPDIR"] = str(turnout.folder)
    assert turnout.run(example).state == "success"


def test_the_cleanup_example_cleans_up_and_alerts_on_a_failure(turnout):
    turnout.env["TMPDIR"] = str(turnout.folder)
    result = turnout.run(ROOT / "examples/cleanup_and_alert.py", "--conf", '{"break_load": true}')
    assert (result.state, result.states["alert"], result.states["remove_staging"]) == ("failed", "success", "success")
    assert list(turnout.folder.glob("staging-*")) == []

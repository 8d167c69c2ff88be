"""A script or a test reaches the database and the engine through a script server."""

import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from unittest import mock

import psutil
import pytest
from airflow.configuration import conf
from airflow.exceptions import AirflowException
from airflow.models import DagRun, Variable
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, task
from airflow.utils.session import create_session
from harness import is_alive, wait_until
from sqlalchemy.exc import OperationalError

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


def servers(pid=None):
    """The script server of a process, and then those that it has forked."""
    found = [each for each in psutil.Process(pid).children() if "turnout.operations.scripts.server" in command_of(each)]
    return [*found, *(child for each in found for child in each.children())]


def command_of(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


def test_the_same_processes_serve_every_home_that_a_suite_uses(tmp_path, monkeypatch):
    Variable.set("where", "first")
    before = set(servers())
    for name in ("a", "b", "a"):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("TURNOUT_HOME", "relative")
        Variable.set("where", Variable.get("where", "") + name)
    assert Variable.get("where") == "aa"
    shutil.rmtree(tmp_path / "a/relative")
    assert Variable.get("where", None) is None
    assert before and set(servers()) <= before


def test_a_setting_that_code_has_changed_holds_in_the_server():
    conf.set("turnout", "max_query_rows", 3)
    with pytest.raises(OperationalError, match="more than 3 rows"), create_session() as session:
        session.execute(ENDLESS.format("i"))


def _count_up(name):
    for number in range(10):
        Variable.set(name, number)
        assert Variable.get(name) == str(number)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_threads_and_forked_children_each_get_their_own_replies():
    _count_up("parent")
    children = [multiprocessing.get_context("fork").Process(target=_count_up, args=[name]) for name in "ab"]
    for child in children:
        child.start()
    with ThreadPoolExecutor() as pool:
        list(pool.map(_count_up, "xyz"))
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]


def test_an_interrupted_request_leaves_no_reply_for_the_next():
    Variable.set("after", "right")
    with (
        mock.patch("turnout.runner.script.server_connection.Connection.receive", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        Variable.get("missing")
    assert Variable.get("after") == "right"


def test_a_server_that_has_died_is_replaced_even_where_sockets_are_forbidden(monkeypatch):
    Variable.set("kept", "yes")
    for process in (killed := servers()):
        process.kill()
    wait_until(lambda: not any(is_alive(each.pid) for each in killed))
    monkeypatch.setattr(socket, "socket", mock.Mock(side_effect=OSError("no network in tests")))
    assert Variable.get("kept") == "yes"


def test_a_value_of_the_wrong_type_fails_only_its_request():
    with pytest.raises(AirflowException, match="wrong type"):
        Variable.set("a", "b", description=["not text"])
    assert Variable.get("a", None) is None


def test_a_run_has_the_scripts_patches_clock_and_output(capsys):
    with DAG("d") as dag:
        task(lambda: print("the host is", socket.gethostname()), task_id="t")()
    noon = datetime(2026, 2, 14, 12, tzinfo=UTC)
    with (
        mock.patch("socket.gethostname", lambda: "patched"),
        mock.patch.object(time, "time", lambda: noon.timestamp() + 0.5),
    ):
        first = dag.test()
        runs = []
        thread = threading.Thread(target=lambda: runs.append(dag.test()))
        thread.start()
        thread.join()
    assert [first.logical_date, runs[0].logical_date] == [noon, noon.replace(microsecond=500_000)]
    assert capsys.readouterr().out.count("the host is patched") == 2


def test_a_dag_that_the_tested_one_triggers_is_imported_from_its_own_file(turnout):
    turnout.add_dag('with DAG("other"):\n    task(lambda: None, task_id="t")()')
    with DAG("d") as dag:
        TriggerDagRunOperator(task_id="go", trigger_dag_id="other")

    assert dag.test().state == "success"
    assert [run.state for run in DagRun.find("other")] == ["success"]


SLEEPER = """
    with DAG("d") as dag:
        @task
        def sleep():
            (HERE / "pid").write_text(f"{os.getpid()}\\n")
            time.sleep(600)

        sleep() >> task(lambda: print("tidied"), task_id="tidy")().as_teardown()

    run = dag.test()
    print("ended as", run.state, [name for name in ("sqlalchemy", "turnout.store", "click") if name in sys.modules])
"""


def test_ctrl_c_stops_the_run_and_the_server_ends_with_the_script(turnout):
    command = [sys.executable, turnout.write(SLEEPER)]
    with subprocess.Popen(command, env=turnout.env, stdout=subprocess.PIPE, text=True, process_group=0) as script:
        pid = wait_until(lambda: (file := turnout.folder / "pid").exists() and file.read_text().strip())
        started = servers(script.pid)
        os.killpg(script.pid, signal.SIGINT)
        printed = script.stdout.read()
    assert "Stopping the tasks" in printed and "tidied" in printed
    assert printed.endswith("ended as failed []\n")
    assert len(started) == 2
    wait_until(lambda: not any(is_alive(each) for each in [pid, *(each.pid for each in started)]))

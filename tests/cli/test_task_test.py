"""`tasks test` and `tasks render`."""

import json
import sqlite3
import subprocess
from contextlib import closing

from harness import BIN, DATE, is_alive, wait_until

PIPELINE = """
from airflow.operators.bash import BashOperator
from airflow.sdk import Variable

print("importing")
with DAG("d", params={"unit": "kg"}):
    @task
    def extract():
        return [3, 0]

    @task(retries=2, on_failure_callback=lambda context: print("called back:", repr(context["exception"])))
    def share(parts):
        whole = 12
        return whole / parts

    @task
    def load(rows, ti, params, test_mode):
        if test_mode:
            ti.xcom_push("note", "mine")
            Variable.set("cursor", "moved")
            print("saw", rows, ti.xcom_pull(key="note"), Variable.get("cursor"), params["unit"], os.environ["TARGET"])

    rows = extract()
    share.expand(parts=rows)
    load(rows)
    rows >> BashOperator(task_id="report", bash_command="echo {{ ds }} {{ ti.xcom_pull('extract') }}")
    BashOperator(task_id="typo", bash_command="echo {{ nothing }}")
"""


def dump(turnout):
    with closing(sqlite3.connect(turnout.home / "turnout.db")) as db:
        return list(db.iterdump()), sorted((turnout.home / "logs").rglob("*"))


def test_a_task_reads_a_real_run_and_changes_nothing(turnout):
    turnout.add_dag(PIPELINE)
    turnout("dags", "test", "d", DATE, "--mark-success-pattern", "share|typo")
    before = dump(turnout)

    done = turnout("tasks", "test", "d", "load", DATE, "-t", '{"unit": "t"}', "--env-vars", '{"TARGET": 7}')
    failed = turnout("tasks", "test", "d", "share", DATE, "--map-index", 1, exits=1)
    rendered = turnout("tasks", "render", "d", "report", DATE, "--json")

    assert "saw [3, 0] mine moved t 7" in done.stdout
    assert failed.stdout.count("called back: ZeroDivisionError") == 1
    assert failed.stderr == "share[1] ended as failed. Nothing was stored.\n"
    assert json.loads(rendered.stdout)["bash_command"] == "echo 2026-02-14 [3, 0]"
    assert "from 0 to 1" in turnout("tasks", "test", "d", "share", DATE, "--map-index", 2, exits=1).stderr
    assert dump(turnout) == before


def test_any_date_will_do_but_a_mistake_is_named(turnout):
    turnout.add_dag(PIPELINE)
    shown = turnout("tasks", "test", "d", "report", "2020-05-06", "--dry-run").stdout.splitlines()
    assert (shown[1], shown[3]) == ("# property: bash_command", "echo 2020-05-06 None")
    assert "'nothing' is undefined" in turnout("tasks", "render", "d", "typo", DATE, exits=1).stderr
    assert "Did you mean 'report'?" in turnout("tasks", "test", "d", "reprot", exits=1).stderr
    assert "is not a date" in turnout("tasks", "test", "d", "report", "yesterday", exits=1).stderr
    assert "over the output of extract" in turnout("tasks", "test", "d", "share", "--map-index", 0, exits=1).stderr


def test_the_debugger_opens_where_the_task_failed(turnout):
    path = turnout.write("with DAG('d'):\n    @task\n    def divide(whole=6):\n        whole / 0\n    divide()")
    command = [BIN / "turnout", "tasks", "test", "d", "divide", "-S", path, "--post-mortem"]
    done = subprocess.run(command, env=turnout.env, input="p whole * 7\nq\n", capture_output=True, text=True)
    assert done.returncode == 1
    assert "(Pdb) 42" in done.stdout


def test_a_task_that_waits_runs_to_its_end(turnout):
    turnout.add_dag(
        """
        from airflow.sdk import BaseOperator
        from airflow.triggers.temporal import TimeDeltaTrigger

        class Waits(BaseOperator):
            template_fields = ["text"]
            text = "{{ '{{ once }}' }}"

            def execute(self, context):
                wait, limit = (timedelta(seconds=each) for each in self.params["seconds"])
                self.defer(trigger=TimeDeltaTrigger(wait), method_name="done", kwargs={"n": 5}, timeout=limit)

            def done(self, context, event, n):
                print("resumed with", n, self.text)

        with DAG("d", params={"seconds": [0.01, 600]}):
            Waits(task_id="defers")

            @task.sensor(mode="reschedule", poke_interval=0.01)
            def pokes(task_reschedule_count):
                return task_reschedule_count == 2

            pokes()
        """
    )
    assert "resumed with 5 {{ once }}" in turnout("tasks", "test", "d", "defers").stdout
    late = turnout("tasks", "test", "d", "defers", "-t", '{"seconds": [600, 0.01]}', exits=1)
    assert "did not fire in time" in late.stdout
    assert turnout("tasks", "test", "d", "pokes").stdout.count("Not yet") == 2


def test_no_other_dag_is_triggered(turnout):
    turnout.add_dag(
        """
        from airflow.operators.trigger_dagrun import TriggerDagRunOperator
        other = DAG("other")
        with DAG("d"):
            TriggerDagRunOperator(task_id="go", trigger_dag_id="other")
        """
    )
    assert "starts no run of other" in turnout("tasks", "test", "d", "go", exits=1).stdout
    assert turnout.rows("dags", "list-runs", "other") == []


def test_stopping_the_command_stops_the_task(turnout):
    pid_file = turnout.folder / "pid"
    turnout.add_dag(
        f"""
        from airflow.operators.bash import BashOperator
        with DAG("d"):
            BashOperator(task_id="long", bash_command="echo $$ > {pid_file}; echo asleep $$; exec sleep 600")
        """
    )
    command = turnout.start("tasks", "test", "d", "long")
    pid = wait_until(lambda: pid_file.exists() and pid_file.read_text().strip())
    wait_until(lambda: f"asleep {pid}" in command.out.read_text())
    command.terminate()
    assert command.wait() == 1
    wait_until(lambda: not is_alive(pid))


def test_secrets_are_masked(turnout):
    turnout.add_dag(
        """
        with DAG("d"):
            task(lambda header: print("sending", header), task_id="call")("Bearer {{ var.value.api_token }}")
        """
    )
    turnout.env["AIRFLOW_VAR_API_TOKEN"] = "open-sesame"
    assert json.loads(turnout("tasks", "render", "d", "call", "--json").stdout)["op_args"] == ["Bearer ***"]
    assert "sending Bearer ***" in turnout("tasks", "test", "d", "call").stdout


def test_what_the_task_forks_neither_calls_back_nor_minds_our_signals(turnout):
    turnout.add_dag(
        """
        import multiprocessing

        @task(on_success_callback=lambda _: print("called back"))
        def forks():
            if (child := os.fork()) == 0:
                sys.exit()
            os.waitpid(child, 0)
            ready = multiprocessing.Event()
            worker = multiprocessing.get_context("fork").Process(target=lambda: ready.set() or time.sleep(600))
            worker.start()
            ready.wait()
            worker.terminate()
            worker.join()
            print("the worker's status is", worker.exitcode)

        with DAG("d"):
            forks()
        """
    )
    printed = turnout("tasks", "test", "d", "forks").stdout
    assert printed.count("called back") == 1
    assert "the worker's status is -15" in printed

"""Listeners of plugins: which hooks are called where, and that none of the stream is lost."""

import json
import os
import signal

import pytest
from harness import is_alive, wait_until

pytestmark = pytest.mark.deployment

PLUGIN = """
from airflow.listeners import hookimpl
from airflow.models import Variable
from airflow.models.taskinstance import TaskInstance
from airflow.plugins_manager import AirflowPlugin
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
import atexit, json

def say(*words):
    note(json.dumps(words, default=str))
"""
OF_BOTH_VERSIONS = """
class Three:
    @hookimpl
    def on_task_instance_running(self, previous_state, task_instance):
        say("running", task_instance.task_id, previous_state, getattr(task_instance.task, "bash_command", None))

    @hookimpl
    def on_task_instance_success(self, previous_state, task_instance):
        say("success", task_instance.task_id, task_instance.state, isinstance(task_instance, TaskInstance))

    @hookimpl
    def on_task_instance_failed(self, previous_state, task_instance, error):
        ti = task_instance
        say("failed", ti.task_id, ti.try_number, ti.state, error, isinstance(ti, TaskInstance))

    @hookimpl
    async def on_task_instance_skipped(self, task_instance):
        say("skipped", task_instance.task_id, isinstance(task_instance, RuntimeTaskInstance))

    @hookimpl
    def on_asset_event_emitted(self, asset_event):
        say("asset", asset_event.asset.uri, asset_event.source_task_id)

    @hookimpl
    def on_asset_created(self, asset):
        pass

@hookimpl
def on_task_instance_success(previous_state, task_instance, session):
    rows = session.query(TaskInstance).filter(TaskInstance.task_id == task_instance.task_id).count()
    say("success in 2", task_instance.task_id, rows)

@hookimpl
def on_task_instance_running(previous_state, task_instance, session):
    raise RuntimeError("It changes no state.")

@hookimpl
def on_dataset_changed(dataset):
    say("dataset", dataset.uri)

@hookimpl
def on_dag_run_running(dag_run, msg):
    dag = dag_run.dag
    assert dag_run.dag_hash and dag_run.version_number
    say("run", dag_run.state, msg, dag_run.end_date, sorted(dag.tags), dag.get_task("g.echo").downstream_task_ids)

@hookimpl
def on_dag_run_failed(dag_run, msg):
    say("run", dag_run.state, msg, Variable.get("team"), len(dag_run.get_task_instances(state=["failed"])))

@hookimpl
def on_new_dag_import_error(filename, stacktrace):
    say("import error", Path(filename).name, "No good" in stacktrace)

@hookimpl
def before_stopping(component):
    if type(component).__name__ == "Job":
        say("stopping")

atexit.register(lambda: os.getenv("AIRFLOW_CTX_TASK_ID") == "g.echo" and say("exit"))

class Audit(AirflowPlugin):
    name, listeners = "audit", [Three(), sys.modules[__name__]]
"""
EVERY_ENDING = """
from airflow.exceptions import AirflowSkipException
from airflow.operators.bash import BashOperator
from airflow.sdk import Asset, TaskGroup

Stage = __import__("enum").Enum("Stage", "live")

def skips():
    raise AirflowSkipException

defaults = {"trigger_rule": "all_done", "retry_delay": 0}
with DAG("d", tags=["sales"], params={"stage": Stage.live}, default_args=defaults):
    with TaskGroup("g"):
        echo = BashOperator(task_id="echo", bash_command="echo {{ run_id }}", outlets=[Asset("s3://b/k")])
    raises = task(lambda: 1 / 0, task_id="raises", retries=1)()
    echo >> task(skips)() >> raises >> task(lambda: os._exit(3), task_id="dies")()
"""
RUN_ENDS = """
@hookimpl
def on_dag_run_success(dag_run):
    if (SHARED / "down").exists():
        raise ConnectionError("Slack is down.")
    if dag_run.run_id == "held":
        gate("listener")
    say(NAME, dag_run.run_id)

class Plugin(AirflowPlugin):
    name, listeners = NAME, [sys.modules[__name__]]
"""
ONE_TASK = "with DAG('d'): task(lambda: 1, task_id='t')()"


def add_plugin(turnout, source, name="audit", home="home"):
    return turnout.write(f"NAME = {name!r}\n{PLUGIN}{source}", f"{home}/plugins/{name}.py")


def said(turnout, first=None):
    lines = [json.loads(line) for line in turnout.notes if line.startswith("[")]
    return [line[1:] for line in lines if line[0] == first] if first else lines


def problems(turnout):
    return turnout("jobs", "check").stderr


def test_the_hooks_of_both_versions_are_called_with_what_they_ask_for(turnout):
    add_plugin(turnout, OF_BOTH_VERSIONS)
    turnout.env["AIRFLOW_VAR_TEAM"] = "data"
    turnout.add_dag(EVERY_ENDING)
    scheduler = turnout.scheduler()
    turnout.trigger()
    assert turnout.ended() == "failed"
    turnout.add_dag("raise ValueError('No good')", "broken.py")
    wait_until(lambda: said(turnout, "import error") and len(said(turnout, "failed")) == 3)
    turnout("tasks", "mark", "d", "raises", "r", "success", "--yes")
    wait_until(lambda: len(said(turnout, "success")) == 2 and said(turnout, "exit") and said(turnout, "skipped"))
    scheduler.terminate()
    scheduler.wait()

    assert said(turnout, "running")[0] == ["g.echo", "queued", "echo r"]
    assert [words[0] for words in said(turnout, "running")] == ["g.echo", "skips", "raises", "raises", "dies"]
    # As in Airflow 3, a real TaskInstance means that the hook is not in the task's process.
    assert sorted(said(turnout, "success")) == [["g.echo", "success", False], ["raises", "success", True]]
    assert sorted(said(turnout, "success in 2")) == [["g.echo", 1], ["raises", 1]]
    assert said(turnout, "skipped") == [["skips", True]]
    assert sorted(said(turnout, "failed")) == [
        ["dies", 1, "failed", "its process exited with status 3", True],
        ["raises", 1, "up_for_retry", "division by zero", False],
        ["raises", 2, "failed", "division by zero", False],
    ]
    assert said(turnout, "run") == [
        ["running", "started", None, ["sales"], "{'skips'}"],
        ["failed", "task_failure", "data", 2],
    ]
    assert (said(turnout, "asset"), said(turnout, "dataset")) == ([["s3://b/k", "g.echo"]], [["s3://b/k"]])
    assert said(turnout, "import error") == [["broken.py", True]]
    assert said(turnout).index(["exit"]) > said(turnout).index(["success", "g.echo", "success", False])
    assert said(turnout)[-1] == ["stopping"]
    assert "It changes no state." in turnout("tasks", "logs", "d", "g.echo", "r").stdout
    assert "on_asset_created, which Turnout never calls" in turnout("check", exits=None).stdout


def test_a_listener_that_hangs_holds_up_only_itself_and_goes_on_in_order_after_a_crash(turnout):
    add_plugin(turnout, RUN_ENDS, "slow")
    add_plugin(turnout, RUN_ENDS.replace('"held"', '""'), "quick")
    turnout.set("turnout", "max_consumer_lag", 2)
    turnout.set("turnout", "listener_timeout", 600)
    turnout.add_dag(ONE_TASK)
    scheduler = turnout.scheduler()
    for run_id in ("first", "held", "last"):
        turnout.trigger(run_id)
        turnout.ended(run_id)
    turnout.reached("listener")
    wait_until(lambda: len(said(turnout, "quick")) == 3)
    wait_until(lambda: "The consumer listener:slow: It is" in problems(turnout))

    turnout.kill_all(scheduler)
    assert said(turnout, "slow") == [["first"]]
    turnout.open()
    turnout.scheduler()
    wait_until(lambda: ["last"] in said(turnout, "slow"))
    assert said(turnout, "slow")[-2:] == [["held"], ["last"]]
    wait_until(lambda: not problems(turnout))


def test_a_listener_that_fails_is_tried_again_and_one_that_is_edited_or_removed_is_followed(turnout):
    plugin = add_plugin(turnout, RUN_ENDS)
    (turnout.shared / "down").touch()
    turnout.set("turnout", "listener_retries", 1000)
    turnout.add_dag(ONE_TASK)
    scheduler = turnout.scheduler()
    turnout.trigger("held")
    wait_until(lambda: "on_dag_run_success raised ConnectionError: Slack is down." in problems(turnout))
    (turnout.shared / "down").unlink()
    os.kill(turnout.reached("listener"), signal.SIGKILL)
    turnout.open()
    wait_until(lambda: said(turnout) == [["audit", "held"]])
    wait_until(lambda: turnout.sql("SELECT error FROM turnout_cursors") == [(None,)])

    plugin.write_text("A Plugin with listeners, half saved")
    wait_until(lambda: "Importing the listeners of audit.py raised SyntaxError" in scheduler.out.read_text())
    turnout.trigger("meanwhile")
    assert turnout.ended("meanwhile") == "success"
    add_plugin(turnout, RUN_ENDS.replace("say(NAME", "say('edited'"))
    wait_until(lambda: said(turnout, "edited") == [["meanwhile"]])
    plugin.unlink()
    wait_until(lambda: not turnout.sql("SELECT * FROM turnout_cursors"))


def test_a_run_by_hand_feeds_the_listeners_and_gives_up_on_one_that_hangs(turnout):
    hangs = "@hookimpl\ndef on_task_instance_running():\n    gate('never')\n"
    add_plugin(turnout, hangs + RUN_ENDS)
    add_plugin(turnout, "import absent\n" + RUN_ENDS, "broken")
    turnout.set("turnout", "listener_timeout", 6)
    (turnout.shared / "down").touch()
    run = turnout.run(ONE_TASK.replace("'t'", "'t', execution_timeout=5"), "--run-id", "r")
    assert run.state == "success"
    assert "It was stopped after 6 s, by [turnout] listener_timeout." in run.logs
    assert "The consumer listener:broken: Importing the listeners of broken.py raised ModuleNotFoundError" in run.logs
    assert said(turnout) == []

    (turnout.shared / "down").unlink()
    turnout.open()
    turnout.run(ONE_TASK, "--run-id", "next")
    assert said(turnout) == [["audit", "r"], ["audit", "next"]]


TASK_ENDS = """
@hookimpl
def on_task_instance_success(task_instance):
    gate(f"hook {task_instance.map_index}")

@hookimpl
def on_task_instance_failed(task_instance, error):
    say("failed", task_instance.task_id, error)

@hookimpl
def on_dag_run_failed():
    say("end")

class Plugin(AirflowPlugin):
    name, listeners = NAME, [sys.modules[__name__]]
"""


def test_slow_hooks_free_their_slots_up_to_a_limit_and_a_stopped_try_is_reported_once(turnout):
    add_plugin(turnout, TASK_ENDS)
    turnout.set("core", "parallelism", 1)
    turnout.set("turnout", "listener_timeout", 600)
    turnout.add_dag("""
        with DAG("d"):
            task(lambda n: n, task_id="t").expand(n=list(range(7)))

        with DAG("stopped"):
            dies = task(lambda: (signal.signal(signal.SIGTERM, signal.SIG_DFL), gate("dies")), task_id="dies")()
            dies >> gated("obeys", trigger_rule="all_done")
    """)
    turnout.scheduler()
    turnout.trigger("r", "stopped")
    for task_id in ("dies", "obeys"):
        process = turnout.reached(task_id)
        turnout("tasks", "mark", "stopped", task_id, "r", "failed", "--yes")
        wait_until(lambda process=process: not is_alive(process))
    wait_until(lambda: said(turnout, "end"))
    assert [(task_id, "marked" in why) for task_id, why in said(turnout, "failed")] == [("dies", True), ("obeys", True)]

    turnout.trigger()
    turnout.reached("hook 4")
    assert sorted(turnout.tasks().values()) == ["running", *["scheduled"] * 2, *["success"] * 4]
    turnout.open()
    assert turnout.ended() == "success"


# What a DAG process has imported is frozen, and so hidden from the garbage collector.
SEEN_BY_TRIES = """
import gc, uuid
CALLS, TOKEN = [], {token}

@hookimpl
def on_task_instance_running(task_instance):
    CALLS.append(task_instance.task_id)
    say(task_instance.run_id, len(CALLS), TOKEN, not any(each is CALLS for each in gc.get_objects()))

class Plugin(AirflowPlugin):
    name, listeners = NAME, [sys.modules[__name__]]
"""


def test_tries_share_the_import_of_a_listener_only_if_none_could_tell(turnout):
    def run(token):
        add_plugin(turnout, SEEN_BY_TRIES.format(token=token))
        turnout.trigger(token, "d")
        assert turnout.ended(token) == "success"
        calls, tokens, were_shared = zip(*said(turnout, token), strict=True)
        assert calls == (1,) * 12
        return set(tokens), any(were_shared)

    turnout.set("scheduler", "allowed_run_id_pattern", ".*")
    add_plugin(turnout, SEEN_BY_TRIES.format(token=0))
    turnout.add_dag("with DAG('d', max_active_tasks=1): [task(lambda: 1, task_id=f't{n}')() for n in range(12)]")
    turnout.scheduler()
    assert run("1") == ({1}, True)
    assert run("22") == ({22}, True)
    tokens, were_shared = run("uuid.uuid4().hex")
    assert (len(tokens), were_shared) == (12, False)


@pytest.mark.cluster
def test_of_two_schedulers_one_feeds_a_listener_and_the_other_takes_over(turnout):
    source = f"""
@hookimpl
def on_starting(component):
    if type(component).__name__ == "Job":
        say("host", os.getpid())

@hookimpl
def on_task_instance_success(task_instance):
    say("task", task_instance.run_id, os.environ["TURNOUT_HOME"].endswith("one"))
{RUN_ENDS}"""
    for home in ("home", "one"):
        add_plugin(turnout, source, home=home)
    turnout.add_dag(ONE_TASK)
    first = turnout.scheduler()
    [[host]] = wait_until(lambda: said(turnout, "host"))
    turnout.scheduler()
    turnout.worker("one")
    turnout.trigger("before")
    wait_until(lambda: said(turnout, "audit") == [["before"]])
    assert len(said(turnout, "host")) == 1

    first.kill()
    turnout.trigger("after")
    wait_until(lambda: ["after"] in said(turnout, "audit") and len(said(turnout, "task")) == 2)
    assert said(turnout, "task") == [["before", True], ["after", True]]
    wait_until(lambda: not is_alive(host))

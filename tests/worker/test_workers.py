"""Tasks on Celery workers, when nothing goes wrong."""

import shutil

import pytest
from harness import is_alive, wait_until

pytestmark = pytest.mark.cluster


def why(turnout, *args):
    return " ".join(turnout("why", "d", *args).stdout.split())


def test_a_task_waits_for_a_worker_of_its_queue(turnout):
    turnout.add_dag("with DAG('d'):\n    noting('small') >> gated('large', queue='gpu')")
    turnout.scheduler()
    turnout.worker("one")
    turnout.trigger()
    wait_until(lambda: turnout.tasks() == {"small": "success", "large": "queued"})
    assert "no worker takes from that queue. Start one with: turnout celery worker -q gpu" in why(turnout, "large")

    turnout.worker("two", "-q", "other,gpu")

    wait_until(lambda: turnout.tasks()["large"] == "running")
    assert "on the worker two@test" in why(turnout, "large")
    turnout.open()
    assert turnout.ended() == "success"


def test_a_full_worker_leaves_messages_for_others(turnout, broker):
    turnout.add_dag("with DAG('d'):\n    task(gate, task_id='t').expand(name=list('abcd'))")
    turnout.scheduler()
    turnout.worker("one", "-c", 2)
    turnout.trigger()
    wait_until(lambda: sorted(turnout.tasks().values()) == ["queued", "queued", "running", "running"])
    assert broker.client.llen("turnout.default") == 2
    turnout.open("a")
    turnout.reached("c")
    turnout.worker("two")
    turnout.reached("d")
    turnout.open()
    assert turnout.ended() == "success"


def test_a_message_holds_only_an_id_and_runs_once_however_often_it_comes(turnout, broker):
    turnout.add_dag("with DAG('d'):\n    gated('t')")
    turnout.scheduler()
    turnout.trigger("r", "d", "-c", '{"password": "hunter22"}')
    (message,) = wait_until(lambda: broker.client.lrange("turnout.default", 0, -1))
    assert broker.arguments(message) == [each for (each,) in turnout.sql("SELECT id FROM turnout_tickets")]
    broker.client.lpush("turnout.default", *[message] * 5)

    turnout.worker("one")
    turnout.worker("two")
    turnout.reached("t")
    broker.client.lpush("turnout.default", *[message] * 5)
    wait_until(lambda: not broker.client.llen("turnout.default"))
    turnout.open()

    assert turnout.ended() == "success"
    assert turnout.notes == ["t"]


def test_a_worker_runs_the_runs_version_with_the_stored_secrets_whatever_its_own_folder_has(turnout):
    source = """
        import whose
        from airflow.sdk import Variable

        with DAG("d"):
            gated("first") >> task(lambda: note(f"VERSION {whose.NAME} {Variable.get('key')}"), task_id="second")()
    """
    for home in ("home", "one"):
        turnout.write(f"NAME = {home!r}", f"{home}/dags/whose.py", prelude="")
    turnout.add_dag(source.replace("VERSION", "old"))
    turnout("variables", "set", "key", "value")
    turnout.scheduler()
    turnout.worker("one")
    turnout.trigger()
    turnout.reached("first")
    turnout.add_dag(source.replace("VERSION", "new"))
    turnout.open()
    turnout.ended()
    assert turnout.notes == ["first", "old home value"]


def test_clearing_and_marking_stop_a_remote_task(turnout):
    turnout.add_dag("with DAG('d'):\n    gated('t') >> noting('unwanted', queue='nobody') >> noting('last')")
    turnout.scheduler()
    turnout.worker()
    turnout.trigger()
    first = turnout.reached("t")

    turnout("tasks", "clear", "d", "-t", "^t$", "-y")
    wait_until(lambda: turnout.notes == ["t", "t"])
    assert not is_alive(first)
    second = turnout.reached("t")
    turnout("tasks", "mark", "d", "t", "r", "success", "-y")
    wait_until(lambda: turnout.tasks()["unwanted"] == "queued")
    assert not is_alive(second)
    turnout("tasks", "mark", "d", "unwanted", "r", "success", "-y")

    assert turnout.ended() == "success"
    assert turnout.notes == ["t", "t", "last"]
    wait_until(lambda: not turnout.sql("SELECT id FROM turnout_tickets"))


def test_a_task_is_stopped_while_no_scheduler_runs(turnout):
    turnout.add_dag("with DAG('d'):\n    gated('t')")
    scheduler = turnout.scheduler()
    turnout.worker()
    turnout.trigger()
    task = turnout.reached("t")
    scheduler.kill()
    turnout("dags", "mark", "d", "r", "failed", "-y")
    wait_until(lambda: not is_alive(task))
    turnout.scheduler()
    wait_until(lambda: not turnout.sql("SELECT id FROM turnout_tickets"))


def test_timeouts_stop_a_remote_task_that_ignores_them(turnout):
    turnout.set("core", "killed_task_cleanup_time", 0.5)
    turnout.add_dag("""
        def deaf(run_id):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM, signal.SIGTERM])
            gate(run_id)

        with DAG("d"):
            task(deaf, execution_timeout=timedelta(seconds=1))()
        with DAG("e", dagrun_timeout=timedelta(seconds=4)):
            task(deaf)()
    """)
    turnout.scheduler()
    turnout.worker()
    for dag_id in "de":
        # On a busy machine the time can be up before the task has begun, and such a run shows nothing.
        for run_id in (f"{dag_id}{number}" for number in range(10)):
            turnout.trigger(run_id, dag_id)
            assert turnout.ended(run_id, dag_id) == "failed"
            if run_id in turnout.notes:
                break
        task = turnout.reached(run_id)
        wait_until(lambda task=task: not is_alive(task))
    assert "execution_timeout" in why(turnout, "deaf")


def test_a_worker_that_is_told_to_stop_finishes_its_tasks(turnout):
    turnout.add_dag("with DAG('d'):\n    gated('first') >> noting('second')")
    turnout.scheduler()
    worker = turnout.worker("one", "--pid", turnout.folder / "pid")
    turnout.trigger()
    turnout.reached("first")
    turnout("celery", "stop", "--pid", turnout.folder / "pid")
    wait_until(lambda: "Waiting for 1 running task" in worker.out.read_text())
    turnout.open()
    assert worker.wait() == 0
    wait_until(lambda: turnout.tasks() == {"first": "success", "second": "queued"})


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_log_can_be_read_live_and_after_its_worker_is_gone(turnout, is_remote):
    turnout.set("turnout", "max_shipped_log_bytes", 100_000)
    turnout.set("logging", "remote_logging", is_remote)
    turnout.set("logging", "remote_base_log_folder", (turnout.folder / "bucket").as_uri())
    turnout.add_dag("""
        with DAG("d"):
            @task(on_failure_callback=lambda _: print("from the callback"))
            def t():
                print("before the gate")
                gate("t")
                for number in range(10_000):
                    print("line", number)
                os.kill(os.getpid(), signal.SIGKILL)

            t()
    """)
    turnout.scheduler()
    worker = turnout.worker()
    turnout.trigger()
    turnout.reached("t")
    wait_until(lambda: "before the gate" in turnout("tasks", "logs", "d", "t", exits=None).stdout)
    turnout.open()
    turnout.ended()
    wait_until(lambda: turnout.sql("SELECT 1 FROM turnout_runs WHERE owner IS NULL"))
    worker.terminate()
    worker.wait()
    shutil.rmtree(turnout.folder / "one")
    wait_until(lambda: "from the callback" in turnout("tasks", "logs", "d", "t").stdout)
    if is_remote:
        wait_until(lambda: not turnout.sql("SELECT 1 FROM turnout_log_parts WHERE data IS NOT NULL"))

    log = turnout("tasks", "logs", "d", "t").stdout

    assert log.index("before the gate") < log.index("line 9999") < log.index("from the callback")
    assert ("line 5000" in log, "bytes are left out here" in log) == (is_remote, not is_remote)


@pytest.mark.parametrize(
    ("setting", "command", "words"),
    [
        ("database sql_alchemy_conn sqlite:////x/airflow.db", "scheduler", "CeleryExecutor needs PostgreSQL"),
        ("database sql_alchemy_conn sqlite:////x/airflow.db", "celery worker", "Workers need PostgreSQL"),
        ("database sql_alchemy_conn mysql://u:secret@h/d", "dags list", "names mysql"),
        ("core executor KubernetesExecutor", "scheduler", "Turnout has LocalExecutor and CeleryExecutor"),
        ("celery broker_url ", "celery worker", "Set [celery] broker_url"),
    ],
)
def test_settings_that_cannot_work(turnout, setting, command, words):
    turnout.set(*setting.split(" "))
    said = turnout(*command.split(), exits=1).stderr
    assert (words in said, "secret" in said, "Traceback" in said) == (True, False, False)

"""What hangs or fails in one DAG holds up only that DAG, and `why` and the health check name it."""

import os
import signal
import subprocess
import sys

import pytest
from harness import wait_until

pytestmark = [pytest.mark.deployment, pytest.mark.slow]

DEFERRING = """
    import asyncio
    from airflow.sdk import BaseOperator
    from airflow.triggers.base import BaseTrigger, TriggerEvent

    class Wait(BaseTrigger):
        def __init__(self, how):
            self.how = how

        def serialize(self):
            return "Wait", {"how": self.how}

        async def run(self):
            if self.how == "blocks":
                gate("blocks")
            elif self.how == "crashes":
                os._exit(3)
            elif self.how == "is_cancelled":
                (inner := asyncio.ensure_future(asyncio.sleep(600))).cancel()
                await inner
            (SHARED / f"{self.how}.pid").write_text(str(os.getpid()))
            note(self.how)
            while not (SHARED / f"{self.how}.open").exists():
                await asyncio.sleep(0.02)
            yield TriggerEvent(1)

    class Submit(BaseOperator):
        def execute(self, context):
            note(f"submitted {self.task_id}")
            self.defer(trigger=Wait(self.task_id), method_name="done")

        def done(self, context, event=None):
            pass
"""


def named(turnout, dag_id, words):
    """Waits until the health check names the problem, and returns what `why` says."""
    wait_until(lambda: turnout.sql("SELECT 1 FROM turnout_problems WHERE dag_id = :d", d=dag_id))
    wait_until(lambda: f"{dag_id}: " in (check := turnout("jobs", "check").stderr) and words in check)
    done = turnout("why", dag_id, exits=None)
    return " ".join((done.stdout + done.stderr).split())


def test_more_hanging_imports_than_any_limit_hold_up_no_other_file(turnout):
    turnout.set("turnout", "max_hosts", 1)
    turnout.set("dag_processor", "parsing_processes", 1)
    turnout.set("core", "dagbag_import_timeout", 600)
    for number in range(5):
        source = f"(SHARED / 'down').exists() and gate('hangs')\nwith DAG('bad{number}'):\n    noting('t')"
        turnout.add_dag(source, f"bad{number}.py")
        turnout.trigger("r", f"bad{number}")
    (turnout.shared / "down").touch()
    turnout.scheduler()

    assert "its file is still being imported" in named(turnout, "bad4", "bad4.py")
    turnout.add_dag("with DAG('new'):\n    noting('t')", "new.py")
    wait_until(lambda: turnout.sql("SELECT 1 FROM turnout_dags WHERE dag_id = 'new'"))
    turnout("dags", "trigger", "new", "--wait")

    turnout.open()
    assert [turnout.ended("r", f"bad{number}") for number in range(5)] == ["success"] * 5
    wait_until(lambda: not turnout.sql("SELECT 1 FROM turnout_problems"))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells how long a process has waited for a core.")
def test_a_busy_machine_slows_an_import_and_does_not_fail_it(turnout):
    turnout.set("core", "dagbag_import_timeout", 1)
    core = min(os.sched_getaffinity(0))
    spin = f"import os\nos.sched_setaffinity(0, [{core}])\nprint(flush=True)\nwhile True: pass"
    rivals = [subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) for _ in range(2)]
    try:
        for rival in rivals:
            rival.stdout.readline()
        result = turnout.run(f"""
            os.sched_setaffinity(0, [{core}])
            until = time.process_time() + 0.6
            while time.process_time() < until:
                pass
            with DAG("d"):
                noting("t")
        """)
    finally:
        for rival in rivals:
            rival.kill()
            rival.communicate()
    assert result.state == "success"


def test_a_timetable_that_fails_is_named_and_asked_again(turnout):
    (turnout.shared / "down").touch()
    turnout.add_dag("""
        from airflow.timetables.base import DagRunInfo, Timetable

        class Once(Timetable):
            def next_dagrun_info(self, *, last_automated_data_interval, restriction):
                if (SHARED / "down").exists():
                    raise ConnectionError("The calendar is down.")
                return None if last_automated_data_interval else DagRunInfo.exact(restriction.earliest)

        with DAG("d", schedule=Once(), start_date=datetime(2020, 1, 1)):
            noting("t")
    """)
    turnout.scheduler()
    assert "The calendar is down" in named(turnout, "d", "The calendar is down")

    (turnout.shared / "down").unlink()
    turnout.succeeded(1)


def test_a_trigger_that_is_killed_starts_again_and_one_that_crashes_fails_alone(turnout):
    turnout.add_dag(f"""{DEFERRING}
    with DAG("d"):
        Submit(task_id="waits", retries=1, retry_delay=0)
        Submit(task_id="is_cancelled")
        gated("later") >> Submit(task_id="crashes")
    """)
    turnout.scheduler()
    turnout.trigger()
    os.kill(turnout.reached("waits"), signal.SIGKILL)
    wait_until(lambda: turnout.notes.count("waits") == 2)
    turnout.open("later")
    assert "exited with status 3" in named(turnout, "d", "the trigger of crashes")
    wait_until(lambda: turnout.tasks()["crashes"] == "failed")
    turnout.open("waits")
    turnout.ended()

    assert turnout.tasks() == {"waits": "success", "is_cancelled": "failed", "later": "success", "crashes": "failed"}
    assert turnout.notes.count("submitted waits") == 1
    assert 'failed with CancelledError"' in turnout.tasks(column="reason")["is_cancelled"]


def test_a_trigger_that_blocks_holds_up_no_other_dag_of_its_file(turnout):
    turnout.add_dag(f"""{DEFERRING}
    with DAG("blocked"):
        Submit(task_id="blocks")

    with DAG("d"):
        Submit(task_id="waits")
    """)
    turnout.scheduler()
    turnout.trigger("r", "blocked")
    turnout.reached("blocks")
    turnout.open("waits")
    turnout.trigger()

    assert turnout.ended() == "success"
    assert "the trigger of blocks is in a call that blocks" in named(turnout, "blocked", "blocks")


@pytest.mark.parametrize("on_workers", [False, True])
def test_callbacks_that_hang_count_against_a_limit_of_their_own_dag(request, on_workers):
    turnout = request.getfixturevalue("local" if on_workers else "turnout")
    if on_workers:
        turnout.use_celery(request.getfixturevalue("broker"))
        turnout.worker("one", "-c", 1)
    turnout.set("core", "parallelism", 1)
    turnout.add_dag("""
        with DAG("d"):
            task(lambda n: n, task_id="t", on_success_callback=lambda context: gate("callback")).expand(n=[1, 2, 3])
    """)
    turnout.scheduler()
    turnout.trigger()

    assert "the callback of t[0]" in named(turnout, "d", "all the callbacks running that it may")
    turnout.settle()
    assert turnout.notes == ["callback"]
    turnout.open()
    assert turnout.ended() == "success"


@pytest.mark.cluster
def test_a_queue_with_no_worker_holds_no_shared_slot_and_times_out(turnout):
    for section, key, value in [
        ("core", "parallelism", 1),
        ("turnout", "scheduler_lease", 5),
        ("turnout", "worker_lease", 8),
        ("scheduler", "task_queued_timeout", 600),
    ]:
        turnout.set(section, key, value)
    turnout.add_dag("""
        with DAG("d"):
            task(lambda n: n, task_id="t", queue="typo", on_failure_callback=lambda _: note("failed")).expand(n=[1, 2])
    """)
    turnout.worker()
    scheduler = turnout.scheduler()
    turnout.trigger()
    assert "celery worker -q typo" in named(turnout, "d", "no worker takes from the queue typo")
    turnout.settle()

    scheduler.terminate()
    turnout.set("scheduler", "task_queued_timeout", 1)
    turnout.scheduler()

    assert turnout.ended() == "failed"
    assert "in the queue typo, by [scheduler] task_queued_timeout" in " ".join(turnout("why", "d").stdout.split())
    wait_until(lambda: turnout.notes == ["failed"] * 2)

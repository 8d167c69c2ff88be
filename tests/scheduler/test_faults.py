"""What is lost when processes die and the machine misbehaves: nothing."""

import os
import resource
import signal
import sqlite3
import sys
from contextlib import closing

import pytest
from deployment import descendants
from harness import is_alive, wait_until

pytestmark = [pytest.mark.deployment, pytest.mark.slow]

CHAIN = """
    with DAG("d"):
        @task
        def middle(given):
            gate("middle")
            return given + 1

        @task
        def last(given):
            note(f"last got {given}")

        last(middle(task(lambda: note("first") or 1, task_id="first")()))
"""
ONCE_EACH = ["first", "middle", "last got 2"]


def at_the_middle(turnout, source=CHAIN):
    turnout.add_dag(source)
    scheduler = turnout.scheduler()
    turnout.trigger()
    return scheduler, turnout.reached("middle")


@pytest.mark.parametrize("which", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("ends_meanwhile", [True, False])
def test_a_task_outlives_the_scheduler(turnout, which, ends_meanwhile):
    scheduler, task = at_the_middle(turnout)
    scheduler.send_signal(which)
    assert scheduler.wait() == (0 if which is signal.SIGTERM else -which)
    assert is_alive(task)
    if ends_meanwhile:
        turnout.open()
        wait_until(lambda: not is_alive(task))

    turnout.scheduler()
    if not ends_meanwhile:
        turnout.settle()
        assert turnout.tasks()["middle"] == "running"
        turnout.open()

    assert turnout.ended() == "success"
    assert turnout.notes == ONCE_EACH
    assert set(turnout.tasks(column="try_number").values()) == {1}
    wait_until(lambda: not os.listdir(turnout.home / "tries"))


def test_a_task_gets_answers_while_no_scheduler_runs(turnout):
    turnout("variables", "set", "colour", "green")
    source = """
        from airflow.sdk import Variable

        with DAG("d"):
            @task
            def middle(ti):
                gate("middle")
                ti.xcom_push("seen", Variable.get("colour"))
                note(ti.xcom_pull(key="seen"))

            middle()
    """
    scheduler, _ = at_the_middle(turnout, source)
    scheduler.kill()
    scheduler.wait()
    turnout.open()
    wait_until(lambda: "green" in turnout.notes)


@pytest.mark.parametrize(("retries", "state"), [(0, "failed"), (1, "success")])
def test_when_everything_is_killed_only_the_interrupted_try_fails(turnout, retries, state):
    source = f"""
        def told(context):
            note(f"callback: {{context['exception']}}")

        with DAG("d"):
            noting("first") >> gated(
                "middle", retries={retries}, retry_delay=0, on_failure_callback=told, on_retry_callback=told
            )
    """
    scheduler, _ = at_the_middle(turnout, source)
    turnout.kill_all(scheduler)
    turnout.open()
    turnout.scheduler()

    assert turnout.ended() == state
    wait_until(lambda: len(turnout.notes) == 3 + retries)
    first, middle, callback, *again = turnout.notes
    assert (first, middle, again) == ("first", "middle", ["middle"] * retries)
    assert callback.startswith("callback: ")
    assert turnout.sql("SELECT try_number FROM turnout_changes WHERE reason LIKE '%\"Lost\"%'") == [(1,)]


def test_a_runs_callback_is_not_lost_with_the_scheduler(turnout):
    turnout.add_dag("""
        with DAG("d", on_success_callback=lambda context: gate("callback")):
            noting("only")
    """)
    scheduler = turnout.scheduler()
    turnout.trigger()
    turnout.reached("callback")
    turnout.kill_all(scheduler)
    turnout.open()
    turnout.scheduler()
    wait_until(lambda: turnout.notes == ["only", "callback", "callback"])


def test_a_tasks_callback_that_waits_for_its_turn_is_not_lost_with_the_scheduler(turnout):
    turnout.add_dag("""
        with DAG("d", max_active_tasks=1):
            gated("dies", on_failure_callback=lambda context: note("failed"))
        if (SHARED / "slow").exists():
            gate("import")
    """)
    scheduler = turnout.scheduler()
    turnout.trigger()
    turnout.reached("dies")
    turnout.kill_all(scheduler)
    (turnout.shared / "slow").touch()
    scheduler = turnout.scheduler()
    assert turnout.ended() == "failed"
    scheduler.terminate()
    scheduler.wait()

    turnout.open()
    turnout.scheduler()

    wait_until(lambda: turnout.sql("SELECT owner FROM turnout_runs") == [(None,)])
    assert turnout.notes.count("failed") == 1
    assert not turnout.sql("SELECT 1 FROM turnout_requests")


def test_a_status_file_of_an_earlier_release_is_adopted(turnout):
    turnout.add_dag("with DAG('d'):\n    noting('first') >> gated('second') >> noting('third')")
    scheduler = turnout.scheduler()
    turnout.trigger()
    turnout.reached("second")
    scheduler.kill()
    scheduler.wait()
    (path,) = (turnout.home / "tries").iterdir()
    # The run, the task's position, its index and its launch.
    path.rename(path.with_name("1.1.-1.1"))

    turnout.scheduler()
    turnout.open()

    assert (turnout.ended(), turnout.notes) == ("success", ["first", "second", "third"])


def test_waiting_tasks_go_on_waiting_after_a_crash(turnout):
    turnout.add_dag("""
        from airflow.sensors.filesystem import FileSensor

        with DAG("d"):
            common = {"filepath": str(SHARED / "arrived"), "poke_interval": 0.2}
            FileSensor(task_id="deferred", deferrable=True, **common)
            FileSensor(task_id="rescheduled", mode="reschedule", **common | {"poke_interval": 3})
    """)
    scheduler = turnout.scheduler()
    turnout.trigger()
    wait_until(lambda: turnout.tasks() == {"deferred": "deferred", "rescheduled": "up_for_reschedule"})
    scheduler.kill()
    (turnout.shared / "arrived").touch()
    scheduler.wait()
    turnout.scheduler()
    assert turnout.ended() == "success"
    assert set(turnout.tasks(column="try_number").values()) == {1}


def test_a_killed_run_command_resumes(turnout):
    path = turnout.write(CHAIN)
    command = turnout.start("run", path, "--run-id", "r")
    turnout.reached("middle")
    assert "r" in turnout("run", path, "--run-id", "r", exits=2).stderr
    command.kill()
    command.wait()
    turnout.open()
    assert turnout.run(path, "--run-id", "r").state == "success"
    assert turnout.notes == ONCE_EACH


def test_a_second_scheduler_refuses(turnout):
    first = turnout.scheduler()
    assert f"already running for {turnout.home}, as process {first.pid}" in turnout("scheduler", exits=1).stderr
    turnout.settle()


def test_a_pull_finds_a_result_that_came_in_the_same_turn(turnout):
    source = """
        with DAG("d"):
            @task(trigger_rule="always")
            def eager(ti):
                gate("eager")
                note("pulling")
                note(ti.xcom_pull("middle"))

            task(lambda: gate("middle") or "value", task_id="middle")() >> eager()
    """
    scheduler, middle = at_the_middle(turnout, source)
    turnout.reached("eager")
    scheduler.send_signal(signal.SIGSTOP)
    turnout.open("middle")
    wait_until(lambda: not is_alive(middle))
    turnout.open("eager")
    wait_until(lambda: "pulling" in turnout.notes)
    scheduler.send_signal(signal.SIGCONT)
    assert (turnout.ended(), turnout.notes[-1]) == ("success", "value")


def test_a_locked_database_is_waited_for(turnout):
    scheduler, _ = at_the_middle(turnout)
    with closing(sqlite3.connect(turnout.home / "turnout.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        turnout.open()
        wait_until(lambda: "database is locked" in scheduler.out.read_text())
        assert turnout.notes == ["first", "middle"]
    assert turnout.ended() == "success"
    assert turnout.notes == ONCE_EACH


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can change the limits of a running process.")
def test_a_full_disk_is_waited_for(turnout):
    scheduler, _ = at_the_middle(turnout)
    # Its log is shorter than this, and the database's is longer.
    resource.prlimit(scheduler.pid, resource.RLIMIT_FSIZE, (8192, resource.RLIM_INFINITY))
    turnout.open()
    wait_until(lambda: "no result is lost" in scheduler.out.read_text())
    assert turnout.notes == ["first", "middle"]

    resource.prlimit(scheduler.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    assert turnout.ended() == "success"
    assert turnout.notes == ONCE_EACH
    assert turnout.sql("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can change the limits of a running process.")
def test_a_scheduler_that_stops_while_it_cannot_commit_launches_nothing_and_loses_no_result(turnout):
    scheduler, _ = at_the_middle(turnout)
    resource.prlimit(scheduler.pid, resource.RLIMIT_FSIZE, (8192, resource.RLIM_INFINITY))
    turnout.open()
    wait_until(lambda: "no result is lost" in scheduler.out.read_text())
    children = descendants(scheduler.pid)

    scheduler.terminate()
    scheduler.wait()
    wait_until(lambda: not any(map(is_alive, children)))

    assert turnout.notes == ["first", "middle"]
    turnout.scheduler()
    assert (turnout.ended(), turnout.notes) == ("success", ONCE_EACH)


def test_a_clock_that_jumps_neither_loses_nor_doubles_a_run(turnout):
    clock = turnout.write("0", "clock/days", prelude="")
    turnout.write(
        f"""
        import pathlib, time
        days, began, real = pathlib.Path({str(clock)!r}), {turnout.shared.stat().st_mtime}, time.time
        time.time = lambda: 1767355200 + real() - began + 86400 * int(days.read_text())  # From noon of 2 January 2026.
        """,
        "clock/sitecustomize.py",
        prelude="",
    )
    turnout.env["PYTHONPATH"] = str(clock.parent)
    turnout.add_dag("""
        with DAG("d", schedule="@daily", start_date=datetime(2026, 1, 1), catchup=True):
            task(lambda ds: note(ds), task_id="t")()
    """)
    turnout.scheduler()
    turnout.succeeded(2)
    for days, runs in [(3, 5), (-1, 5), (4, 6)]:
        turnout.write(str(days), "clock/days", prelude="")
        turnout.settle()
        assert len(turnout.succeeded(runs)) == runs
    assert sorted(turnout.notes) == [f"2026-01-0{day}" for day in range(1, 7)]


def test_a_scheduler_stops_when_told_to_although_postgresql_refuses_its_last_commit(local, postgres):
    scheduler, middle = at_the_middle(local)
    scheduler.send_signal(signal.SIGSTOP)
    local.open()
    wait_until(lambda: not is_alive(middle))
    postgres.query("""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE disk_full; END$$;
        CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON turnout_changes INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION refuse()
    """)
    scheduler.terminate()
    scheduler.send_signal(signal.SIGCONT)
    wait_until(lambda: scheduler.poll() is not None or "Starting afresh" in scheduler.out.read_text())
    postgres.query("DROP FUNCTION refuse CASCADE")

    assert scheduler.poll() == 0
    local.scheduler()
    assert (local.ended(), local.notes) == ("success", ONCE_EACH)

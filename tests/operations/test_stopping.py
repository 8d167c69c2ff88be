"""Stopping a run, and going on with it."""

import signal

import pytest
from harness import is_alive, wait_until

pytestmark = pytest.mark.deployment

GUARDED = """
    with DAG("d"):
        up, publish, later = noting("up"), noting("publish"), noting("later_up")
        up >> gated("work") >> publish >> gated("down").as_teardown(setups=up)
        publish >> later >> noting("later_work") >> noting("later_down").as_teardown(setups=later)
"""


def begin(turnout, source=GUARDED):
    turnout.add_dag(source)
    scheduler = turnout.scheduler()
    turnout.trigger()
    return scheduler, turnout.reached("work")


def test_a_run_marked_failed_tears_down_across_a_restart_and_resumes_whole(turnout):
    scheduler, work = begin(turnout)
    turnout("dags", "pause", "d")
    assert "d r down: none -> still runs" in turnout("dags", "mark", "d", "r", "failed", "-n").stdout

    turnout("dags", "mark", "d", "r", "failed", "-y")

    turnout.reached("down")
    assert not is_alive(work)
    scheduler.kill()
    scheduler.wait()
    # A request that is repeated must not cost the teardown its life.
    turnout("dags", "mark", "d", "r", "failed", "-y")
    assert "ends when its teardowns have" in turnout("why", "d", "--run", "r").stdout
    turnout.scheduler()
    turnout.open()
    assert turnout.ended() == "failed"
    assert turnout.notes == ["up", "work", "down"]

    turnout("dags", "unpause", "d")
    turnout("dags", "clear", "d", "--run-id", "r", "--only-failed", "-y")

    assert turnout.ended() == "success"
    assert turnout.notes[3:6] == ["up", "work", "publish"]
    assert set(turnout.tasks().values()) == {"success"}


def test_a_run_marked_successful_with_no_scheduler_tears_down_under_the_next(turnout):
    scheduler, _ = begin(turnout)
    scheduler.kill()
    scheduler.wait()

    assert "ends after its teardowns: down." in turnout("dags", "mark", "d", "r", "success", "-y").stderr

    turnout.open("down")
    turnout.scheduler()
    assert turnout.ended() == "success"
    assert turnout.notes == ["up", "work", "down"]


def test_ctrl_c_runs_the_teardown_and_a_second_one_kills_it(turnout):
    command = turnout.start("run", turnout.write(GUARDED), "--run-id", "r")
    turnout.reached("work")
    command.send_signal(signal.SIGINT)
    teardown = turnout.reached("down")
    command.send_signal(signal.SIGINT)

    assert command.wait() != 0
    wait_until(lambda: not is_alive(teardown))
    assert (turnout.runs(), turnout.notes) == ({"r": "failed"}, ["up", "work", "down"])


def test_a_run_that_timed_out_tears_down_and_its_interrupted_task_counts_as_failed(turnout):
    scheduler, _ = begin(turnout, GUARDED.replace('DAG("d")', 'DAG("d", dagrun_timeout=timedelta(hours=1))'))
    scheduler.kill()
    scheduler.wait()
    turnout.sql("UPDATE turnout_runs SET started_at = 1 RETURNING id")
    turnout.open("down")
    turnout.scheduler()
    assert (turnout.ended(), turnout.notes) == ("failed", ["up", "work", "down"])

    turnout.open()
    turnout("tasks", "clear", "d", "--only-failed", "-y")

    assert turnout.ended() == "success"
    assert set(turnout.tasks().values()) == {"success"}


def test_a_run_that_gave_way_tears_down_when_it_is_stopped(turnout):
    turnout.add_dag("""
        with DAG("d", max_active_runs=1):
            @task(depends_on_past=True)
            def load(ti):
                assert ti.try_number > 1
                gate("load")

            up = noting("up")
            up >> load() >> task(lambda run_id: note(f"down {run_id}"), task_id="down")().as_teardown(setups=up)
    """)
    turnout.scheduler()
    turnout.trigger("a", "d", "-l", "2024-01-01")
    turnout.trigger("b", "d", "-l", "2024-01-02")
    wait_until(lambda: turnout.tasks("b").get("load") == "scheduled")
    turnout("tasks", "clear", "d", "--only-failed", "-y")
    turnout.reached("load")
    assert turnout.runs() == {"a": "running", "b": "queued"}

    turnout("dags", "mark", "d", "b", "failed", "-y")

    assert turnout.ended("b") == "failed"
    assert "down b" in turnout.notes


def test_marking_a_run_stops_its_subdag_which_goes_on_with_it(turnout):
    source = f"""
    from airflow.operators.subdag import SubDagOperator
    {GUARDED.replace('DAG("d")', 'DAG("d.sub") as child')}
    with DAG("d"):
        SubDagOperator(task_id="sub", subdag=child)
    """
    _, work = begin(turnout, source)
    turnout.open("down")

    turnout("dags", "mark", "d", "r", "failed", "-y")

    assert (turnout.ended("r", "d.sub"), turnout.notes, is_alive(work)) == ("failed", ["up", "work", "down"], False)
    turnout.open()
    turnout("tasks", "clear", "d", "--only-failed", "-y")
    assert turnout.ended() == "success"
    assert set(turnout.tasks("r", "d.sub").values()) == {"success"}


def test_a_stopped_task_that_ignores_sigterm_is_killed_by_the_next_scheduler(turnout):
    source = "with DAG('d'):\n    task(lambda: [signal.signal(15, signal.SIG_IGN), gate('work')], task_id='t')()"
    scheduler, work = begin(turnout, source)
    turnout("dags", "mark", "d", "r", "failed", "-y")
    scheduler.kill()
    scheduler.wait()
    assert is_alive(work)

    turnout.set("core", "killed_task_cleanup_time", 0)
    turnout.scheduler()

    wait_until(lambda: not is_alive(work))

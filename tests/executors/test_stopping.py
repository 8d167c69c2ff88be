"""Ctrl-C, timeouts and fail_fast: what is stopped is stopped whole, and that is recorded."""

import signal
from pathlib import Path

import pytest
from harness import is_alive, wait_until

NOTES = """
        def note(text):
            with (HERE / "notes").open("a") as notes:
                print(text, file=notes)
"""


def notes(turnout):
    path = turnout.folder / "notes"
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize(("which", "words"), [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM")])
def test_an_interrupt_stops_the_tasks_and_is_recorded(turnout, which, words):
    path = turnout.write(f"""{NOTES}
        from airflow.operators.bash import BashOperator

        with DAG("d", on_failure_callback=lambda context: note("run failed")):
            sleeper = BashOperator(
                task_id="sleeper",
                bash_command=f"sleep 600 & echo $! >> {{HERE}}/notes; wait",
                retries=3,
                on_failure_callback=lambda context: note("task failed"),
            )
            sleeper >> task(lambda: 1, task_id="later", trigger_rule="all_done")()
    """)
    process = turnout.start("run", path, "--json", "--run-id", "r")
    [grandchild] = wait_until(lambda: notes(turnout))
    process.send_signal(which)
    result = turnout.finish(process)

    assert (result.exit_code, result.states) == (1, {"sleeper": "failed", "later": "skipped"})
    assert result.reasons["sleeper"] == f"the run was interrupted by {words}"
    assert notes(turnout)[1:] == ["task failed", "run failed"]
    assert [row["state"] for row in turnout.rows("tasks", "states-for-dag-run", "d", "r")] == ["skipped", "failed"]
    wait_until(lambda: not is_alive(grandchild))


def test_a_second_interrupt_kills_a_task_that_will_not_stop(turnout):
    turnout.set("core", "killed_task_cleanup_time", 600)
    path = turnout.write(f"""{NOTES}
        @task
        def stubborn():
            signal.signal(signal.SIGTERM, lambda *_: note("ignored"))
            note(os.getpid())
            time.sleep(600)

        with DAG("d"):
            stubborn()
    """)
    process = turnout.start("run", path, "--json")
    [pid] = wait_until(lambda: notes(turnout))
    process.send_signal(signal.SIGINT)
    wait_until(lambda: "ignored" in notes(turnout))
    process.send_signal(signal.SIGINT)
    assert turnout.finish(process).states == {"stubborn": "failed"}
    assert not is_alive(pid)


def test_a_timeout_calls_on_kill_and_then_retries(turnout):
    result = turnout.run(f"""{NOTES}
        from airflow.sdk import BaseOperator

        class Slow(BaseOperator):
            def execute(self, context):
                try:
                    time.sleep(600)
                except Exception:
                    note("swallowed")

            def on_kill(self):
                note("on_kill")

        with DAG("d"):
            Slow(
                task_id="slow",
                execution_timeout=timedelta(seconds=0.5),
                retries=1,
                retry_delay=0,
                on_retry_callback=lambda context: note("retry"),
                on_failure_callback=lambda context: note(type(context["exception"]).__name__),
            )
    """)
    assert notes(turnout) == ["on_kill", "retry", "on_kill", "AirflowTaskTimeout"]
    assert result.tasks["slow"]["try_number"] == 2


def test_a_task_that_ignores_its_timeout_is_killed(turnout):
    turnout.set("core", "killed_task_cleanup_time", 2)
    result = turnout.run("""
        @task(execution_timeout=timedelta(seconds=1))
        def deaf():
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            time.sleep(600)

        with DAG("d"):
            deaf()
    """)
    assert result.reasons["deaf"] == "it ignored its execution_timeout of 1 s, and was killed"


def test_callbacks_run_for_a_task_whose_process_was_killed(turnout):
    result = turnout.run(f"""{NOTES}
        def report(context):
            note(f"{{context['ti'].state}} {{context['ti'].try_number}} {{context['exception']}}")

        @task(retries=1, retry_delay=0, on_retry_callback=report, on_failure_callback=report)
        def dies():
            os.kill(os.getpid(), signal.SIGSEGV)

        with DAG("d"):
            dies() >> task(lambda: (HERE / "notes").read_text(), task_id="after", trigger_rule="all_done")()
    """)
    cause = "The try failed: its process was killed by SIGSEGV."
    assert result.values["after"].splitlines() == [f"up_for_retry 1 {cause}", f"failed 2 {cause}"]


def test_a_retry_callback_reads_the_logs_by_airflows_names_and_gives_up(turnout):
    result = turnout.run(f"""{NOTES}
        from airflow.configuration import conf

        def judge(context):
            ti = context["ti"]
            folder = Path(conf.get("logging", "base_log_folder"), f"dag_id=d/run_id={{ti.run_id}}/task_id=fails")
            for number in range(1, ti.try_number + 1):
                note((folder / f"attempt={{number}}.log").read_text().count(f"error {{number}}") > 0)
            if ti.try_number == 2:
                ti.set_state("skipped")

        @task(retries=5, retry_delay=0, on_retry_callback=judge)
        def fails(ti):
            raise ValueError(f"error {{ti.try_number}}")

        @task(on_success_callback=lambda context: note(Path(context["ti"].log_filepath).with_name("attempt=1.log")))
        def works(): ...

        with DAG("d"):
            fails(), works()
    """)
    assert result.states == {"fails": "skipped", "works": "success"}
    first, second, third, link = sorted(notes(turnout), reverse=True)
    assert first == second == third == "True"
    assert Path(link).with_name("try=1.log").exists() and not Path(link).is_symlink()


def test_a_callback_that_fails_or_hangs_changes_no_state(turnout):
    turnout.set("turnout", "callback_timeout", 2)
    result = turnout.run(f"""{NOTES}
        with DAG("d", on_success_callback=lambda context: os._exit(3)):
            callbacks = [lambda context: 1 / 0, lambda context: note("second"), lambda context: time.sleep(600)]
            task(lambda: 1, task_id="a", on_success_callback=callbacks)() >> task(lambda: 2, task_id="b")()
    """)
    assert result.states == {"a": "success", "b": "success"}
    assert notes(turnout) == ["second"]
    assert "ZeroDivisionError" in result.logs
    assert "did not finish: its process was killed after 2 s, by [turnout] callback_timeout" in result.logs
    assert "did not finish: its process exited with status 3" in result.logs


def test_with_fail_fast_the_teardown_starts_once_the_work_has_stopped(turnout):
    result = turnout.run(f"""{NOTES}
        @task
        def slow():
            try:
                note("working")
                time.sleep(600)
            finally:
                time.sleep(0.3)
                note("stopped")

        @task
        def fails():
            while not (HERE / "notes").exists():
                time.sleep(0.01)
            raise ValueError

        with DAG("d", fail_fast=True):
            setup = task(lambda: 1, task_id="setup")()
            setup >> [slow(), fails()] >> task(lambda: note("teardown"), task_id="teardown")().as_teardown(setups=setup)
    """)
    assert notes(turnout) == ["working", "stopped", "teardown"]
    assert (result.state, result.reasons["slow"]) == ("failed", "fails failed, and the DAG has fail_fast")

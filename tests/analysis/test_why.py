"""`turnout why`, after and during real runs."""

import json
import os
import signal

from harness import ROOT, is_alive, wait_until

CHAIN = """
    with DAG("chain", default_args={"retry_delay": timedelta(hours=1)}):
        @task(retries=%d)
        def first():
            (HERE / "pid").write_text(str(os.getpid()))
            while (HERE / "hold").exists():
                time.sleep(0.02)
            if (HERE / "break").exists():
                raise ValueError("no rows")

        @task
        def second(): ...

        first() >> second()
"""


def why(turnout, *args):
    return turnout("why", *args, exits=None).stdout


def test_a_skipped_join_is_followed_to_its_branch_and_gets_a_fix(turnout):
    run_id = turnout.run(ROOT / "examples/shipping.py").json["run_id"]

    assert why(turnout, "shipping", "archive").splitlines() == [
        "archive was skipped: its rule all_success needs invoice to succeed.",
        "  invoice was skipped: its rule all_success needs all 3 upstream tasks to succeed, "
        "and by_road and hold were skipped.",
        "    by_road and hold were skipped: the branch choose returned 'by_air'.",
        'Fix: give invoice (shipping.py:25) trigger_rule="none_failed_min_one_success" or, in Turnout only, '
        '"all_chosen_success", which does not run after a chosen path that skips itself.',
    ]
    unmet = turnout("tasks", "failed-deps", "shipping", "archive", run_id).stdout
    assert unmet == "Task instance dependencies not met:\n" + why(turnout, "shipping", "archive")
    assert why(turnout, "shipping", "hold") == "hold was skipped: the branch choose returned 'by_air'.\n"
    assert "it ran because its rule all_success needs choose to succeed" in why(turnout, "shipping", "by_air")


def test_an_earlier_run_can_be_named_and_json_is_a_tree(turnout):
    turnout.run(ROOT / "examples/shipping.py", "--run-id", "heavy", "--conf", '{"kg": 900}')
    turnout.run(ROOT / "examples/shipping.py")

    answer = json.loads(why(turnout, "shipping", "invoice", "--run", "heavy", "--json"))

    [invoice] = answer["causes"]
    [arms] = invoice["causes"]
    assert (answer["run_id"], invoice["state"], invoice["is_root"]) == ("heavy", "skipped", False)
    assert ([task["task_id"] for task in arms["tasks"]], arms["is_root"]) == (["by_air", "by_road"], True)
    assert len(answer["fixes"]) == 1


def test_a_failure_quotes_the_line_as_it_was_in_that_run(turnout):
    (turnout.folder / "break").touch()
    turnout.run(CHAIN % 0)
    turnout.write("")

    assert why(turnout, "chain", "second").splitlines() == [
        "second was stopped by a failure upstream: its rule all_success needs first to succeed.",
        "  first failed: it raised ValueError at dag.py:16: no rows.",
        '    16 | raise ValueError("no rows")',
    ]


def test_slips_are_refused_with_a_hint(turnout):
    turnout.run(CHAIN % 0)

    assert "Did you mean 'second'?" in turnout("why", "chain", "secnod", exits=1).stderr
    assert "Did you mean 'chain'?" in turnout("why", "chian", exits=1).stderr
    assert "Leave out --map-index" in turnout("why", "chain", "first", "--map-index", 1, exits=1).stderr
    assert "needs a task" in turnout("why", "chain", "--map-index", 1, exits=2).stderr


def test_a_pending_task_is_followed_to_the_running_one_and_then_to_its_retry(turnout):
    (turnout.folder / "hold").touch()
    turnout.start("run", turnout.write(CHAIN % 1))
    wait_until((turnout.folder / "pid").exists)

    waiting, running = why(turnout, "chain", "second").splitlines()
    assert waiting == "second has not started: its rule all_success needs first to succeed."
    assert running.startswith("  first is running: it began at 20")
    assert "is running: 2 of its tasks have yet to finish.\n  first is running" in why(turnout, "chain")

    (turnout.folder / "hold").rename(turnout.folder / "break")
    answer = wait_until(lambda: "retried" in (text := why(turnout, "chain", "second")) and text)
    assert "first is waiting to be retried after try 1 of 2: it raised ValueError at dag.py:16" in answer
    assert "the next try is due at 20" in answer


def test_a_task_that_died_with_its_owner(turnout):
    (turnout.folder / "hold").touch()
    file, pid_file = turnout.write(CHAIN % 0), turnout.folder / "pid"
    process = turnout.start("run", file, "--run-id", "cut")
    pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text()))
    process.kill()
    process.wait()
    if is_alive(pid):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(pid))

    assert "the command that was running it is gone" in why(turnout, "chain", "second")
    turnout.run(file, "--run-id", "cut")
    assert "first failed (defined at dag.py:10): it was interrupted" in why(turnout, "chain", "second")


def test_a_queued_run_and_a_full_pool(turnout):
    turnout.add_dag('with DAG("pooled"):\n    task(lambda: 1, task_id="only", pool="shut")()')
    turnout("pools", "set", "shut", 0)
    turnout("dags", "trigger", "pooled")

    assert "is queued: no scheduler is running. Start one with: turnout scheduler\n" in why(turnout, "pooled")
    assert why(turnout, "pooled", "only").startswith("only has not started: no scheduler is running")

    turnout.start("scheduler")
    wait_until(lambda: "only is waiting to start: it needs 1 of the slots of the pool shut" in why(turnout, "pooled"))


def test_marks_and_clears_name_the_user(turnout):
    turnout.env |= {"LOGNAME": "ada", "USER": "ada"}
    turnout.run(turnout.add_dag(CHAIN % 0), "--run-id", "one")

    turnout("tasks", "mark", "chain", "second", "one", "failed", "-y")
    assert why(turnout, "chain", "second") == "second failed: ada marked it so.\n"

    turnout("tasks", "clear", "chain", "-t", "second", "-y")
    assert why(turnout, "chain", "second").startswith("second has not started since ada cleared it: no scheduler")
    assert "is queued again, since ada cleared it" in why(turnout, "chain")

"""Clearing, marking and deleting."""

import pytest
from harness import is_alive, wait_until

pytestmark = pytest.mark.deployment

BRANCHING = """
    with DAG("d"):
        choose = task.branch(lambda: "right" if (SHARED / "turn").exists() else "left", task_id="choose")()
        choose >> [noting("left"), noting("right")]
"""
FRAGILE = """
    with DAG("d"):
        load = task(lambda: print("found", (SHARED / "input").read_text()), task_id="load")()
        noting("extract") >> load >> noting("report")
"""


def after_a_run(turnout, source):
    turnout.add_dag(source)
    scheduler = turnout.scheduler()
    turnout.trigger()
    turnout.ended()
    return scheduler


def clear(turnout, *flags):
    return turnout("tasks", "clear", "d", "-y", *flags)


def test_clearing_what_failed_keeps_the_earlier_try(turnout):
    after_a_run(turnout, FRAGILE)
    (turnout.shared / "input").write_text("rows")
    assert clear(turnout, "--only-failed", "--dry-run").stdout.splitlines() == [
        "d r load: failed -> cleared",
        "d r report: upstream_failed -> cleared",
    ]
    assert turnout.runs() == {"r": "failed"}

    assert clear(turnout, "--only-failed").stdout == "Cleared 2 task instance(s) across 1 Dag run(s).\n"

    assert turnout.ended() == "success"
    assert turnout.tasks(column="try_number") == {"extract": 1, "load": 2, "report": 1}
    assert "FileNotFoundError" in turnout("tasks", "logs", "d", "load", "-t", 1).stdout
    assert "found rows" in turnout("tasks", "logs", "d", "load").stdout
    assert turnout.sql("SELECT try_number FROM turnout_changes WHERE reason LIKE '%FileNotFoundError%'") == [(1,)]


def test_which_tasks_are_meant(turnout):
    after_a_run(turnout, FRAGILE)
    for flags, meant in [
        (["-t", "load", "-u"], ["extract", "load"]),
        (["-t", "^lo.d$", "-d"], ["load", "report"]),
        (["--state", "success", "--run-id", "r"], ["extract"]),
    ]:
        assert [line.split()[2] for line in clear(turnout, "-n", *flags).stdout.splitlines()] == [
            f"{task_id}:" for task_id in meant
        ]
    assert "Did you mean 'load'?" in turnout("tasks", "clear", "d", "-t", "laod", exits=1).stderr
    assert "no runs between" in turnout("tasks", "clear", "d", "-e", "2020-01-01", exits=1).stderr


def test_a_cleared_branch_decides_again_and_a_task_that_it_skipped_does_not(turnout):
    after_a_run(turnout, BRANCHING)
    (turnout.shared / "turn").touch()
    assert "right stays skipped in r: the branch choose returned 'left'" in clear(turnout, "-t", "right").stderr
    assert turnout.tasks()["right"] == "skipped"

    clear(turnout, "-t", "choose", "-d")

    assert turnout.ended() == "success"
    assert turnout.tasks() == {"choose": "success", "left": "skipped", "right": "success"}


def test_cleared_work_gets_its_setup_and_teardown_again(turnout):
    source = """
        with DAG("d"):
            up = noting("up")
            noting("before") >> up >> noting("work") >> noting("down").as_teardown(setups=up)
    """
    after_a_run(turnout, source)
    clear(turnout, "-t", "work")
    turnout.ended()
    assert turnout.notes == ["before", *["up", "work", "down"] * 2]


def test_a_cleared_map_expands_anew(turnout):
    (turnout.shared / "items").write_text("a b c")
    source = """
        with DAG("d"):
            items = task(lambda: (SHARED / "items").read_text().split(), task_id="items")()
            task(note, task_id="each").expand(text=items)
    """
    after_a_run(turnout, source)
    clear(turnout, "-t", "each", "--map-index", 1)
    turnout.ended()
    assert sorted(turnout.notes) == ["a", "b", "b", "c"]

    (turnout.shared / "items").write_text("x")
    turnout("dags", "clear", "d", "--run-id", "r", "-y")

    assert turnout.ended() == "success"
    assert (turnout.tasks(), turnout.notes[4:]) == ({"items": "success", "each[0]": "success"}, ["x"])


def test_a_cleared_run_uses_the_mended_file(turnout):
    after_a_run(turnout, "with DAG('d'):\n    task(lambda: 1 / 0, task_id='t')() >> noting('gone')")
    turnout.add_dag("with DAG('d'):\n    noting('t') >> noting('added')")
    clear(turnout, "-t", "^t$", "-d")
    assert turnout.ended() == "success"
    assert turnout.notes == ["t", "added"]


def test_clearing_a_running_task_stops_it_first(turnout):
    turnout.add_dag("with DAG('d'):\n    gated('t')")
    turnout.scheduler()
    turnout.trigger()
    first = turnout.reached("t")
    clear(turnout, "--only-running")
    wait_until(lambda: turnout.notes == ["t", "t"])
    assert not is_alive(first)
    turnout.open()
    assert turnout.ended() == "success"


@pytest.mark.parametrize(
    ("state", "below", "run"),
    [("success", "success", "success"), ("failed", "upstream_failed", "failed"), ("skipped", "skipped", "success")],
)
@pytest.mark.parametrize("scheduler_is_up", [True, False])
def test_marking_a_running_task(turnout, state, below, run, scheduler_is_up):
    turnout.add_dag("with DAG('d'):\n    gated('t', retries=3) >> noting('below')")
    scheduler = turnout.scheduler()
    turnout.trigger()
    task = turnout.reached("t")
    if not scheduler_is_up:
        scheduler.kill()
        scheduler.wait()

    turnout("tasks", "mark", "d", "t", "r", state, "-y")

    wait_until(lambda: not is_alive(task))
    if not scheduler_is_up:
        turnout.scheduler()
    assert turnout.ended() == run
    assert turnout.tasks() == {"t": state, "below": below}


def test_marking_a_failure_as_success_frees_what_it_held(turnout):
    after_a_run(turnout, FRAGILE)
    turnout("tasks", "mark", "d", "load", "r", "success", "-y")
    assert turnout.ended() == "success"
    assert turnout.notes == ["extract", "report"]


@pytest.mark.parametrize("state", ["success", "failed"])
def test_marking_a_whole_run(turnout, state):
    turnout.add_dag("with DAG('d'):\n    gated('t') >> noting('below')")
    turnout.scheduler()
    turnout.trigger()
    task = turnout.reached("t")
    turnout("dags", "mark", "d", "r", state, "-y")
    assert turnout.ended() == state
    wait_until(lambda: not is_alive(task))
    assert turnout.notes == ["t"]


def test_deleting_a_dag(turnout):
    turnout.add_dag("with DAG('d'):\n    gated('t')")
    turnout.scheduler()
    turnout.trigger()
    turnout.reached("t")
    assert "running" in turnout("dags", "delete", "d", "-y", exits=1).stderr
    turnout.open()
    turnout.ended()

    turnout("dags", "delete", "d", "-y")

    assert turnout.runs() == {}
    turnout.trigger("r", "d", "--wait")


def test_a_running_run_moves_to_the_latest_code_only_when_asked(turnout):
    source = """
        with DAG("d"):
            gated("doomed")
            slow, broken = gated("slow"), task(lambda: 1 / 0, task_id="broken")()
    """
    turnout.add_dag(source)
    scheduler = turnout.scheduler()
    turnout.trigger()
    doomed, slow = turnout.reached("doomed"), turnout.reached("slow")
    wait_until(lambda: turnout.tasks()["broken"] == "failed")
    turnout.add_dag("with DAG('d'):\n    noting('first')\n    noting('broken')\n    gated('slow') >> noting('last')")
    kept = clear(turnout, "--only-failed", "-n")
    assert "keeps version 1 of the code" in kept.stderr and "For the other: --run-on-latest-version" in kept.stderr
    assert clear(turnout, "--only-failed", "--run-on-latest-version", "-n").stdout.splitlines() == [
        "d r broken: failed -> cleared",
        "d r first: none -> added",
        "d r last: none -> added",
        "d r doomed: running -> removed",
    ]

    clear(turnout, "--only-failed", "--run-on-latest-version")

    wait_until(lambda: {"broken": "success", "first": "success"}.items() <= turnout.tasks().items())
    assert not is_alive(doomed)
    # The task that still runs has another place in the new graph, and the next scheduler must find it all the same.
    scheduler.kill()
    scheduler.wait()
    turnout.scheduler()
    turnout.settle()
    assert is_alive(slow)
    turnout.open()
    assert turnout.ended() == "success"
    assert sorted(turnout.notes) == ["broken", "doomed", "first", "last", "slow"]
    assert "doomed was removed" in turnout("why", "d", "doomed", "--run", "r").stdout


def test_a_run_keeps_its_own_code_when_asked(turnout):
    after_a_run(turnout, "with DAG('d'):\n    noting('t') >> noting('old')")
    turnout.add_dag("with DAG('d'):\n    noting('t') >> noting('new')")
    clear(turnout, "--no-run-on-latest-version")
    assert turnout.ended() == "success"
    assert turnout.notes == ["t", "old"] * 2


@pytest.mark.parametrize("by_setting", [False, True])
def test_a_dag_may_say_that_its_runs_keep_their_code(turnout, by_setting):
    turnout.set("core", "rerun_with_latest_version", not by_setting)
    source = f"with DAG('d', rerun_with_latest_version={None if by_setting else False}):\n    noting('t') >> noting"
    after_a_run(turnout, f"{source}('old')")
    turnout.add_dag(f"{source}('new')")
    for flags in [(), ["--run-on-latest-version"]]:
        clear(turnout, *flags)
        turnout.ended()
    assert turnout.notes == ["t", "old", "t", "old", "t", "new"]


def test_a_running_task_still_reads_the_outputs_of_one_that_the_new_version_lacks(turnout):
    turnout.add_dag("""
        with DAG("d"):
            slow = task(lambda: [1], task_id="first")().map(lambda n: gate("total") or n)
            each = task(lambda n: n, task_id="each").expand(n=[2])
            task(lambda a, b: note(a + b), task_id="total").expand(a=slow, b=each)
            noting("other")
    """)
    turnout.scheduler()
    turnout.trigger()
    turnout.reached("total")
    turnout.add_dag("with DAG('d'):\n    task(lambda a: a, task_id='total').expand(a=[1])\n    noting('other')")
    clear(turnout, "-t", "other", "--run-on-latest-version")
    turnout.open()
    assert turnout.ended() == "success"
    assert "3" in turnout.notes


def test_a_later_run_gives_its_place_to_the_cleared_run_that_it_depends_on(turnout):
    source = """
        with DAG("d", max_active_runs=1):
            @task(depends_on_past=True)
            def load(run_id):
                (SHARED / "input").read_text()
                note(f"load {run_id}")

            load() >> task(lambda run_id: note(f"report {run_id}"), task_id="report")()
    """
    turnout.add_dag(source)
    turnout.scheduler()
    turnout.trigger("a", "d", "-l", "2024-01-01")
    turnout.trigger("b", "d", "-l", "2024-01-02")
    wait_until(lambda: turnout.runs() == {"a": "failed", "b": "running"})
    (turnout.shared / "input").touch()

    clear(turnout, "--only-failed")

    turnout.succeeded(2)
    assert turnout.notes == ["load a", "report a", "load b", "report b"]


def test_a_task_cleared_in_a_running_run_gets_a_mended_module_with_the_latest_version(turnout):
    turnout.add_dag(
        "import helper\nwith DAG('d'):\n    gated('slow')\n    task(lambda: 1 / helper.SIZE, task_id='t')()"
    )
    (helper := turnout.home / "dags/helper.py").write_text("SIZE = 0")
    turnout.scheduler()
    turnout.trigger()
    wait_until(lambda: turnout.tasks() == {"slow": "running", "t": "failed"})
    helper.write_text("SIZE = 10")
    assert "nothing that has changed in the latest" in clear(turnout, "--only-failed", "--dry-run").stderr
    for flags, expected in [((), "failed"), (("--run-on-latest-version",), "success")]:
        clear(turnout, "--only-failed", *flags)
        wait_until(lambda: turnout.tasks()["t"] in ("success", "failed"))
        assert turnout.tasks()["t"] == expected

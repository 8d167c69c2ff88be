"""Each limit holds tasks back, lets them go when there is room, and is named by `why`."""

import shlex

import pytest
from harness import wait_until

pytestmark = pytest.mark.deployment


def count(turnout, state, runs=("r",)):
    return sum(list(turnout.tasks(run_id).values()).count(state) for run_id in runs)


def why(turnout, *args):
    return " ".join(turnout("why", "d", *args).stdout.split())


@pytest.mark.parametrize(
    ("dag", "task", "words"),
    [
        ("max_active_tasks=2", "", "max_active_tasks of 2"),
        ("", "pool='narrow'", "the pool narrow is full"),
        ("", "pool_slots=64", "the pool default_pool is full"),
        ("", "max_active_tis_per_dag=2", "max_active_tis_per_dag of 2"),
        ("", "max_active_tis_per_dagrun=2", "max_active_tis_per_dagrun of 2"),
        ("", "", "[core] parallelism"),
    ],
)
def test_a_limit_on_tasks(turnout, dag, task, words):
    if "narrow" in task:
        turnout("pools", "set", "narrow", 2, "")
    if "parallelism" in words:
        turnout.set("core", "parallelism", 2)
    turnout.add_dag(f"with DAG('d', {dag}):\n    task(gate, task_id='t', {task}).expand(name=list('abcd'))")
    turnout.scheduler()
    turnout.trigger()
    wait_until(lambda: len(turnout.notes) >= 2)
    assert words in why(turnout, "t", "--map-index", 3)
    assert (count(turnout, "running"), count(turnout, "scheduled")) == (2, 2)

    turnout.open("a")
    turnout.reached("c")
    assert turnout.tasks() == {"t[0]": "success", "t[1]": "running", "t[2]": "running", "t[3]": "scheduled"}
    turnout.open()
    assert turnout.ended() == "success"


def test_a_task_waits_for_its_pool_to_exist(turnout):
    turnout.add_dag("with DAG('d'):\n    noting('t', pool='much later')")
    turnout.scheduler()
    turnout.trigger()
    wait_until(lambda: turnout.tasks() == {"t": "scheduled"})
    _, cure = why(turnout, "t").split("its pool much later does not exist. Make it with: turnout")
    turnout(*shlex.split(cure))
    assert turnout.ended() == "success"


def test_a_pool_is_counted_across_a_restart(turnout):
    turnout("pools", "set", "one", 1, "")
    turnout.add_dag("with DAG('d'):\n    gated('t', '{run_id}', pool='one')")
    scheduler = turnout.scheduler()
    turnout.trigger("r")
    turnout.reached("r")
    scheduler.kill()
    turnout.trigger("s")
    turnout.scheduler()
    turnout.settle()
    assert turnout.tasks("s") == {"t": "scheduled"}
    turnout.open()
    assert turnout.ended("s") == "success"


def test_the_heaviest_task_goes_first(turnout):
    turnout.add_dag("""
        with DAG("d", max_active_tasks=1):
            noting("light")
            noting("head") >> noting("tail", priority_weight=5)
            noting("heavy", priority_weight=10)
    """)
    turnout.scheduler()
    turnout.trigger("r", "d", "--wait")
    assert turnout.notes == ["heavy", "head", "tail", "light"]


def test_runs_wait_for_max_active_runs(turnout):
    turnout.add_dag("with DAG('d', max_active_runs=1):\n    gated('t', '{run_id}')")
    turnout.scheduler()
    turnout.trigger("r")
    turnout.trigger("s")
    turnout.reached("r")
    assert "max_active_runs of 1" in why(turnout, "--run", "s")
    assert turnout.runs() == {"r": "running", "s": "queued"}
    turnout.open()
    assert turnout.ended("s") == "success"


def test_a_huge_run_does_not_starve_a_small_one(turnout):
    turnout.set("core", "parallelism", 1)
    turnout.add_dag("""
        with DAG("huge"):
            gated("first") >> task(note, task_id="many").expand(text=list(range(200)))
        with DAG("d"):
            noting("small") >> noting("done")
    """)
    turnout.scheduler()
    turnout.trigger("r", "huge")
    turnout.reached("first")
    turnout.trigger()
    wait_until(turnout.tasks)
    turnout.open()
    turnout.ended()
    assert turnout.notes.index("done") < 6


def test_pausing_holds_the_rest_of_a_run(turnout):
    turnout.add_dag("with DAG('d'):\n    gated('first') >> noting('second')")
    turnout.scheduler()
    turnout.trigger()
    turnout.reached("first")
    turnout("dags", "pause", "d")
    turnout.settle()
    turnout.open()
    wait_until(lambda: turnout.tasks() == {"first": "success", "second": "scheduled"})
    assert "the DAG is paused" in why(turnout, "second")
    turnout("dags", "unpause", "d")
    assert turnout.ended() == "success"


TWO_DAYS = "schedule='@daily', start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 2), catchup=True"
FIRST, SECOND = (f"scheduled__2024-01-0{day}T00:00:00+00:00" for day in (1, 2))


def test_depends_on_past_waits_until_the_failure_is_dealt_with(turnout):
    turnout.add_dag(f"""
        with DAG("d", {TWO_DAYS}):
            task(lambda logical_date: 1 / (logical_date.day - 1), task_id="t", depends_on_past=True)()
    """)
    turnout.scheduler()
    assert turnout.ended(FIRST) == "failed"
    assert f"depends_on_past, and in the run before, {FIRST}, t is failed" in why(turnout, "t")
    turnout("tasks", "mark", "d", "t", FIRST, "success", "-y")
    assert turnout.ended(SECOND) == "success"


def test_wait_for_downstream(turnout):
    turnout.add_dag(f"with DAG('d', {TWO_DAYS}):\n    noting('head', wait_for_downstream=True) >> gated('tail')")
    turnout.scheduler()
    turnout.reached("tail")
    assert f"wait_for_downstream, and in the run before, {FIRST}, tail is running" in why(turnout, "head")
    assert turnout.notes == ["head", "tail"]
    turnout.open()
    assert turnout.ended(SECOND) == "success"

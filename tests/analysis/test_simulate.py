"""`turnout simulate`."""

import json

import pytest
from harness import ROOT

SHIPPING = ROOT / "examples/shipping.py"
NESTED = """
    with DAG("nested"):
        def step(name):
            return task(lambda: (HERE / "ran").touch(), task_id=name)()

        @task.short_circuit
        def gate(params):
            return params["open"]

        @task.branch
        def pick(params):
            return "true" if params["x"] else "other"

        numbers = step("numbers")
        gate() >> pick() >> [step("true"), step("other")]
        task(lambda n: n, task_id="each").expand(n=numbers)
"""


def states(data):
    return {(task["task_id"], task["map_index"]): task["state"] for task in data["tasks"]}


@pytest.mark.parametrize(("kg", "arm"), [(2, "by_air"), (50, "by_road"), (900, "hold")])
def test_it_agrees_with_a_real_run(turnout, kg, arm):
    simulated = json.loads(turnout("simulate", SHIPPING, "--choose", f"choose={arm}", "--json").stdout)
    real = turnout.run(SHIPPING, "--conf", json.dumps({"kg": kg}))
    by_conf = json.loads(turnout("simulate", SHIPPING, "--conf", json.dumps({"kg": kg}), "--json").stdout)

    assert states(simulated) == states(by_conf) == states(real.json)
    assert {task["task_id"]: task["reason"] for task in simulated["tasks"]} == real.reasons


def test_options_name_outcomes_and_no_task_runs(turnout):
    options = ["--choose", "pick=true", "--items", "numbers=3", "--fail", "each[1]", "--skip", "each[2]"]

    data = json.loads(turnout("simulate", turnout.write(NESTED), *options, "--json").stdout)

    assert [states(data)["each", index] for index in range(3)] == ["success", "failed", "skipped"]
    assert (data["state"], data["choices"]) == ("failed", {"gate": True, "pick": ["true"]})
    assert not (turnout.folder / "ran").exists()


GROUPED = """
    from airflow.sdk import task_group

    with DAG("grouped"):
        @task_group
        def each(n):
            task(print, task_id="second")(task(print, task_id="first")(n))

        each.expand(n=task(lambda n: n, task_id="doubled").expand(n=task(list, task_id="numbers")()))
"""


def test_an_index_beyond_the_default_gets_its_items_and_a_group_stands_for_its_tasks(turnout):
    file = turnout.write(GROUPED)

    def ended(*options):
        found = states(json.loads(turnout("simulate", file, *options, "--json").stdout))
        return {key: state for key, state in found.items() if state != "success"}, len(found)

    one_failure = {("each.first", 4): "failed", ("each.second", 4): "upstream_failed"}
    assert ended("--fail", "each.first[4]") == ended("--fail", "each[4]") == (one_failure, 16)
    assert ended("--skip", "each") == (
        {(f"each.{name}", n): "skipped" for name in ("first", "second") for n in (0, 1)},
        7,
    )


BY_CONF = """
    import logging, shutil
    from airflow.operators.branch import BaseBranchOperator
    from airflow.sdk import Param, Variable, get_current_context
    from airflow.exceptions import AirflowSkipException

    log, LIMITS, MARK = logging.getLogger(__name__), {"big": 10}, str(HERE / "ran")

    def is_big(rows):
        log.info("Looking at %s", rows)
        return rows > LIMITS["big"]

    class ByMode(BaseBranchOperator):
        def choose_branch(self, context):
            return f"{self.task_id}_{context['dag_run'].conf['mode']}"

    def branch(name, function, *args):
        decider = function(task_id=name) if function is ByMode else task.branch(function, task_id=name)(*args)
        decider >> [task(print, task_id=f"{name}_{arm}")() for arm in "ab"]

    def writes(params):
        try:
            open(MARK, "w").close()
        except:
            pass
        return "writes_b"

    def imports(params):
        from pathlib import Path
        Path(MARK).touch()

    class Paging(Exception):
        def __init__(self):
            open(MARK, "w").close()

    class Plain(ValueError): ...

    def pages():
        try:
            raise Plain
        except Paging:
            return "pages_b"
        except ValueError:
            raise Paging

    def skips(ds, dag_run=None):
        print(f"Deciding for {ds}")
        if dag_run and dag_run.conf.get("mode") == "b":
            raise AirflowSkipException("not today")

    with DAG("d", params={"rows": Param(1, type="integer"), "files": []}):
        branch("helped", lambda **context: "helped_b" if is_big(context["params"]["rows"]) else "helped_a")
        branch("classy", ByMode)
        branch("templated", lambda mode: f"templated_{mode}", "{{ dag_run.conf['mode'] }}")
        count = task(lambda: len(get_current_context()["params"]["files"]), task_id="count")()
        branch("fed", lambda n: "fed_b" if n > 2 else "fed_a", count)
        branch("skips", skips)
        branch("raises", lambda dag_run: dag_run.conf["absent"])
        branch("fixed", lambda: "fixed_b")
        task.short_circuit(lambda params: params["rows"] < 5, task_id="few")() >> task(print, task_id="after")()
        task(lambda x: x, task_id="each").expand(x=task(lambda params: params["files"], task_id="files")())

    with DAG("impure"):
        branch("writes", writes)
        branch("imports", imports)
        branch("pages", pages)
        branch("copies", lambda: shutil.copy(__file__, MARK) and "copies_b")
        branch("asks", lambda: Variable.get("arm"))
        branch("dated", lambda ds: ",".join([ds]))
        branch("formats", lambda ds: print(f"{ds}") or "formats_a" if f"{ds}" else "formats_b")
        branch("first", lambda **context: "first_a" if context["prev_start_date_success"] is None else "first_b")
"""


def test_a_conf_decides_as_it_does_in_a_real_run(turnout):
    file, conf = turnout.write(BY_CONF), json.dumps({"rows": 50, "mode": "b", "files": ["x", "y", "z"], "typo": 1})

    data = json.loads(turnout("simulate", file, "--dag", "d", "--conf", conf, "--json").stdout)

    assert states(data) == states(turnout.run(file, "--dag", "d", "--conf", conf).json)
    assert {each["task_id"] for each in data["conf"]["decisions"] if each["by"] != "conf"} == {"fixed", "raises"}
    assert data["conf"]["unread"] == ["typo"]
    text = turnout("simulate", file, "--dag", "d", "--conf", conf, "--choose", "few=true").stdout
    assert "As asked, whatever the conf: few returns True.\nBy the conf: files gives 3 items." in text
    assert "does not suit the params" in turnout("simulate", file, "--dag", "d", "-c", '{"rows": "x"}', exits=2).stderr


def test_a_conf_runs_no_work_and_says_what_it_could_not_decide(turnout):
    data = json.loads(turnout("simulate", turnout.write(BY_CONF), "--dag", "impure", "--conf", "{}", "--json").stdout)

    assert not (turnout.folder / "ran").exists()
    assert {
        each["task_id"]: (each["by"], each["text"].partition("since ")[2]) for each in data["conf"]["decisions"]
    } == {
        "writes": ("default", "it needs open"),
        "imports": ("default", "it needs pathlib.Path"),
        "pages": ("default", "it needs Paging"),
        "copies": ("default", "it needs shutil.copy"),
        "asks": ("default", "it needs Variable"),
        "dated": ("default", "only running it can tell"),
        "formats": ("default", "it needs ds"),
        "first": ("default", "it needs prev_start_date_success"),
    }


LINKED = """
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator as Trigger
    from airflow.sdk import Asset
    from airflow.sensors.external_task import ExternalTaskSensor as Sensor

    def step(name, **arguments):
        return task(print, task_id=name, **arguments)()
"""
FILES = {
    "parent": """
    with DAG("parent", params={"arm": "a"}):
        go = Trigger(task_id="go", trigger_dag_id="child", conf={"arm": "{{ params.arm }}"}, wait_for_completion=True)
        step("first") >> go >> step("last", outlets=[Asset("done")])

    with DAG("child"):
        pick = task.branch(lambda dag_run: dag_run.conf["arm"], task_id="pick")()
        Sensor(task_id="back", external_dag_id="parent", external_task_id="first") >> pick >> [step("a"), step("b")]
    """,
    "others": """
    with DAG("report", schedule=Asset("done") & Asset("rates")):
        step("only")

    with DAG("rates"):
        step("only", outlets=[Asset("rates")])

    with DAG("watcher"):
        Sensor(task_id="hard", external_dag_id="child", external_task_id="a")
        Sensor(task_id="soft", external_dag_id="child", failed_states=["failed"], soft_fail=True)

    for name, hour in ("early", 2), ("late", 3):
        with DAG(name, schedule=f"0 {hour} * * *"):
            Sensor(task_id="wait", external_dag_id="early") if name == "late" else step("work")

    with DAG("again"):
        Trigger(task_id="go", trigger_dag_id="again", wait_for_completion=True)

    for one, other in ("left", "right"), ("right", "left"):
        with DAG(one):
            Sensor(task_id="wait", external_dag_id=other)
    """,
}


def test_a_scenario_is_followed_through_triggers_assets_and_sensors(turnout):
    (turnout.folder / "project").mkdir()
    for name, source in FILES.items():
        turnout.write(LINKED + source, f"project/{name}.py")

    def simulate(*options):
        data = json.loads(turnout("simulate", "project", *options, "--json").stdout)
        reasons = {
            f"{run['dag_id']}:{task['task_id']}": task["reason"] for run in data["runs"] for task in run["tasks"]
        }
        return data, {run["dag_id"]: run["state"] for run in data["runs"]}, reasons

    data, ended, reasons = simulate("--dag", "parent", "--conf", '{"arm": "b"}')
    assert ended == dict.fromkeys(["parent", "child", "rates", "report"], "success") | {"watcher": "failed"}
    assert reasons["watcher:hard"].endswith("it waits in vain, since a of child was skipped")
    assert (data["state"], data["runs"][-1]["started_by"]) == ("success", ["updates of done and rates"])

    data, ended, reasons = simulate("--fail", "a")
    assert [dag_id for dag_id, state in ended.items() if state == "success"] == ["rates", "early", "again"]
    assert reasons["parent:go"].endswith("the run of child failed")
    assert reasons["watcher:soft"] == "it skipped itself: the run of child failed"
    assert reasons["late:wait"].endswith("the schedule of early never gives the logical date that it looks for")
    assert reasons["left:wait"].endswith("since the run of right cannot finish")
    assert data["not_started"] == [
        {"dag_id": "report", "reason": "it needs done, from last of parent, which was stopped by a failure upstream"}
    ]

    skipped = turnout("simulate", "project", "--skip", "parent:first", "--fail", "child:b")
    assert "child is not started: it is triggered by go of parent, which was skipped." in skipped.stdout
    assert "No run of child is started, so what was asked of its tasks plays no part." in skipped.stderr
    assert "report:only or rates:only" in turnout("simulate", "project", "--fail", "only", exits=2).stderr


def test_all_leaves_out_the_choices_of_a_branch_that_does_not_run(turnout):
    file = turnout.write(NESTED)

    every = json.loads(turnout("simulate", file, "--all", "--json").stdout)
    settled = json.loads(turnout("simulate", file, "--all", "--choose", "gate=false", "--json").stdout)

    assert [each["choices"] for each in every["outcomes"]] == [
        {"gate": True, "pick": ["true"]},
        {"gate": True, "pick": ["other"]},
        {"gate": False},
    ]
    assert (every["is_complete"], len(settled["outcomes"])) == (True, 1)


def test_all_says_when_it_stops_short_and_when_it_assumes(turnout):
    file = turnout.write("""
        with DAG("many"):
            for n in range(40):
                arms = [task(print, task_id=f"{side}{n}")() for side in "ab"]
                task.branch(lambda params: params["arm"], task_id=f"pick{n}")() >> arms
    """)

    notes = turnout("simulate", file, "--all").stderr

    assert "the first 16 outcomes" in notes and "one arm at a time" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--choose", "pick"], "Write BRANCH=A,B"),
        (["--choose", "pick=othre"], "Did you mean 'other'?"),
        (["--choose", "gate=other"], "Choose true or false"),
        (["--choose", "numbers=other"], "not a branch"),
        (["--fail", "nubmers"], "Did you mean 'numbers'?"),
        (["--fail", "gate[0]"], "not mapped"),
        (["--fail", "each[9]", "--items", "numbers=3"], "each has no index 9"),
        (["--fail", "each[5000]"], "each has no index 5000"),
        (["--fail", "other:gate"], "There is no DAG 'other'"),
        (["--conf", "[]"], "not an object"),
        (["--fail", "gate", "--skip", "gate"], "cannot both"),
        (["--items", "numbers=many"], "not a valid integer"),
        (["--items", "gate=1"], "No task is mapped over"),
    ],
)
def test_slips_are_refused(turnout, options, message):
    assert message in turnout("simulate", turnout.write(NESTED), *options, exits=2).stderr

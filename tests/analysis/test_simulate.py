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

    assert states(simulated) == states(real.json)
    assert {task["task_id"]: task["reason"] for task in simulated["tasks"]} == real.reasons


def test_options_name_outcomes_and_no_task_runs(turnout):
    options = ["--choose", "pick=true", "--items", "numbers=3", "--fail", "each[1]", "--skip", "each[2]"]

    data = json.loads(turnout("simulate", turnout.write(NESTED), *options, "--json").stdout)

    assert [states(data)["each", index] for index in range(3)] == ["success", "failed", "skipped"]
    assert (data["state"], data["choices"]) == ("failed", {"gate": True, "pick": ["true"]})
    assert not (turnout.folder / "ran").exists()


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
        (["--fail", "each[9]"], "each has no index 9"),
        (["--fail", "gate", "--skip", "gate"], "cannot both"),
        (["--items", "numbers=many"], "not a valid integer"),
        (["--items", "gate=1"], "No task is mapped over"),
    ],
)
def test_slips_are_refused(turnout, options, message):
    assert message in turnout("simulate", turnout.write(NESTED), *options, exits=2).stderr

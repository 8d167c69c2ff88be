"""Each case gives its recorded answer, every state that it ends in is explained, and check had ruled none out."""

import json

import pytest
from click.testing import CliRunner
from harness import DATE
from recorded_cases import CASES, expected_of, run_conf

from turnout.cli import main
from turnout.core.states import TaskState
from turnout.operations.runs import explain
from turnout.store import runs
from turnout.store.db.database import Database


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_case(turnout, case):
    expected = expected_of(case)
    turnout.env |= expected.get("env", {}) | {"TMPDIR": str(turnout.folder)}

    result = turnout.run(case, "--logical-date", DATE, "--conf", json.dumps(run_conf(case)))

    wanted = {(task["task_id"], task["map_index"]): task for task in expected["tasks"]}
    found = {(task["task_id"], task["map_index"]): task for task in result.json["tasks"]}
    assert {key: {name: task[name] for name in wanted.get(key, task)} for key, task in found.items()} == wanted
    assert (result.state, result.exit_code) == (expected["state"], expected["state"] == "failed")
    assert [line for line in expected.get("logs", []) if line not in result.logs] == []
    assert all(result.reasons.values())
    if any(state != "success" for state in result.states.values()):
        assert_explained(result.json["dag_id"])
        [checked] = json.loads(CliRunner().invoke(main, ["check", str(case), "--json"], env=turnout.env).stdout)["dags"]
        assert {task["task_id"] for task in found.values() if task["try_number"]} & set(checked["never_runs"]) == set()


def assert_explained(dag_id):
    with Database() as db:
        run = runs.latest(db, dag_id)
        others = [each for each in runs.instances(db, run.id) if each.state is not TaskState.SUCCESS]
        answers = {each.key: explain.explain(db, run, *each.key) for each in others}
        whole = explain.explain(db, run)
    # For reading them all, with pytest -s.
    print(whole)
    for key, answer in answers.items():
        assert answer.causes[0].tasks == (key,)
        ends = [cause for _, cause in answer.walk() if not cause.causes and "(see " not in cause.text]
        assert ends and all(cause.is_root and ": " in cause.text for cause in ends)
    assert {key for _, cause in whole.walk() for key in cause.tasks} >= answers.keys()

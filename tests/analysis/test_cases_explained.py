"""Every state that a real run of a conformance case ends in is explained, and none is one that check ruled out."""

import json

import pytest
from harness import DATE
from recorded_cases import CASES, run_conf

from turnout.core.states import TaskState
from turnout.operations import explaining
from turnout.store import runs
from turnout.store.database import Database


def has_other_endings(case):
    return any(task.get("state") != "success" for task in json.loads(case.with_suffix(".json").read_text())["tasks"])


@pytest.mark.parametrize("case", [case for case in CASES if has_other_endings(case)], ids=lambda case: case.stem)
def test_case_is_explained(turnout, case):
    turnout.env |= json.loads(case.with_suffix(".json").read_text()).get("env", {}) | {"TMPDIR": str(turnout.folder)}
    checking = turnout.start("check", case, "--json")
    dag_id = turnout.run(case, "--logical-date", DATE, "--conf", json.dumps(run_conf(case))).json["dag_id"]
    checking.wait()
    [checked] = json.loads(checking.out.read_text())["dags"]

    with Database() as db:
        run = runs.latest(db, dag_id)
        tasks = runs.instances(db, run.id)
        others = [each for each in tasks if each.state is not TaskState.SUCCESS]
        answers = {each.key: explaining.explain(db, run, *each.key) for each in others}
        whole = explaining.explain(db, run)
    # For reading them all, with pytest -s.
    print(whole)

    for key, answer in answers.items():
        assert answer.causes[0].tasks == (key,)
        ends = [cause for _, cause in answer.walk() if not cause.causes and "(see " not in cause.text]
        assert ends and all(cause.is_root and ": " in cause.text for cause in ends)
    assert {key for _, cause in whole.walk() for key in cause.tasks} >= answers.keys()
    assert [each.task_id for each in tasks if each.try_number and each.task_id in checked["never_runs"]] == []

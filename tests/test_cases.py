import json

import pytest
from harness import DATE
from recorded_cases import CASES, expected_of, run_conf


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

import ast
import json

import pytest
from harness import DATE, ROOT

CASES = sorted(path.with_suffix(".py") for path in (ROOT / "tests/cases").glob("*/*.json"))


def run_conf(case):
    for node in ast.parse(case.read_text()).body:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "RUN_CONF":
            return ast.literal_eval(node.value)
    return {}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_case(turnout, case):
    expected = json.loads(case.with_suffix(".json").read_text())
    turnout.env |= expected.get("env", {}) | {"TMPDIR": str(turnout.folder)}

    result = turnout.run(case, "--logical-date", DATE, "--conf", json.dumps(run_conf(case)))

    wanted = {(task["task_id"], task["map_index"]): task for task in expected["tasks"]}
    found = {(task["task_id"], task["map_index"]): task for task in result.json["tasks"]}
    assert {key: {name: task[name] for name in wanted.get(key, task)} for key, task in found.items()} == wanted
    assert (result.state, result.exit_code) == (expected["state"], expected["state"] == "failed")
    assert [line for line in expected.get("logs", []) if line not in result.logs] == []
    assert all(result.reasons.values())

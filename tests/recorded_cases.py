"""The DAG files of tests/cases that have a recorded answer."""

import ast
import json

from harness import ROOT

CASES = sorted(path.with_suffix(".py") for path in (ROOT / "tests/cases").glob("*/*.json"))


def expected_of(case):
    return json.loads(case.with_suffix(".json").read_text())


def run_conf(case):
    for node in ast.parse(case.read_text()).body:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "RUN_CONF":
            return ast.literal_eval(node.value)
    return {}

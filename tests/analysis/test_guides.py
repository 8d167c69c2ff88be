"""The guides' examples are run. A Python block that begins with `# name.py` is a file; `...` in output is any text."""

import re
import shlex

import pytest
from harness import ROOT
from random_dags import RULES as AIRFLOW_RULES

from turnout.analysis.checks.finding import Code
from turnout.core.rules import RULES, RUN
from turnout.core.states import TaskState

BLOCK = re.compile(r"^```(python|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def page(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize("name", ["branching.md", "check.md", "testing.md"])
def test_examples_print_what_the_page_shows(turnout, name):
    turnout.set("core", "dags_folder", turnout.folder / "dags")
    commands = 0
    for language, text in BLOCK.findall(page(name)):
        if language == "python":
            turnout.write(text, re.match(r"# (\S+\.py)\n", text)[1], prelude="")
            continue
        for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            program, *arguments = shlex.split(line)
            printed = turnout(*arguments, program=program, exits=None).stdout
            pattern = ".*".join(map(re.escape, re.split(r"^\.\.\.\n|\.\.\.", shown, flags=re.MULTILINE)))
            assert re.fullmatch(pattern, printed, re.DOTALL), f"$ {line}\n{printed}"
            commands += 1
    assert commands


def test_the_table_of_rules_is_the_engines():
    mixes = ["success", "success skipped", "skipped", "success failed", "failed"]
    rows = re.findall(r"^\| `([a-z_]+)` \|[^|]*\|(.*)\|$", page("branching.md"), re.MULTILINE)

    def cells(rule):
        verdicts = [RULES[rule].decide(set(map(TaskState, mix.split()))).state for mix in mixes]
        return ["runs" if state is RUN else state.value for state in verdicts]

    assert {name: [cell.strip() for cell in row.split("|")] for name, row in rows} == {
        rule.value: cells(rule) for rule in AIRFLOW_RULES
    }


def test_every_code_is_documented():
    assert set(re.findall(r"^\| `([a-z]+-[a-z-]+)` \|", page("check.md"), re.MULTILINE)) == set(Code)

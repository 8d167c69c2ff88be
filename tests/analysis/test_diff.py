"""`turnout diff`: what it says of each kind of change, and the files, folders and revisions that it takes."""

import json
import shlex
import subprocess
import textwrap

import pytest

from turnout.analysis.diff.everything import compare
from turnout.analysis.subject import Subject
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.static_analysis.facts import facts_of
from turnout.testing import load

HEAD = """
from airflow.providers.standard.operators.empty import EmptyOperator
from turnout import AirflowSkipException, TaskGroup, at_least

def step(name, rule="all_success", **more):
    return EmptyOperator(task_id=name, trigger_rule=rule, **more)

@task.branch
def day(params):
    return "weekend" if params["x"] else "weekday"

@task.short_circuit
def gate(params):
    return params["x"]

@task
def files():
    return [1, 2]

@task
def copy(name): ...

@task
def sift(name):
    if name: raise AirflowSkipException

def pick(function):
    return task.branch(function, task_id="pick")()

with DAG("d"):
"""
CHANGES = {
    "a looser rule": (
        'step("quality") >> step("publish") >> step("announce")',
        'step("quality") >> step("publish", "all_done") >> step("announce")',
        "publish can now run when quality fails. It was upstream_failed. The run now succeeds.",
        "trigger_rule of publish is now all_done, and was all_success.",
    ),
    "a path that loses a task": (
        'day() >> [step("weekend"), step("weekday")] >> step("archive", "one_success")',
        'day() >> [step("weekend"), weekday := step("weekday")]; weekday >> step("archive", "one_success")',
        "archive no longer runs when day returns 'weekend'. It is skipped.",
        "The list of upstream tasks of archive is now [weekday], and was [weekday, weekend].",
    ),
    "a short circuit": (
        'step("a") >> step("b")',
        'step("a") >> gate() >> step("b")',
        "gate is new. b waits for it.",
        "b no longer runs when gate returns False. It is skipped.",
        "The list of upstream tasks of b is now [gate], and was [a].",
    ),
    "a task that is gone": (
        'step("quality") >> step("publish")',
        'step("publish")',
        "quality is gone. publish waited for it.",
        "The list of upstream tasks of publish is now [], and was [quality].",
    ),
    "one index": (
        'copy.expand(name=files()) >> step("report")',
        'copy.expand(name=files()) >> step("report", "one_success")',
        "report can now run when copy[0] fails. It was upstream_failed. The run now succeeds.",
        "trigger_rule of report is now one_success, and was all_success.",
    ),
    "an empty map": (
        'copy.expand(name=files()) >> step("report")',
        'copy.expand(name=files()) >> step("report", "none_failed")',
        "report can now run when files gives 0 items. It was skipped.",
        "trigger_rule of report is now none_failed, and was all_success.",
    ),
    "a failure that no longer counts": (
        'step("work") >> step("tidy", "all_done").as_teardown()',
        'step("work") >> step("tidy", "all_done")',
        "The run now succeeds when work fails.",
        "The run now fails when tidy fails.",
        "trigger_rule of tidy is now all_done, and was all_done_setup_success.",
        "The role of tidy is now work, and was teardown.",
    ),
    "a setting of many tasks": (
        'step("a") >> step("b")',
        'step("a", retries=2) >> step("b", retries=2)',
        "retries of a and b is now 2, and was 0.",
    ),
    "an edge that says nothing new": (
        '(a := step("a")) >> step("b") >> (c := step("c"))',
        '(a := step("a")) >> step("b") >> (c := step("c")); a >> c',
        "The list of upstream tasks of c is now [a, b], and was [b].",
    ),
    "a count over many indexes": (
        'copy.expand(name=[*"abcde"]) >> step("report", at_least(2))',
        'copy.expand(name=[*"abcde"]) >> step("report", at_least(3))',
        "report no longer runs when copy[4], copy[3] and copy[2] fail. It is upstream_failed. The run now fails.",
        "trigger_rule of report is now at_least(3), and was at_least(2).",
    ),
    "a count over a list of any length": (
        'copy.expand(name=files()) >> step("report", at_least(2))',
        'copy.expand(name=files()) >> step("report", at_least(3))',
        "report no longer runs when copy[0] fails. It is upstream_failed. The run now fails.",
        "trigger_rule of report is now at_least(3), and was at_least(2).",
    ),
    "an index that skips itself": (
        'sift.expand(name=[1, 2]) >> step("report")',
        'sift.expand(name=[1, 2]) >> step("report", "none_failed_min_one_success")',
        "report can now run when sift[1] skips itself. It was skipped.",
        "trigger_rule of report is now none_failed_min_one_success, and was all_success.",
    ),
    "a group's name for its first task": (
        'pick(lambda ds: "g.a" if ds else "b") >> [step("a", task_group=TaskGroup("g")), step("b")]',
        'pick(lambda ds: "g" if ds else "b") >> [step("a", task_group=TaskGroup("g")), step("b")]',
    ),
    "a change below an arm that has another name": (
        'pick(lambda ds: "g.a" if ds else "b") >> [a := step("a", task_group=TaskGroup("g")), step("b")]\n'
        'a >> step("z", "none_skipped")',
        'pick(lambda ds: "g" if ds else "b") >> [a := step("a", task_group=TaskGroup("g")), step("b")]\n'
        'a >> step("z", "one_failed")',
        "z no longer runs when pick returns 'g'. It is skipped.",
        "trigger_rule of z is now one_failed, and was none_skipped.",
    ),
    "a branch that can no longer be read": (
        'day() >> [step("weekend"), step("weekday")]',
        'task.branch(lambda ds: ds.lower(), task_id="day")() >> [step("weekend"), step("weekday")]',
    ),
    "another order in the file": ('[step("a"), step("b")] >> step("c")', '[step("b"), step("a")] >> step("c")'),
}


@pytest.mark.parametrize("case", CHANGES.values(), ids=CHANGES)
def test_what_it_says(turnout, case):
    dags = [load(turnout.write(HEAD + textwrap.indent(body, "    "), f"v{n}.py")) for n, body in enumerate(case[:2])]
    found = compare(*(Subject(freeze(dag), facts_of(dag)) for dag in dags))
    assert tuple(change.message for change in found.changes) == case[2:]


SOURCE = """
    from airflow.providers.standard.operators.empty import EmptyOperator
    from rules import PUBLISH

    with DAG("{}"):
        EmptyOperator(task_id="quality") >> EmptyOperator(task_id="publish", trigger_rule=PUBLISH)
"""


def test_revisions_are_read_with_their_own_helpers_and_the_working_tree_is_left_alone(turnout):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=turnout.folder, check=True, capture_output=True, text=True).stdout

    def codes(*arguments, exits=1):
        found = json.loads(turnout("diff", *arguments, "--json", exits=exits).stdout)
        return {dag["dag_id"]: [each["code"] for each in dag["changes"]] for dag in found["dags"]}

    turnout.set("core", "dags_folder", turnout.folder / "dags")
    turnout.env["PYTHONPATH"] = str(turnout.folder / "shared code")
    turnout.write("home\n__pycache__\n*.out\n*.err", ".gitignore", prelude="")
    turnout.write("dags export-ignore", ".gitattributes", prelude="")
    turnout.write('PUBLISH = "all_success"', "shared code/rules.py", prelude="")
    turnout.write(SOURCE.format("sales"), "dags/team/sales.py")
    turnout.write(SOURCE.format("stock"), "dags/stock.py")
    git("init", "--quiet", "--initial-branch=main")
    git("add", ".")
    git("commit", "--quiet", "--message=first")
    turnout.write('PUBLISH = "all_done"', "shared code/rules.py", prelude="")
    (turnout.folder / "dags/stock.py").unlink()
    turnout.write(SOURCE.format("returns"), "dags/returns.py")
    status = git("status", "--porcelain")

    expected = {"returns": ["added"], "sales": ["now-runs", "setting"], "stock": ["removed"]}
    assert codes("main", "dags") == expected
    assert codes("main", "dags/returns.py") == {"returns": ["added"]}
    assert codes("main:dags/team", "HEAD", exits=0) == {"sales": []}
    assert git("status", "--porcelain") == status

    git("add", ".")
    git("commit", "--quiet", "--message=second")
    text = turnout("diff", "HEAD~1", "HEAD", exits=1).stdout
    assert "dags/team/sales.py:" in text and text.endswith("Compared 3 DAGs: 3 changes of outcome and 1 note.\n")
    command = next(line.removeprefix("  See it: ") for line in text.splitlines() if "See it" in line)
    assert "publish  success" in turnout(*shlex.split(command)[1:]).stdout

    turnout.write("DAG(", "dags/team/sales.py")
    broken = turnout("diff", "HEAD", "dags", "--format", "github", exits=2).stdout
    assert broken.startswith("::error file=dags/team/sales.py,line=") and "is gone" not in broken
    assert "main has no file or folder dgas" in turnout("diff", "main:dgas", "dags", exits=2).stderr
    assert "mian is no file or folder, and no git revision" in turnout("diff", "mian", "dags", exits=2).stderr

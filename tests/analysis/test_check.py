"""`turnout check` as a command: its output, its exit status, silencing, and its part in `run`."""

import json
import shlex

import pytest
import yaml
from harness import ROOT

SHIPPING = (ROOT / "examples/shipping.py").read_text()
INVOICE = "    @task\n    def invoice"
FIXED = SHIPPING.replace(INVOICE, '    @task(trigger_rule="none_failed_min_one_success")\n    def invoice')
HIDES = """
    with DAG("hides"):
        task(print, task_id="work")() >> task(print, task_id="tidy", trigger_rule="all_done")()
"""


def test_a_sound_dag_prints_one_line(turnout):
    done = turnout("check", turnout.write(FIXED, prelude=""), "--strict")

    assert (done.stdout, done.stderr) == ("Checked shipping (6 tasks): no problems.\n", "")


def test_the_last_of_many_files_is_checked_as_the_first_is(turnout):
    for number in range(8):
        turnout.write(SHIPPING.replace('"shipping"', f'"shipping_{number}"'), f"dags/{number}.py", prelude="")

    dags = json.loads(turnout("check", "dags", "--json", exits=1).stdout)["dags"]

    assert [each["never_runs"] for each in dags] == [["invoice", "archive"]] * 8


def test_json_has_a_scenario_that_can_be_pasted(turnout):
    file = turnout.write(SHIPPING, "my dags/shipping.py", prelude="")

    data = json.loads(turnout("check", file.parent, "--json", exits=1).stdout)

    [dag] = data["dags"]
    [finding] = dag["findings"]
    assert (dag["dag_id"], dag["file"], dag["never_runs"]) == ("shipping", str(file), ["invoice", "archive"])
    assert (finding["code"], finding["severity"], finding["task_id"]) == ("join-skipped", "error", "invoice")
    assert (finding["line"], finding["takes_along"], data["import_errors"]) == (25, ["archive"], [])
    assert "invoice  skipped" in turnout(*shlex.split(finding["scenario"])[1:]).stdout


def test_warnings_fail_only_with_strict_and_a_broken_file_always(turnout):
    file = turnout.write(HIDES)
    assert "warning[failure-hidden]" in turnout("check", file).stdout
    turnout("check", file, "--strict", exits=1)

    broken = turnout.write("import missing_module", "broken.py")
    data = json.loads(turnout("check", file, broken, "--json", exits=2).stdout)
    assert ([each["file"] for each in data["import_errors"]], len(data["dags"])) == ([str(broken)], 1)
    assert "There is no file or folder" in turnout("check", "absent.py", exits=2).stderr


def test_github_gets_one_line_for_each_finding(turnout):
    turnout.write(SHIPPING, prelude="")

    annotation, _ = turnout("check", "dag.py", "--format", "github", exits=1).stdout.splitlines()

    assert annotation.startswith("::error file=dag.py,line=25,title=join-skipped in shipping::invoice is skipped")


@pytest.mark.parametrize(
    ("old", "new", "exits"),
    [
        (INVOICE, "    @task  # turnout: ignore[join-skipped]\n    def invoice", 0),
        (INVOICE, f"    # turnout: ignore[never-runs, join-skipped]\n{INVOICE}", 0),
        ('"kg": 2}):', '"kg": 2}):  # turnout: ignore[join-skipped]', 0),
        (INVOICE, f"    # turnout: ignore[never-runs]\n{INVOICE}", 1),
        ("def archive():", "def archive():  # turnout: ignore[join-skipped]", 1),
    ],
)
def test_a_comment_silences_only_its_own_code_and_task(turnout, old, new, exits):
    assert old in SHIPPING
    turnout("check", turnout.write(SHIPPING.replace(old, new), prelude=""), exits=exits)


def test_the_hook_passes_over_files_that_are_no_dags(turnout):
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    script = turnout.write("raise SystemExit('not to be imported')", "script.py", prelude="")
    command = shlex.split(hook["entry"])[1:]

    turnout(*command, script)
    turnout(*command, script, turnout.write(SHIPPING, prelude=""), exits=1)


def test_run_prints_findings_first_and_goes_on(turnout):
    result = turnout.run(ROOT / "examples/shipping.py")

    assert "error[join-skipped]" in result.logs.splitlines()[0]
    assert (result.exit_code, result.states["by_air"]) == (0, "success")
    assert turnout("run", turnout.write(FIXED, prelude="")).stderr == ""

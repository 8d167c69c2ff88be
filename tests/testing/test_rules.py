"""`always` and `never`, used as a user's suite would."""

import json
import shlex

import pytest
from harness import ROOT

from turnout.testing import always, check, fails, load, never, runs, skipped, succeeds

SOURCE = """
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import TaskGroup, task_group

    def step(name, rule="all_success"):
        return EmptyOperator(task_id=name, trigger_rule=rule)

    with DAG("sales"):
        @task.branch
        def depth(params):
            return "quality" if params["strict"] else "glance"

        @task_group
        def store(name):
            step("verify") >> step("send")

        with TaskGroup("reports") as reports:
            step("daily") >> step("weekly")

        load = step("load")
        load >> depth() >> [step("quality"), step("glance")] >> step("publish", "one_success") >> reports
        load >> [step("alert", "one_failed"), store.expand(name=["a", "b"])]
"""


@pytest.fixture
def dag(turnout):
    return load(turnout.write(SOURCE))


def test_rules_that_hold(dag):
    always(dag, runs("alert"), given=fails("load"))
    always(dag, fails(), given=fails("load") | fails("reports"))
    always(dag, skipped("glance"), given=runs("quality"))
    always(dag, succeeds("reports"), given=succeeds())
    never(dag, runs("publish") & ~succeeds("quality") & ~succeeds("glance"))
    never(dag, runs("store.send") & ~succeeds("store.verify"))


def test_a_broken_rule_gives_the_smallest_counterexample_and_a_command_that_shows_it(turnout, dag):
    with pytest.raises(AssertionError) as broken:
        never(dag, runs("publish") & ~succeeds("quality"))
    first, *explanation, command = str(broken.value).splitlines()
    assert first == """never(runs("publish") & ~succeeds("quality")) is broken in sales when depth returns 'glance'."""
    assert "  quality was skipped: the branch depth returned 'glance'." in explanation
    shown = json.loads(turnout(*shlex.split(command.removeprefix("See it: "))[1:], "--json").stdout)
    assert {each["task_id"]: each["state"] for each in shown["tasks"]}.items() >= {
        ("publish", "success"),
        ("quality", "skipped"),
    }

    with pytest.raises(AssertionError, match="is broken in sales when depth fails"):
        always(dag, runs("alert"), given=fails("depth") | (fails("reports.daily") & fails("store")))


def test_fail_fast_stops_tasks_that_no_rule_would(turnout):
    source = (
        SOURCE.partition("    with DAG")[0]
        + '    with DAG("d", fail_fast={}):\n        step("a"), step("b") >> step("c")'
    )
    rule = {"statement": runs("c"), "given": fails("a") & ~fails("b")}
    always(turnout.write(source.format(False), "patient.py"), **rule)
    with pytest.raises(AssertionError, match="is broken in d when a fails"):
        always(turnout.write(source.format(True), "hasty.py"), runs("b") & runs("c"), given=fails("a"))


def test_a_counterexample_has_a_list_that_is_long_enough_for_a_count(turnout):
    source = """
        from turnout import at_least

        with DAG("d"):
            each = task(lambda item: item, task_id="each").expand(item=task(lambda: [], task_id="items")())
            each >> task(lambda: None, task_id="join", trigger_rule=at_least(4))()
    """
    with pytest.raises(AssertionError, match="is broken in d when items gives 5 items"):
        never(turnout.write(source), runs("join") & fails("each"))


def test_a_rule_that_cannot_fail_or_is_mistyped_is_refused(dag):
    with pytest.raises(AssertionError, match="says nothing about sales"):
        always(dag, runs("alert"), given=runs("quality") & runs("glance"))
    with pytest.raises(ValueError, match=r"no task 'pubilsh'\. Did you mean 'publish'"):
        never(dag, runs("pubilsh"))
    with pytest.raises(TypeError, match="Combine statements with &"):
        never(dag, runs("publish") and fails("quality"))
    with pytest.raises(TypeError, match="takes a statement"):
        never(dag, "publish")


def test_check_raises_for_errors_and_returns_the_rest(turnout):
    with pytest.raises(AssertionError, match=r"shipping\.py:\d+: error\[join-skipped\] in shipping"):
        check(ROOT / "examples/shipping.py")
    source = SOURCE.partition("    with DAG")[0] + '    with DAG("d"):{}\n        step("a") >> step("b", "all_done")'
    [warning] = check(hiding := turnout.write(source.format("")))
    assert "warning[failure-hidden]" in warning
    with pytest.raises(AssertionError, match="failure-hidden"):
        check(hiding, strict=True)
    assert check(turnout.write(source.format("  # turnout: ignore[failure-hidden]"), "quiet.py"), strict=True) == []

"""The operators that ask a person: what they return, and what analysis makes of them."""

from datetime import timedelta

import pytest

from turnout import DAG, task
from turnout.sdk.definition.params import Param
from turnout.sdk.operators.empty import EmptyOperator
from turnout.sdk.operators.hitl import ApprovalOperator, HITLBranchOperator, HITLEntryOperator, HITLOperator
from turnout.testing import always, never, run, runs, simulate, skipped, succeeds

DAY = timedelta(days=1)


def empties(*task_ids, **arguments):
    return [EmptyOperator(task_id=each, **arguments) for each in task_ids]


def deciding():
    with DAG("deciding") as dag:
        for name, given in {"near": {}, "far": {"ignore_downstream_trigger_rules": True}}.items():
            gate = ApprovalOperator(task_id=name, subject="Go?", **given)
            gate >> empties(f"{name}_work") >> empties(f"{name}_tidy", trigger_rule="all_done")[0]
        ApprovalOperator(task_id="strict", subject="Go?", fail_on_reject=True) >> empties("strict_work")
        mapping = {"All, please": "a"}
        pick = HITLBranchOperator(
            task_id="pick", subject="?", options=["All, please", "b", "c"], options_mapping=mapping, multiple=True
        )
        pick >> empties("a", "b", "c")
    return dag


def test_a_simulation_ends_as_the_run_with_the_same_answers():
    answers = {"near": "Reject", "far": "Reject", "strict": "Reject", "pick": ["All, please", "c"]}
    real, simulated = run(deciding(), replace=answers), simulate(deciding(), choose=answers)

    others = {name: state for name, state in real.states.items() if state != "success"}
    assert others == dict.fromkeys(["near_work", "far_work", "far_tidy", "b"], "skipped") | {
        "strict": "failed",
        "strict_work": "upstream_failed",
    }
    assert simulated.states == real.states
    assert "the approval far was rejected" in real.why("far_tidy")
    assert simulated.why("far_tidy") == real.why("far_tidy")
    assert real.values["pick"] == ["a", "c"]


def test_proofs_cover_every_answer():
    always(deciding(), runs("a") | runs("b") | runs("c"), given=succeeds("pick"))
    never(deciding(), skipped("strict_work"))
    with pytest.raises(AssertionError, match="near is rejected"):
        never(deciding(), skipped("near_work"))
    with pytest.raises(AssertionError, match=r"pick returns \['a', 'b'"):
        never(deciding(), runs("a") & runs("b"))


def test_a_secret_in_an_answer_is_masked_in_later_logs(capfd):
    with DAG("secret") as dag:
        entry = HITLEntryOperator(task_id="entry", subject="?", params={"password": ""})
        task(lambda answer: print("Got", answer["params_input"]["password"]), task_id="use")(entry.output)

    run(dag, replace={"entry": {"params_input": {"password": "typed-by-a-person"}}})
    assert "Got ***" in capfd.readouterr().out


def test_a_test_gives_the_answers_and_never_waits():
    with DAG("asking", params={"region": "emea"}) as dag:
        fields = {"rows": Param(type="integer"), "note": "none"}
        entry = HITLEntryOperator(task_id="entry", subject="For {{ params.region }}", params=fields)
        task(lambda answer: answer["params_input"], task_id="use")(entry.output)
        HITLEntryOperator.partial(task_id="each", params=fields).expand(subject=["x", "y"])
        HITLOperator(task_id="default", subject="?", options=["a", "b"], defaults="b", execution_timeout=DAY)
        HITLOperator(task_id="late", subject="?", options=["a"], response_timeout=DAY)
        HITLOperator(task_id="forgotten", subject="Well?", options=["a"], retries=3)
        HITLOperator(task_id="wrong", subject="?", options=["a"])

    rows = {"params_input": {"rows": 5}}
    result = run(dag, replace={"entry": rows, "each": rows, "wrong": "z"})

    assert result.values["use"] == result.values["each[1]"]["params_input"] == {"rows": 5, "note": "none"}
    assert result.values["default"]["chosen_options"] == ["b"]
    assert result.values["default"]["responded_by_user"] is None
    assert "HITLTimeoutError" in result.why("late")
    assert "replace={'forgotten': 'a'}" in result.why("forgotten")
    assert "'z' is not an option" in result.why("wrong")


@pytest.mark.parametrize(
    ("operator", "arguments", "problem"),
    [
        (HITLOperator, {"options": []}, "one or more texts"),
        (HITLOperator, {"options": "abc"}, "one or more texts"),
        (HITLOperator, {"options": ["a"], "defaults": "b"}, "defaults has 'b'"),
        (HITLOperator, {"options": ["a", "b"], "defaults": ["a", "b"]}, "only with multiple=True"),
        (HITLEntryOperator, {"params": {"_options": 1}}, "No param may be named"),
        (ApprovalOperator, {"options": ["a"]}, "takes no options"),
        (ApprovalOperator, {"assigned_users": ["ana"]}, "assigned_users must be like"),
        (ApprovalOperator, {"assigned_users": "ana"}, "assigned_users must be like"),
        (HITLBranchOperator, {"options": ["a"], "options_mapping": {"b": "c"}}, "options_mapping has 'b'"),
    ],
)
def test_bad_arguments_are_refused(operator, arguments, problem):
    with pytest.raises(ValueError, match=problem):
        operator(task_id="ask", subject="?", **arguments)

"""The shape of explanations: for large runs, for rare reasons, and which fixes they offer."""

import pytest

from turnout import DAG, task
from turnout.analysis.why import tracing
from turnout.analysis.why.evidence import Evidence
from turnout.core import events, reasons
from turnout.core.graph import Graph, TaskSpec
from turnout.core.machine.run import RunStateMachine
from turnout.core.states import TaskKey, TaskState
from turnout.core.topology import Topology
from turnout.testing import simulate

A, B = TaskKey("a"), TaskKey("b")


def step(task_id, **arguments):
    return task(lambda: None, task_id=task_id, **arguments)()


def branch(task_id):
    return task.branch(lambda params: params["arm"], task_id=task_id)()


def test_a_long_chain_is_summed_up():
    with DAG("long") as dag:
        last = step("t0")
        for number in range(1, 3000):
            last = last >> step(f"t{number}")

    *chain, root = simulate(dag, fail="t0").why("t2999").splitlines()

    assert root.startswith("    t0 failed (defined at test_explanations.py:")
    assert chain == [
        "t2999 was stopped by a failure upstream: its rule all_success needs t2998 to succeed.",
        "  t2998, t2997, t2996 and 2,995 more were stopped by a failure upstream in turn, "
        "because of the tasks before them.",
    ]


def test_a_ladder_of_diamonds_does_not_double_at_each_rung():
    with DAG("ladder") as dag:
        last = step("top")
        for rung in range(100):
            last = last >> branch(f"pick{rung}") >> [step(f"a{rung}"), step(f"b{rung}")] >> step(f"join{rung}")

    lines = simulate(dag).why("join99").splitlines()

    assert len(lines) <= 6
    assert lines[-2].strip() == "b0 was skipped: the branch pick0 returned 'a0'."


def test_a_wide_fan_and_a_map_are_summed_up():
    with DAG("wide") as dag:
        [step(f"part{number}") for number in range(500)] >> step("gather")
        task(lambda item: item, task_id="each").expand(item=list(range(800))) >> step("total")

    result = simulate(dag, fail=[*(f"part{number}" for number in range(500)), "each[7]"])

    assert len(result.why("gather").splitlines()) == 2
    assert result.why("each").splitlines()[0].startswith("each[7] failed")
    assert len(result.why("each").splitlines()) == 2
    assert result.why("each[8]").startswith("each[8] succeeded")


def test_an_arm_that_was_not_chosen_gets_no_fix_even_with_another_parent():
    with DAG("arms") as dag:
        branch("pick") >> [step("left"), right := step("right")]
        [right, step("config")] >> step("after_right")

    assert "Fix" not in simulate(dag, choose={"pick": "left"}).why("after_right")


def test_no_fix_is_offered_that_would_not_help():
    with DAG("twice") as dag:
        join = branch("pick") >> [step("left"), step("right")] >> step("join")
        [join, step("optional")] >> step("report")

    assert "Fix: give join" in simulate(dag).why("report")
    assert "Fix" not in simulate(dag, fail="optional", slow="optional").why("report")


def test_a_branch_to_nothing_needs_the_laxer_rule():
    with DAG("nothing") as dag:
        branch("pick") >> [step("left"), step("right")] >> step("join", trigger_rule="none_failed_min_one_success")

    answer = simulate(dag, choose={"pick": None}).why("join")

    assert "Fix: if join should run all the same, give join" in answer
    assert answer.endswith('trigger_rule="none_failed".')


def test_a_success_with_a_failed_task_says_why_it_counts():
    with DAG("hides") as dag:
        step("work") >> step("tidy", trigger_rule="all_done")

    run, work, fix = simulate(dag, fail="work").why().splitlines()

    assert run.endswith("although work failed: only a run's last tasks decide its state, and tidy did not fail.")
    assert work.startswith("  work failed")
    assert "as_teardown() on tidy" in fix and "otherwise add EmptyOperator" in fix


def explained(task_id, *happenings):
    """What why says after these events, in a run of a >> b in which a has been launched."""
    topology = Topology(Graph(dag_id="d", tasks=(TaskSpec(task_id="a"), TaskSpec(task_id="b", upstream=("a",)))))
    run, history = RunStateMachine(topology), []
    for now, event in enumerate([events.Begin(), events.Admit(A), *happenings]):
        history += run.apply(event, now).changes
    reason = [change.reason for change in history if change.key is None][-1]
    evidence = Evidence(topology, "The run", run.state, reason, list(run.table), history)
    return str(tracing.of_tasks(evidence, evidence.of(task_id)))


def ended(outcome):
    return events.Ended(A, 1, outcome)


@pytest.mark.parametrize(
    ("happening", "root"),
    [
        (ended(events.NeverStarted()), "a is waiting to start: the scheduler stopped before it could start it"),
        (ended(events.Failed(reasons.Lost())), "a failed: it was interrupted"),
        (ended(events.Failed(reasons.Overran(5))), "a failed: it ignored its execution_timeout of 5 s"),
        (ended(events.PokeLater(60)), "not yet met; the next poke is due at 1970-01-01T00:01:00+00:00"),
        (ended(events.Deferred(events.Deferral("x:Ping", "", "", ""), 60)), "waits for Ping to fire; it times out at"),
        (events.Clear((A,), "ada"), "a is waiting to start: nothing holds it"),
        (events.Mark((A,), TaskState.SKIPPED, "ada"), "a was skipped: ada marked it so"),
        (events.FailRun("ada"), "b was skipped: ada marked the run as failed"),
        (events.Stop(reasons.Interrupted("SIGINT")), "b was skipped: the run was interrupted by Ctrl-C"),
        (events.Stop(reasons.Unloadable("No module x")), "b was skipped: its DAG could not be loaded: No module x"),
    ],
)
def test_rarer_reasons(happening, root):
    assert root in explained("b", happening).splitlines()[-1]


def test_a_culprit_that_has_changed_since_is_told_as_it_was():
    skip = ended(events.Skipped(reasons.SkippedItself("no file")))

    _, culprit = explained("b", skip, events.Mark((A,), TaskState.SUCCESS, "ada")).splitlines()

    assert culprit.startswith("  a was skipped at the time (it has been cleared or marked since")
    assert culprit.endswith("its state is now success): it skipped itself: no file.")

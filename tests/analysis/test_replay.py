"""A recorded run goes through the state machine again."""

import random

import pytest
from random_dags import random_graph

from turnout.analysis.replay import Choice, Ending, replay
from turnout.core import events, reasons, skips
from turnout.core.graph import Graph, TaskSpec
from turnout.core.machine.run import RunStateMachine
from turnout.core.rules import TriggerRule
from turnout.core.states import TaskKey, TaskState
from turnout.core.topology import Topology

SUCCESS, FAILED, SKIPPED, STOPPED = map(TaskState, ["success", "failed", "skipped", "upstream_failed"])


def recorded_run(rng, topology):
    """Every task starts when it may, and the running ones end in a random order."""
    machine, running, endings = RunStateMachine(topology), [], {}

    def apply(event):
        for key in machine.apply(event, 0.0).ready:
            machine.apply(events.Admit(key), 0.0)
            running.append(key)

    apply(events.Begin())
    while running:
        key = running.pop(rng.randrange(len(running)))
        if machine.table.get(key).state.finished:
            continue
        state, items, choice = rng.choice([SUCCESS] * 4 + [FAILED, SKIPPED]), rng.randrange(3), None
        if state is SUCCESS and (below := topology.downstream[key.task_id]) and rng.random() < 0.3:
            choice = Choice("branch", "it", (rng.choice(below),))
            decided = reasons.Decided("branch", "it", skips.unchosen(topology, key.task_id, choice.tasks))
        outcome = {
            SUCCESS: events.Succeeded(decided if choice else reasons.Completed(), items),
            FAILED: events.Failed(reasons.Died(1), may_retry=False),
            SKIPPED: events.Skipped(reasons.SkippedItself("")),
        }[state]
        endings[key] = Ending(key, state, True, items, choice)
        apply(events.Ended(key, 1, outcome))
    others = [Ending(each.key, each.state, each.state is SUCCESS) for each in machine.table if each.key not in endings]
    return machine, [*endings.values(), *others]


@pytest.mark.parametrize("seed", range(4))
def test_our_own_runs_agree_with_the_same_reasons_and_an_altered_one_does_not(seed):
    rng, altered = random.Random(seed), 0
    for _ in range(100):
        topology = Topology(random_graph(rng, rng.randrange(1, 14), mapping=True, teardown=True))
        machine, endings = recorded_run(rng, topology)
        result = replay(topology, endings)

        assert (result.differences, result.state) == ((), machine.state)
        for task in machine.table:
            if task.state in (SKIPPED, STOPPED):
                assert result.reasons[task.key] == task.reason
        if given := [each for each in endings if not each.ran and each.key.map_index < 0]:
            victim, altered = rng.choice(given), altered + 1
            marked = [each._replace(state=SUCCESS, ran=True) if each is victim else each for each in endings]
            assert victim.key in [each.key for each in replay(topology, marked).differences]
    assert altered > 30


def graph(timeout=None, **tasks):
    specs = (TaskSpec(task_id=name, upstream=tuple(upstream.split())) for name, upstream in tasks.items())
    return Topology(Graph(dag_id="d", tasks=tuple(specs), timeout=timeout))


def ran(task_id, state=SUCCESS, **more):
    return Ending(TaskKey(task_id), state, True, **more)


def given(task_id, state):
    return Ending(TaskKey(task_id), state, False)


def test_only_the_first_difference_on_a_path_is_named_and_no_false_reason_is_given():
    result = replay(graph(a="", b="a", c="b"), [ran("a"), given("b", SKIPPED), given("c", SKIPPED)])

    (difference,) = result.differences
    assert difference[:3] == (TaskKey("b"), SKIPPED, TaskState.SCHEDULED)
    assert difference.reason.rule is TriggerRule.ALL_SUCCESS
    assert TaskKey("b") not in result.reasons

    result = replay(graph(a="", b="a", c="b"), [ran("a", FAILED), ran("b"), given("c", STOPPED)])
    assert [each.key for each in result.differences] == [TaskKey("b")]
    assert not result.reasons


def test_a_skip_and_a_failure_that_were_seen_together_are_a_matter_of_timing():
    result = replay(graph(a="", b="", c="a b"), [ran("a", SKIPPED), ran("b", FAILED), given("c", STOPPED)])

    assert [(each.key.task_id, each.is_timing) for each in result.differences] == [("c", True)]
    assert [each.first for each in result.reasons[TaskKey("c")].witnesses] == [(TaskKey("b"),)]


def test_a_short_circuit_that_skipped_a_task_which_had_ended_is_a_matter_of_timing():
    endings = [ran("a", FAILED), given("c", SKIPPED), ran("b", choice=Choice("short_circuit", "False", ("c",)))]
    result = replay(graph(a="", b="", c="a b"), endings)

    assert [(each.ours, each.is_timing) for each in result.differences] == [(STOPPED, True)]
    assert result.reasons[TaskKey("c")] == reasons.SkippedBy(TaskKey("b"), "short_circuit", "False")


def test_what_a_timeout_cut_off_agrees():
    endings = [ran("a"), given("b", SKIPPED), given("c", TaskState.PENDING)]
    result = replay(graph(timeout=5, a="", b="a", c="b"), endings, timed_out=True)

    assert (result.differences, result.state, result.reason) == ((), "failed", reasons.RunTimedOut(5))

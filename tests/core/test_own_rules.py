"""The rules that Airflow does not have, from a DAG's definition through the state machine."""

import pickle

import pytest
from msgspec.structs import replace

from turnout import DAG, BaseOperator, Label, TaskGroup, at_least, chain, optional, task, task_group
from turnout.analysis import diagrams
from turnout.analysis.drawing import svg
from turnout.analysis.scenario import key_of
from turnout.analysis.why import tracing
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.wording import brief
from turnout.core import events, reasons, skips
from turnout.core.graph import GroupSpec
from turnout.core.machine.run import RunStateMachine
from turnout.core.states import TaskState
from turnout.core.topology import Topology
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.definition.scope import DefinitionError

FAIL = events.Failed(reasons.Died(1))
SKIP = events.Skipped(reasons.SkippedItself(""))


def work(task_id, **arguments):
    return BaseOperator(task_id=task_id, **arguments)


def mapped(task_id, items, **arguments):
    return task(lambda item: item, task_id=task_id, **arguments).expand(item=items)


class Run:
    """The state machine is restored from its records before every event, as after a restart."""

    def __init__(self, dag):
        self.topology, self.now = Topology(freeze(dag)), 0.0
        self.machine = RunStateMachine(self.topology)
        self.machine.apply(events.Begin(), self.now)

    def apply(self, event):
        self.machine = RunStateMachine(self.topology, map(replace, self.machine.table), started_at=0.0)
        self.machine.apply(events.Begin(), self.now)
        return self.machine.apply(event, self.now)

    def __getitem__(self, name):
        return self.machine.table.get(key_of(name))

    def states(self, *names):
        return " ".join(self[name].state for name in names)

    def start(self, name):
        assert self[name].state is TaskState.SCHEDULED
        self.apply(events.Admit(key_of(name)))

    def end(self, name, outcome=None):
        if self[name].state is not TaskState.RUNNING:
            self.start(name)
        self.apply(events.Ended(key_of(name), self[name].launch, outcome or events.Succeeded()))

    def choose(self, branch, *chosen):
        self.end(branch, events.Succeeded(reasons.Decided("branch", "", skips.unchosen(self.topology, branch, chosen))))

    def wait(self, seconds=0):
        self.now += seconds
        return self.apply(events.Tick())


@pytest.mark.parametrize(
    ("outcomes", "state"),
    [
        ([None], "none"),
        ([None, None], "scheduled"),
        ([FAIL, None], "none"),
        ([FAIL, None, None], "scheduled"),
        ([SKIP, SKIP], "skipped"),
        ([SKIP, FAIL], "upstream_failed"),
        ([None, SKIP, SKIP], "skipped"),
        ([None, FAIL, FAIL], "upstream_failed"),
    ],
)
@pytest.mark.parametrize("is_mapped", [False, True])
def test_at_least_decides_as_soon_as_it_can(outcomes, state, is_mapped):
    with DAG("d") as dag:
        parents = mapped("p", [1, 2, 3]) if is_mapped else [work(f"p{number}") for number in range(3)]
        parents >> work("join", trigger_rule=at_least(2))
    machine = RunStateMachine(Topology(freeze(dag)))
    machine.apply(events.Begin(), 0)
    for number, outcome in enumerate(outcomes):
        machine.apply(events.Admit(key := key_of(f"p[{number}]" if is_mapped else f"p{number}")), 0)
        machine.apply(events.Ended(key, 1, outcome or events.Succeeded()), 0)
    assert machine.table.get(key_of("join")).state == state


@pytest.mark.parametrize(("items", "state"), [(2, "skipped"), (3, "none")])
def test_at_least_waits_to_see_how_long_a_map_is(items, state):
    with DAG("d") as dag:
        mapped("each", work("source").output) >> work("join", trigger_rule=at_least(3))
    run = Run(dag)
    assert run.states("join") == "none"
    run.end("source", events.Succeeded(items=items)), run.end("each[0]")
    assert run.states("join") == state
    if state == "skipped":
        assert brief(run["join"].reason).endswith("needs 3 of its upstream tasks to succeed, and it has only 2")


def test_at_least_is_one_value_however_it_is_made():
    assert pickle.loads(pickle.dumps(at_least(7))) is at_least(7) is work("t", trigger_rule="at_least(7)").trigger_rule


@pytest.mark.parametrize(
    ("outcome", "state"), [(events.Succeeded(), "scheduled"), (SKIP, "skipped"), (FAIL, "upstream_failed")]
)
def test_all_chosen_success_follows_a_skip_to_where_it_began(outcome, state):
    with DAG("d") as dag:
        pick, join = work("pick"), work("join", trigger_rule="all_chosen_success")
        for arm in "abc":
            pick >> work(f"{arm}1") >> work(f"{arm}2") >> join
    run = Run(dag)
    run.choose("pick", "a1", "b1")
    run.end("a1"), run.end("a2"), run.end("b1", outcome)
    if run.states("b2") == "scheduled":
        run.end("b2")
    assert run.states("join") == state
    assert state != "skipped" or brief(run["join"].reason).endswith("and b2 was skipped")


def test_an_optional_task_is_waited_for_and_counts_for_nothing():
    with DAG("d", fail_fast=True) as dag:
        [work("a"), optional([work("b"), work("c")])] >> work("join")
    run = Run(dag)
    run.end("a"), run.end("b", FAIL)
    assert run.states("join") == "none"
    run.end("c", SKIP), run.end("join")
    assert run.machine.state == "success"


def test_only_the_edge_is_optional_and_no_skip_crosses_it():
    with DAG("d") as dag:
        b = work("gate") >> work("b")
        optional(b) >> Label("late") >> work("join") >> work("last")
        b >> work("needs")
    run = Run(dag)
    assert skips.cut_off(run.topology, "gate", all_descendants=True) == ("b", "needs")
    assert "late (optional)" in svg.as_file(run.topology.graph)
    assert {"task_id": "join", "trigger_rule": "all_success", "upstream": ["b"], "optional": ["b"]} in diagrams.as_data(
        run.topology.graph
    )["tasks"]
    run.end("gate"), run.end("b", FAIL), run.end("join"), run.end("last")
    assert (run.states("needs"), run.machine.state) == ("upstream_failed", "failed")


def test_a_group_tears_down_before_its_next_try_and_shows_only_its_last():
    with DAG("d", fail_fast=True) as dag:
        with TaskGroup("g", prefix_group_id=False, retries=1, retry_delay=60):
            (up := work("up")) >> work("use") >> work("down").as_teardown(setups=up)
        up >> work("after")
    run = Run(dag)
    run.end("up"), run.end("use", FAIL)
    assert run.states("use", "down", "after") == "failed scheduled none"
    run.end("down")
    assert (run.states("up", "use", "down"), run.machine.next_due) == ("none none none", 60)
    evidence = Evidence(run.topology, "The run", run.machine.state, None, list(run.machine.table))
    waits, retries = (cause.text for _, cause in tracing.of_tasks(evidence, evidence.of("after")).walk())
    assert "after a group with retries, and waits for that group's last try to end" in waits
    assert "have not started: use failed, so the group g starts again, for try 2 of 2, which is due at" in retries
    assert len(run.wait(60).cleared) == 3
    run.end("up"), run.end("use", FAIL), run.end("down")
    assert (run.states("use", "after"), run.machine.state) == ("failed skipped", "failed")


def test_a_branch_in_a_group_decides_again_for_tasks_inside_and_outside():
    with DAG("d") as dag:
        with TaskGroup("g", prefix_group_id=False, retries=1):
            (pick := work("pick")) >> [work("a"), work("b")]
        pick >> work("outside")
    run = Run(dag)
    run.choose("pick", "a"), run.end("a", FAIL), run.wait()
    run.choose("pick", "b", "outside"), run.end("b")
    assert run.states("a", "b", "outside") == "skipped success scheduled"


def test_nested_groups_multiply_their_tries_and_each_index_has_its_own():
    @task_group(retries=1, prefix_group_id=False)
    def each(item):
        work("t")

    with DAG("d") as dag, TaskGroup("outer", prefix_group_id=False, retries=1):
        each.expand(item=[1, 2])
    run = Run(dag)
    while not run.machine.state.finished:
        for name, outcome in (("t[0]", FAIL), ("t[1]", None)):
            if run.states(name) == "scheduled":
                run.end(name, outcome)
        if not run.machine.state.finished:
            run.wait()
    assert (run["t[0]"].try_number, run["t[1]"].try_number) == (4, 2)


def test_a_map_expands_anew_in_its_groups_next_try():
    with DAG("d") as dag, TaskGroup("g", prefix_group_id=False, retries=1):
        mapped("each", work("source").output)
    run = Run(dag)
    run.end("source", events.Succeeded(items=2)), run.end("each[0]"), run.end("each[1]", FAIL), run.wait()
    run.end("source", events.Succeeded(items=1)), run.end("each[0]")
    assert (run["each[1]"], run["each[0]"].try_number, run.machine.state) == (None, 2, "success")


def test_a_failure_that_the_group_can_do_without_starts_no_retry():
    with DAG("d") as dag, TaskGroup("g", prefix_group_id=False, retries=1):
        [work("a"), work("b"), optional(work("c"))] >> work("join", trigger_rule=at_least(1))
    run = Run(dag)
    run.end("a", FAIL), run.end("b"), run.end("c", FAIL), run.end("join")
    assert run.machine.state == "success"


def test_marks_stand_and_a_clearing_gives_retries_and_time_anew():
    with DAG("d") as dag, TaskGroup("g", prefix_group_id=False, retries=1, timeout=100):
        work("a"), work("b")
    run = Run(dag)
    run.end("a", FAIL)
    run.apply(events.Mark((key_of("b"),), TaskState.SKIPPED)), run.wait()
    assert run.states("a", "b") == "scheduled skipped"
    run.start("a"), run.wait(100)
    assert (run["a"].reason, run.machine.state) == (reasons.TimedOut(100, "g"), "failed")
    run.apply(events.Clear((key_of("a"),))), run.wait(), run.end("a", FAIL), run.wait()
    run.apply(events.Mark((key_of("a"),), TaskState.FAILED))
    assert (run["a"].try_number, run.machine.state) == (3, "failed")


def test_a_groups_timeout_fails_what_would_start_and_ends_the_retries_inside_it():
    with DAG("d") as dag, TaskGroup("g", prefix_group_id=False, timeout=100):
        with TaskGroup("inner", prefix_group_id=False, retries=50, retry_delay=1000):
            first = work("first")
        first >> work("alert", trigger_rule="all_done") >> work("tidy").as_teardown()
    run = Run(dag)
    run.wait(500), run.end("first", FAIL), run.wait(99)
    assert run.states("first") == "none"
    run.wait(1)
    assert run.states("first", "alert", "tidy") == "failed failed scheduled"


def test_total_timeout_spans_the_tries_of_each_index():
    with DAG("d") as dag:
        mapped("t", [1, 2], retries=9, retry_delay=60, total_timeout=100)
    run = Run(dag)
    run.end("t[0]", FAIL), run.wait(60), run.start("t[0]"), run.start("t[1]")
    assert run.wait(40).stop == [key_of("t[0]")]
    run.end("t[1]", FAIL), run.wait(59)
    assert run.states("t[0]", "t[1]") == "failed up_for_retry"
    run.wait(1)
    assert (brief(run["t[1]"].reason), run.machine.state) == ("it passed its total_timeout of 100 s", "failed")


def test_what_was_written_for_airflow_keeps_its_own_meaning_for_the_new_names():
    class Polling(BaseOperator):
        def __init__(self, polls, **arguments):
            super().__init__(**arguments)
            self.total_timeout = polls * 5

    class Checks(TaskGroup):
        def __init__(self, retries, timeout):
            super().__init__("checks")
            self.retries, self.timeout = retries, timeout

    with DAG("d", default_args={"retries": 3, "total_timeout": 60}) as dag, Checks(3, 10):
        Polling(task_id="polling", polls=2), work("plain")
    graph = freeze(dag)
    assert [each.total_timeout for each in graph.tasks] == [None, 60]
    assert graph.groups == (GroupSpec("checks"),)


def leaves_and_returns():
    group = TaskGroup("g", retries=1)
    work("a", task_group=group) >> work("outside") >> work("b", task_group=group)


@pytest.mark.parametrize(
    ("define", "words"),
    [
        (lambda: at_least(0), "Give 1 or more"),
        (lambda: at_least("2"), "takes a whole number"),
        (lambda: work("t", trigger_rule=at_least), "as in trigger_rule=at_least(2)"),
        (
            lambda: [work("a"), optional(work("b"))] >> work("t", trigger_rule=at_least(2)),
            "only 1 upstream task counts",
        ),
        (lambda: mapped("m", [1, 2]) >> work("t", trigger_rule=at_least(3)), "only 2 upstream tasks count"),
        (lambda: work("a") >> optional(work("b")), "belongs on the upstream side"),
        (lambda: chain(work("a"), [optional(work("b"))], work("c")), "belongs on the upstream side"),
        (lambda: optional(work("b")) << work("a"), "belongs on the upstream side"),
        (lambda: optional("b"), "optional() takes a task"),
        (lambda: task(lambda value: 1, task_id="t")(optional(work("b"))), "Use .output"),
        (lambda: optional(work("s").as_setup()) >> work("t"), "is a setup"),
        (lambda: optional(source := work("s").output) >> mapped("m", source), "cannot be optional"),
        (lambda: mapped("m", optional(work("s").output)), "optional"),
        (lambda: TaskGroup("g", retries=-1), "Give 0 or more"),
        (lambda: TaskGroup("g", retries="often"), "whole number"),
        (lambda: TaskGroup("g", retry_delay=5), "but no retries"),
        (lambda: TaskGroup("g", timeout=0), "nothing could run"),
        (lambda: work("t", total_timeout=-1), "not negative"),
        (lambda: work("t", total_timeout="soon"), "total_timeout"),
        (leaves_and_returns, "Move outside into the group"),
        (
            lambda: work("t").as_teardown(setups=work("s", task_group=TaskGroup("g", retries=1))),
            "Put both in the group",
        ),
    ],
)
def test_bad_use_gets_a_clear_error(define, words):
    with pytest.raises((TypeError, ValueError, DefinitionError)) as raised:
        with DAG("d") as dag:
            define()
        freeze(dag)
    assert words in str(raised.value)

"""The timers of deadlines, against runs of the real state machine."""

import random

import pytest
from msgspec.structs import replace
from random_dags import random_graph

from turnout.core import deadlines, events, reasons
from turnout.core.deadlines import DeadlineTimer
from turnout.core.graph import DeadlineSpec, Graph, TaskSpec
from turnout.core.machine.run import RunStateMachine
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState
from turnout.core.topology import Topology

RUN = RunRecord(
    dag_id="d",
    run_id="r",
    version_id=1,
    logical_date=10,
    interval_start=10,
    interval_end=70,
    run_after=80,
    queued_at=100,
)
FAILURE = events.Failed(reasons.Raised("ValueError", ""))


def due_times(graph, run=RUN, durations=()):
    return [each.due_at for each in deadlines.timers_of(graph, run, durations)]


def next_event(rng, machine):
    if machine.state is RunState.QUEUED:
        return events.Begin()
    if rng.random() < 0.01:
        return events.FailRun()
    choices = [events.Tick()]
    for each in machine.table:
        if each.state is TaskState.SCHEDULED:
            choices.append(events.Admit(each.key))
        elif each.state is TaskState.RUNNING:
            outcome = FAILURE if rng.random() < 0.15 else events.Succeeded(items=rng.randrange(3))
            choices.append(events.Ended(each.key, each.launch, outcome))
    return rng.choice(choices)


def unfinished(machine):
    """What an observer who looks at this moment would call late."""
    if machine.state is RunState.QUEUED:
        return {None, *machine.topology.tasks}
    tasks = {
        each.task_id
        for each in machine.table
        if each.state not in (TaskState.SUCCESS, TaskState.SKIPPED) or isinstance(each.reason, reasons.Halt)
    }
    return tasks if machine.state is RunState.SUCCESS else {None, *tasks}


@pytest.mark.parametrize("first_seed", [0, 150])
def test_each_miss_is_found_once_however_late_the_checks_come(first_seed):
    totals = {True: 0, False: 0}
    for seed in range(first_seed, first_seed + 150):
        rng = random.Random(seed)
        graph = random_graph(rng, rng.randrange(1, 8), mapping=True, teardown=True, retries=True)
        slas = {task.task_id: rng.choice([None, rng.randrange(30) + 0.5]) for task in graph.tasks}
        tasks = tuple(replace(task, sla=slas[task.task_id]) for task in graph.tasks)
        slas[None] = rng.randrange(30) + 0.5
        graph = replace(graph, tasks=tasks, deadlines=(DeadlineSpec("queued_at", slas[None]),))
        machine, run = RunStateMachine(Topology(graph)), replace(RUN)
        timers, begins_at = deadlines.timers_of(graph, run), 100 + rng.randrange(5)
        expected, found = [], []
        for now in range(100, 132):
            if now >= begins_at and not machine.state.finished:
                machine.apply(next_event(rng, machine), now)
                run.state, run.ended_at = machine.state, now if machine.state.finished else None
            for name in (name for name, seconds in slas.items() if seconds == now - 100 + 0.5):
                totals[is_late := name in unfinished(machine)] += 1
                expected += [(name, now + 0.5)] if is_late else []
            if rng.random() < 0.2 or now == 131:
                missed, timers = deadlines.check(timers, graph, run, list(machine.table), now + 0.75)
                found += [(each.task_id, each.due_at) for each in missed]
                assert (deadlines.next_due(timers) or 999) > now + 0.75
        assert (sorted(found, key=str), timers) == (sorted(expected, key=str), ()), seed
    assert min(totals.values()) > 50


def test_an_sla_counts_from_the_end_of_the_interval_or_else_from_the_trigger():
    graph = Graph(dag_id="d", tasks=(TaskSpec(task_id="a", sla=5), TaskSpec(task_id="b", sla=5), TaskSpec(task_id="c")))
    assert due_times(graph, replace(RUN, run_type="scheduled")) == [75]
    assert due_times(graph) == due_times(graph, replace(RUN, run_type="asset_triggered")) == [105]
    assert due_times(graph, replace(RUN, run_after=500)) == [505]


def test_references():
    average = DeadlineSpec("average_runtime", 1, max_runs=2, min_runs=2)
    graph = Graph(dag_id="d", deadlines=(DeadlineSpec("queued_at", 1), DeadlineSpec("logical_date", -1), average))
    assert due_times(graph, durations=[10]) == [101, 9]
    assert due_times(graph, durations=[10, 30, 1000]) == [101, 9, 121]


def test_the_code_of_a_dag_gives_only_what_is_not_known():
    graph = Graph(dag_id="d", deadlines=(DeadlineSpec("queued_at"), *[DeadlineSpec("code", 1)] * 3))
    answers = DeadlineTimer(None, 7, 0), DeadlineTimer(50, 1, 1), DeadlineTimer(None, 1, 2)
    timers = deadlines.completed(deadlines.timers_of(graph, RUN), (*answers, DeadlineTimer(alert=3, error="no")))
    assert [(each.alert, each.due_at, each.error) for each in timers] == [
        (0, 107, None),
        (1, 51, None),
        (3, None, "no"),
    ]


def test_a_clearing_moves_only_a_deadline_from_the_queueing_that_is_still_ahead():
    specs = DeadlineSpec("queued_at", 5), DeadlineSpec("queued_at", 20), DeadlineSpec("logical_date", 110)
    graph = Graph(dag_id="d", deadlines=specs)
    missed, left = deadlines.check(deadlines.timers_of(graph, RUN), graph, RUN, (), 125, cleared_at=110)
    assert ([each.alert for each in missed], deadlines.next_due(left)) == ([0, 2], 130)
    missed, left = deadlines.check(deadlines.timers_of(graph, RUN), graph, RUN, (), 125, not_before=110)
    assert ([each.alert for each in missed], left) == ([1, 2], ())

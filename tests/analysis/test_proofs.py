"""Rules and differences on random DAGs, judged by every run that the engine's own core can make of them."""

import dataclasses
import itertools
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from analysis.brute_force import positions, random_subject
from msgspec.structs import replace
from random_dags import RULES

from turnout.analysis.assertions import meaning, proving
from turnout.analysis.diff import everything
from turnout.analysis.diff.change import Kind
from turnout.analysis.scenario import Scenario
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.core import reasons
from turnout.core.facts import SelfSkip
from turnout.core.graph import Role
from turnout.core.rules import TriggerRule
from turnout.core.states import TaskState
from turnout.runner.ipc.statements import Fact

KINDS = {
    "plain": {"teardown": True},
    "mapping": {"mapping": True, "teardown": True, "own_rules": True},
    "fail_fast": {"teardown": True},
}
SEEDS = {"plain": 60, "mapping": 10, "fail_fast": 40}

pytestmark = pytest.mark.slow


def subject_of(kind, seed):
    subject = random_subject(seed, range(3, 5 if kind == "mapping" else 6), **KINDS[kind])
    if kind != "fail_fast":
        return subject
    # Airflow allows no other rules with it.
    tasks = [
        replace(each, rule=TriggerRule.ALL_SUCCESS) if each.role is not Role.TEARDOWN else each
        for each in subject.graph.tasks
    ]
    return Subject(replace(subject.graph, tasks=tuple(tasks), fail_fast=True), subject.facts)


def ended_runs(subject):
    return [
        SimpleNamespace(
            subject=subject,
            state=run.state,
            instances=list(run.table),
            of=lambda task_id, run=run: list(run.table.nodes[task_id].instances.values()),
        )
        for run in positions(subject)
        if run.state.finished
    ]


def random_statement(rng, subject, size):
    if size == 1:
        fact = Fact(rng.choice(["runs", "succeeds", "fails", "skipped"]), rng.choice(list(subject.tasks)))
        fact = Fact("succeeds", None) if rng.random() < 0.1 else fact
        return ~fact if rng.random() < 0.4 else fact
    left, right = random_statement(rng, subject, 1), random_statement(rng, subject, size - 1)
    return left | right if rng.random() < 0.15 else left & right


def changed(rng, subject):
    """The same DAG with one other rule, or with one edge less."""
    tasks = list(subject.graph.tasks)
    if not (places := [n for n, each in enumerate(tasks) if each.upstream and each.role is Role.WORK]):
        return subject
    task = tasks[place := rng.choice(places)]
    free = [each for each in task.upstream if each not in subject.deciders]
    fewer = tuple(each for each in task.upstream if each not in free[:1])
    tasks[place] = replace(task, upstream=fewer) if rng.random() < 0.3 else replace(task, rule=rng.choice(RULES))
    return Subject(replace(subject.graph, tasks=tuple(tasks)), subject.facts)


def every_scenario(subject):
    ways = [
        [
            *(
                ("choose", task_id, each)
                for each in (subject.choices(task_id) if task_id in subject.deciders else [None])
            ),
            ("fail", task_id, None),
            *[("skip", task_id, None)] * (subject.about(task_id).self_skip is SelfSkip.SHOWN),
        ]
        for task_id in subject.tasks
    ]
    for chosen in itertools.product(*ways):
        fail, skip = (tuple(task_id for way, task_id, _ in chosen if way == each) for each in ("fail", "skip"))
        yield Scenario({task_id: choice for _, task_id, choice in chosen if choice is not None}, fail, skip)


def outcome(subject, scenario):
    run = Simulation(subject, scenario)
    return run.state, {task_id: run.ran(task_id) for task_id in subject.tasks}


def test_diff_finds_the_changes_and_its_scenarios_show_them():
    """It misses one that lies only in whether a skip or a failure arrives first. These seeds have none."""
    answers = Counter()
    for seed in range(150):
        old = subject_of("plain", seed)
        new = changed(random.Random(seed), old)
        found = [each for each in everything.compare(old, new).changes if each.is_outcome]
        answers[bool(found)] += 1
        for change in found:
            before, after = (Simulation.validated(each, change.scenario) for each in (old, new))
            if change.task_id is None:
                assert before.state is not after.state, f"seed {seed}: {change}"
            elif change.kind is Kind.TASK_STATE:
                assert before.states(change.task_id) != after.states(change.task_id), f"seed {seed}: {change}"
            else:
                ran = before.ran(change.task_id), after.ran(change.task_id)
                assert ran == (change.kind is Kind.NO_LONGER_RUNS, change.kind is Kind.NOW_RUNS), f"seed {seed}"
        for scenario in () if found else every_scenario(old):
            orders = [dataclasses.replace(scenario, slow=slow) for slow in [(), *((each,) for each in old.tasks)]]
            assert any(outcome(old, one) == outcome(new, other) for one in orders for other in orders), f"seed {seed}"
    assert min(answers[True], answers[False]) > 30


def departures(run):
    """Failures and skips that tasks bring about themselves. One that the code does not show counts twice."""
    own = [
        each for each in run.instances if isinstance(each.reason, reasons.Died | reasons.Raised | reasons.SkippedItself)
    ]
    skipping = [run.subject.about(each.task_id).self_skip for each in own if each.state is TaskState.SKIPPED]
    return len(own) + skipping.count(SelfSkip.UNKNOWN)


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_proved_holds_in_every_run_and_a_counterexample_is_real_and_smallest(kind):
    answers = Counter()
    for seed in range(SEEDS[kind]):
        rng, subject = random.Random(seed), subject_of(kind, seed)
        runs = ended_runs(subject)
        is_read = all(branch.is_complete and subject.choices(name) for name, branch in subject.branches.items())
        for _ in range(8):
            statement = random_statement(rng, subject, rng.choice([1, 2, 2, 3]))
            real = [run for run in runs if meaning.holds_in(run, statement)]
            example, case = proving.example_of(subject, statement), f"seed {seed}: {statement}"
            answers["proved" if not example else "broken" if example.is_shown else "open"] += 1
            if not example:
                assert not real, case
            elif example.is_shown:
                shown = Simulation.validated(subject, example.scenario)
                assert meaning.holds_in(shown, statement), case
                if kind == "plain" and is_read:
                    assert departures(shown) == min(map(departures, real)), case
    assert min(answers["proved"], answers["broken"]) > 10 * max(1, answers["open"]), answers

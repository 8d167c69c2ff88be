"""The prover, the simulator and the engine agree on random DAGs that have the rules which Airflow does not."""

import random
from collections import Counter
from contextlib import closing

import pytest
from analysis.brute_force import outcomes_of, random_subject
from msgspec.structs import replace

from turnout.analysis.proof.logic import Logic
from turnout.analysis.proof.prover import Prover
from turnout.analysis.scenario import Scenario
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.core import events, reasons
from turnout.core.machine.run import RunStateMachine
from turnout.core.states import FINISHED, RunState, TaskState

KINDS = {"plain": {}, "teardown": {"teardown": True}, "mapping": {"mapping": True, "teardown": True}}
KINDS["groups"] = KINDS["mapping"] | {"groups": True}
every_kind = pytest.mark.parametrize("features", KINDS.values(), ids=KINDS)
SEEDS = range(100)


def subject_of(seed, features):
    """It has no empty task, which would give nothing to map over."""
    subject = random_subject(seed, range(3, 10), own_rules=True, **features)
    tasks = tuple(replace(task, noop=False) for task in subject.graph.tasks)
    return Subject(replace(subject.graph, tasks=tasks), subject.facts)


def random_run(rng, subject):
    """Any outcomes, in any order."""
    run, now = RunStateMachine(subject.topology), 0.0
    run.apply(events.Begin(), now)
    while not run.state.finished:
        tasks = [each for each in run.table if each.state in (TaskState.SCHEDULED, TaskState.RUNNING)]
        if not (task := rng.choice(tasks) if tasks else None) or (run.next_due is not None and rng.random() < 0.1):
            run.apply(events.Tick(), now := max(now, run.next_due))
        elif task.state is TaskState.SCHEDULED:
            run.apply(events.Admit(task.key), now)
        else:
            *others, failure = outcomes_of(subject, task.task_id)
            run.apply(events.Ended(task.key, task.launch, rng.choice([*others * 3, failure])), now)
    return run


@every_kind
def test_the_prover_allows_every_run_of_the_engine(features):
    rulings = Counter()
    for seed in SEEDS:
        rng, subject = random.Random(seed), subject_of(seed, features)
        with closing(Logic()) as logic:
            prover = Prover(logic, subject)
            for _ in range(6):
                run = random_run(rng, subject)
                ends = [prover.tasks[each.task_id].shows[each.state] for each in run.table]
                succeeds = prover.run_succeeds if run.state is RunState.SUCCESS else -prover.run_succeeds
                assert logic.possible([*ends, succeeds]), f"seed {seed}: {[(*t.key, t.state) for t in run.table]}"
                ruled = (each for each in run.table if isinstance(each.reason, reasons.Ruled))
                rulings.update((each.reason.rule[:8], each.state, each.reason.follows_own_skip) for each in ruled)
    for rule in ("at_least", "all_chos"):
        assert min(rulings[rule, TaskState.SKIPPED, is_own] for is_own in (True, False)) > 5
        assert rulings[rule, TaskState.UPSTREAM_FAILED, False] > 10


@every_kind
def test_where_no_race_decides_the_simulator_gives_what_the_prover_does(features):
    compared = 0
    for seed in SEEDS:
        rng, subject = random.Random(seed), subject_of(seed, features)
        with closing(Logic()) as logic:
            prover = Prover(logic, subject)
            succeeds = prover.run_succeeds
            for _ in range(4):
                choose = {each: rng.choice(choices) for each in subject.deciders if (choices := subject.choices(each))}
                run = Simulation(
                    subject, Scenario(choose, tuple(each for each in subject.tasks if rng.random() < 0.15))
                )
                # What a mapped source that did not succeed gives to map over is one of the prover's assumptions.
                mapped_sources = [each for each in subject.topology.map_sources if subject.tasks[each].expansion]
                if run.states(*mapped_sources) - {TaskState.SUCCESS}:
                    continue
                given = [prover.as_read, prover.no_self_skip]
                given += [prover.model.decisions[each].picks[choice] for each, choice in choose.items()]
                for task_id, fails in prover.failures.items():
                    runs = prover.tasks[task_id].runs
                    given.append(logic.either(fails, -runs) if task_id in run.scenario.fail else -fails)
                if logic.possible([*given, -prover.no_race]) or not (proved := logic.solve(given)):
                    continue
                for task_id, task in prover.tasks.items():
                    assert {state for state in FINISHED if proved[task.shows[state]]} == run.states(task_id), seed
                assert proved[succeeds] == (run.state is RunState.SUCCESS), seed
                compared += 1
    assert compared > 2 * len(SEEDS)

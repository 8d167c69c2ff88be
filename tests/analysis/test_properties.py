"""What check and why say of random DAGs, judged by the engine's own core."""

import random
from collections import Counter

import pytest
from analysis.brute_force import random_subject, tasks_that_can_run

from turnout.analysis import outcomes
from turnout.analysis.checks.everything import check
from turnout.analysis.checks.finding import Code
from turnout.analysis.scenario import Scenario, parse_choice
from turnout.analysis.simulation import Simulation
from turnout.analysis.why import tracing
from turnout.core import reasons
from turnout.core.states import FAILURES, RunState, TaskState

pytestmark = pytest.mark.slow

KINDS = {"plain": {}, "teardown": {"teardown": True}, "mapping": {"mapping": True, "teardown": True}}
KINDS["own_rules"] = KINDS["mapping"] | {"own_rules": True, "groups": True}
every_kind = pytest.mark.parametrize("features", KINDS.values(), ids=KINDS)


@pytest.mark.parametrize("kind", ["plain", "teardown"])
def test_never_runs_is_what_brute_force_finds(kind):
    """Check may miss a task that only the order of finishing stops. That is rare, and these seeds have none."""
    found = 0
    for seed in range(500):
        subject = random_subject(seed, range(3, 7), **KINDS[kind])
        never_runs = set(check(subject).never_runs)
        assert never_runs == set(subject.tasks) - tasks_that_can_run(subject), f"seed {seed}"
        found += len(never_runs)
    assert found > 100


def test_with_mapping_never_runs_is_sound_and_misses_only_what_it_has_not_analysed():
    found = 0
    for seed in range(400):
        subject = random_subject(seed, range(3, 5), **KINDS["mapping"])
        report, cannot_run = check(subject), set(subject.tasks) - tasks_that_can_run(subject)
        assert set(report.never_runs) <= cannot_run, f"seed {seed}"
        assert set(report.never_runs) == cannot_run or report.not_analysed, f"seed {seed}"
        found += len(report.never_runs)
    assert found > 100


@every_kind
def test_every_task_that_never_runs_is_in_a_finding(features):
    for seed in range(400):
        report = check(random_subject(seed, range(3, 14), **features))
        named = {task for each in report.findings for task in (each.task_id, *each.takes_along)}
        assert named >= set(report.never_runs), f"seed {seed}"


def as_typed(subject, scenario):
    """The whole run that `turnout simulate` would play, given the scenario's arguments."""
    words = scenario.arguments()
    given = {name: [] for name in ("--choose", "--fail", "--skip", "--slow")}
    for option, value in zip(words[::2], words[1::2], strict=True):
        given[option].append(value)
    pairs = (text.split("=") for text in given.pop("--choose"))
    typed = Scenario({name: parse_choice(subject, name, text) for name, text in pairs}, *map(tuple, given.values()))
    typed.validate(subject)
    return Simulation(subject, typed)


def shows(subject, finding):
    run, task = as_typed(subject, finding.scenario), finding.task_id
    parents, reason = subject.tasks[task].upstream, run.first(task).reason
    chosen = {
        name
        for key, choice in run.decisions.items()
        if key.task_id == finding.decider and not isinstance(choice, bool)
        for name in choice
    }
    match finding.code:
        case Code.JOIN_SKIPPED:
            return run.states(task) == {TaskState.SKIPPED} and TaskState.SUCCESS in run.states(*parents)
        case Code.NEVER_RUNS:
            return not run.ran(task)
        case Code.BAD_BRANCH_TARGET:
            return run.states(task) == {TaskState.FAILED}
        case Code.FAILURE_HIDDEN:
            return run.state is RunState.SUCCESS and any(each.state in FAILURES for each in run.instances)
        case Code.RULE_OVERRIDDEN:
            return isinstance(reason, reasons.SkippedBy) and reason.decider.task_id == finding.decider
        case Code.CHOSEN_BUT_SKIPPED:
            return task in chosen and not run.ran(task)
        case Code.RUNS_UNCHOSEN:
            return task not in chosen and run.ran(task)
        case Code.MISSING_INPUT:
            return run.ran(task) and TaskState.SKIPPED in run.states(*parents)
        case Code.ORDER_DEPENDENT:
            other = as_typed(subject, finding.contrast)
            return (run.states(task), run.ran(task)) != (other.states(task), other.ran(task))


@every_kind
def test_the_scenario_of_every_finding_shows_it(features):
    codes = Counter()
    for seed in range(600):
        subject = random_subject(seed, range(3, 14), **features)
        for finding in check(subject).findings:
            # A branch that no run reaches can be wrong all the same, and no scenario says when a task starts.
            if finding.scenario or finding.code not in (Code.BAD_BRANCH_TARGET, Code.NOT_UPSTREAM):
                assert shows(subject, finding), f"seed {seed}: {finding}"
                codes[finding.code] += 1
    about_code = {Code.VERSION_DIFFERENCE, Code.IGNORED_ARGUMENT, Code.UNAVAILABLE_NAME, Code.UNUSED_PLUGIN_PART}
    about_names = {Code.UNKNOWN_NAME, Code.NOT_UPSTREAM, Code.UNKNOWN_TARGET}
    across_dags = {Code.SENSOR_NEVER_ALIGNED, Code.NO_PRODUCER, Code.DAG_CYCLE}
    assert set(codes) == set(Code) - about_code - about_names - across_dags


def random_run(seed, features):
    rng, subject = random.Random(seed), random_subject(seed, range(3, 60), **features)
    choose = {each: rng.choice(choices) for each in subject.deciders if (choices := subject.choices(each))}
    names = [name for name in subject.tasks if rng.random() < 0.15]
    items = {
        source: rng.randrange(12)
        for source in sorted(subject.topology.map_sources)
        if not subject.tasks[source].expansion
    }
    return Simulation(subject, Scenario(choose, tuple(names[::2]), tuple(names[1::2]), items=items))


@every_kind
def test_every_explanation_is_short_and_reaches_a_root(features):
    for seed in range(60):
        evidence = outcomes.evidence_of(random_run(seed, features))
        answers = [tracing.of_tasks(evidence, evidence.of(task_id)) for task_id in evidence.topology.tasks]
        for answer in [tracing.of_run(evidence), *answers]:
            causes = [cause for _, cause in answer.walk()]
            assert any(cause.is_root for cause in causes), f"seed {seed}:\n{answer}"
            assert all(each.is_root or each.causes or "(see " in each.text for each in causes), f"seed {seed}"
            assert len(causes) <= 60, f"seed {seed}"

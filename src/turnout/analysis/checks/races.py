"""order-dependent: the same outcomes give different final states, by which task happens to end first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from turnout.analysis import fixes
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.proof.logic import FALSE
from turnout.analysis.simulation import Simulation
from turnout.core import reasons
from turnout.core.errors import listing
from turnout.core.rules import RUN, TriggerRule, verdict
from turnout.core.states import FINISHED, TaskState


@cache
def early_starts(rule: TriggerRule) -> tuple[TaskState, ...]:
    """The states of one upstream task with which the rule does not wait for the others."""
    return tuple(state for state in sorted(FINISHED) if verdict(rule, TaskState.PENDING, state) is RUN)


def starts_racing_skips(context: CheckContext) -> Iterator[Finding]:
    """A task whose rule does not wait may start before a decider above it tells it to skip."""
    prover = context.prover
    for task_id, task in prover.tasks.items():
        if early_starts(context.subject.tasks[task_id].rule):
            for decider, escapes in task.escapes.items():
                needed = [prover.as_read, context.only_work_fails, escapes, task.runs]
                scenario = prover.scenario(needed, [task_id], naming=decider)
                early = scenario and Simulation(context.subject, replace(scenario, slow=(decider,)), [task_id])
                if early and early.ran(task_id) and TaskState.SUCCESS in early.states(decider):
                    yield from _start_race(context, early, decider, task_id)
                    break


def _start_race(context: CheckContext, early: Simulation, decider: str, task_id: str) -> Iterator[Finding]:
    subject, spec, topology = context.subject, context.subject.tasks[task_id], context.topology
    slow: tuple[str, ...] = (task_id,)
    if spec.noop:
        # An empty task succeeds the moment that its rule is met, so only what it waits for can hold it back.
        beside = topology.ancestors([task_id]) - topology.ancestors([decider]) - {decider}
        slow = tuple(each for each in topology.in_order(beside) if not subject.tasks[each].noop)
    late = Simulation(subject, replace(early.scenario, slow=slow), [task_id])
    when = context.decided(early, decider)
    if not late.ran(task_id):
        code = Code.ORDER_DEPENDENT
        message = (
            f"When {when}, {task_id} runs if it starts before {decider} ends, and is skipped if not: "
            f"its rule {spec.rule} does not wait for {decider}."
        )
    elif spec.rule is TriggerRule.ALWAYS:
        code = Code.RUNS_UNCHOSEN
        message = f"{task_id} runs even when {when}: its rule {spec.rule} does not wait for {decider}."
    else:
        return
    rules = (*fixes.JOIN_RULES[:1], TriggerRule.ALL_SUCCESS)
    candidates = [fixes.rule(subject, early.scenario, [task_id], rule) for rule in rules]
    if early.scenario.fail:
        # The task handles failures, so the fix must make it run.
        candidates = list(fixes.against_forced_skip(subject, late.scenario, decider, [task_id]))
    fix = fixes.first_that_works(candidates, lambda fixed: fixed.ran(task_id) == bool(early.scenario.fail), [task_id])
    yield Finding(
        code,
        Severity.WARNING,
        task_id,
        message + context.assumption(decider),
        spec.defined_at,
        early.scenario,
        late.scenario if code is Code.ORDER_DEPENDENT else None,
        fix,
        decider=decider,
    )


def skips_racing_failures(context: CheckContext) -> Iterator[Finding]:
    """A task takes its state from the first upstream task that rules it out, be that by a skip or by a failure."""
    prover, logic = context.prover, context.logic
    cases = {
        task_id: logic.both(task.contested, prover.is_skipped(task_id), -task.is_forced)
        for task_id, task in prover.tasks.items()
        if task.contested != FALSE and task_id not in context.explained
    }
    if not cases or context.subject.graph.fail_fast:
        return
    # On an arm that was not taken, the task's state matters only if it changes the run's state.
    matters = logic.either(-prover.no_self_skip, prover.run_succeeds)
    needed = [prover.as_read, context.only_work_fails, prover.one_failure, matters]
    for task_id, holds in context.suspects(cases, needed, Code.ORDER_DEPENDENT):
        scenario = prover.scenario([*needed, holds], wanted=[prover.run_succeeds])
        assert scenario is not None
        skip_first = Simulation(context.subject, replace(scenario, slow=scenario.fail))
        if skip_first.states(task_id) != {TaskState.SKIPPED}:
            continue
        origin = _origin(skip_first, task_id)
        failure_first = Simulation(context.subject, replace(scenario, slow=(origin,)))
        flips_run = skip_first.state is not failure_first.state
        if failure_first.states(task_id) == {TaskState.UPSTREAM_FAILED} and (flips_run or origin in scenario.skip):
            for each in context.topology.descendants([task_id]) & cases.keys():
                del cases[each]
            yield _skip_race(context, task_id, origin, skip_first, failure_first)


def _origin(run: Simulation, task_id: str) -> str:
    """The task whose end caused the skip of this one."""
    instance = run.first(task_id)
    while instance.state is TaskState.SKIPPED and isinstance(instance.reason, reasons.Ruled):
        instance = run.first(instance.reason.witnesses[0].first[0].task_id)
    return instance.reason.decider.task_id if isinstance(instance.reason, reasons.SkippedBy) else instance.task_id


def _skip_race(
    context: CheckContext, task_id: str, origin: str, skip_first: Simulation, failure_first: Simulation
) -> Finding:
    subject, scenario = context.subject, skip_first.scenario
    failed, skips_itself = listing(scenario.fail), origin in scenario.skip
    flips_run = skip_first.state is not failure_first.state
    skipping = context.decided(skip_first, origin) if origin in subject.deciders else f"{origin} ends"
    message = (
        f"When {failed} fails and {f'{origin} skips itself' if skips_itself else skipping}, {task_id} is skipped if "
        f"{origin} ends first, and upstream_failed if {failed} does."
    )
    if flips_run:
        message += " In the first case the run succeeds in spite of the failure."
        candidate = fixes.last_task(subject, scenario, subject.tasks[task_id].upstream)
        fix = fixes.first_that_works([candidate], lambda fixed: fixed.state is failure_first.state)
    else:
        candidate = fixes.rule(subject, scenario, [task_id], fixes.JOIN_RULES[0])
        fix = fixes.first_that_works([candidate], lambda fixed: fixed.states(task_id) == {TaskState.UPSTREAM_FAILED})
        fix = fix and f"if it can do without {origin}, {fix}"
    return Finding(
        Code.ORDER_DEPENDENT,
        Severity.WARNING if flips_run and skips_itself else Severity.NOTE,
        task_id,
        message,
        subject.tasks[task_id].defined_at,
        scenario,
        failure_first.scenario,
        fix,
    )

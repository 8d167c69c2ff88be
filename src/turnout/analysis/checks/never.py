"""never-runs: the tasks that cannot run, and that no other finding accounts for."""

from collections.abc import Iterator

from turnout.analysis import fixes
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.scenario import Scenario, shown
from turnout.analysis.simulation import Simulation
from turnout.analysis.wording import brief
from turnout.core import reasons
from turnout.core.errors import listing
from turnout.core.graph import Role
from turnout.core.rules import RULES, RUN, TriggerRule, verdict
from turnout.core.states import TaskState

_OTHER_RULES = (TriggerRule.ALL_SUCCESS, *fixes.JOIN_RULES, TriggerRule.ALL_DONE)


def never_running(context: CheckContext) -> Iterator[Finding]:
    for task_id in context.prover.never_runs:
        if task_id not in context.explained:
            run = _closest_run(context, task_id)
            reason = run.first(task_id).reason
            if isinstance(reason, reasons.SkippedBy) and _is_never_chosen(context, reason.decider.task_id, task_id):
                yield _never_chosen(context, run, reason.decider.task_id, task_id)
            else:
                yield _never_allowed(context, run, task_id)


def _closest_run(context: CheckContext, task_id: str) -> Simulation:
    """A run in which as many upstream tasks as possible end in the states that the task's rule needs."""
    prover, spec = context.prover, context.subject.tasks[task_id]
    case = RULES[spec.rule].cases[0]
    liked = case.some or case.every or ()
    wanted = [context.logic.any(prover.tasks[parent].ends[state] for state in liked) for parent in spec.upstream]
    run = context.simulate([prover.as_read, prover.no_race], [task_id], wanted=wanted)
    return run or Simulation(context.subject, Scenario(), [task_id])


def _is_never_chosen(context: CheckContext, decider: str, task_id: str) -> bool:
    prover = context.prover
    return not context.logic.possible([prover.succeeds(decider), -prover.tasks[task_id].told_by[decider]])


def _never_chosen(context: CheckContext, run: Simulation, decider: str, task_id: str) -> Finding:
    subject, choices = context.subject, context.subject.choices(decider)
    others = [
        child
        for child in context.topology.downstream[decider]
        if child != task_id and child in context.never_runs and child not in context.explained
        if decider in context.prover.tasks[child].told_by and _is_never_chosen(context, decider, child)
    ]
    name = fixes.named(subject, decider)
    if decider in subject.branches:
        options = subject.branches[decider].options
        verb = "has options only for" if options else "only ever returns"
        because = f"the branch {decider} {verb} {' or '.join(shown(each) for each in choices[:6])}"
        because += " and the like" if len(choices) > 6 else ""
        text = f"give {name} the option" if options else f"let {name} return"
        candidate = fixes.choice(subject, run.scenario, decider, (task_id,), f"{text} {task_id!r}")
    else:
        because = f"the condition of the short circuit {decider} is always false"
        candidate = fixes.choice(subject, run.scenario, decider, True, f"let {name} return a true value")
    fix = fixes.first_that_works([candidate], lambda fixed: fixed.ran(task_id), [task_id])
    return Finding(
        Code.NEVER_RUNS,
        # A decider with one result is usually a stub, or a switch that was turned off on purpose.
        Severity.WARNING if len(choices) == 1 else Severity.ERROR,
        task_id,
        f"{listing([task_id, *others])} can never run: {because}.",
        subject.tasks[task_id].defined_at,
        run.scenario,
        fix=fix and f"{fix}, or remove {task_id}",
        takes_along=(*others, *context.also_stopped([task_id, *others])),
        decider=decider,
    )


def _never_allowed(context: CheckContext, run: Simulation, task_id: str) -> Finding:
    subject, spec, reason = context.subject, context.subject.tasks[task_id], run.first(task_id).reason
    assert reason is not None
    is_handler = verdict(spec.rule, TaskState.FAILED) is RUN and verdict(spec.rule, TaskState.SUCCESS) is not RUN
    rules = () if spec.role is Role.TEARDOWN else (TriggerRule.ONE_FAILED,) * is_handler + _OTHER_RULES
    candidates = (fixes.rule(subject, run.scenario, [task_id], rule) for rule in rules)
    if isinstance(reason, reasons.Ruled):
        message = f"{task_id} can never run, whatever is chosen and whatever fails. At best, {brief(reason)}."
    else:
        message = f"{task_id} can never run: {brief(reason)}."
    return Finding(
        Code.NEVER_RUNS,
        # A list that the file computes may be empty here, and not where the DAG is deployed.
        Severity.WARNING if isinstance(reason, reasons.NothingToMap) else Severity.ERROR,
        task_id,
        message,
        spec.defined_at,
        run.scenario,
        fix=fixes.first_that_works(candidates, lambda fixed: fixed.ran(task_id), [task_id]),
        takes_along=context.also_stopped([task_id]),
    )

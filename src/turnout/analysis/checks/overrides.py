"""rule-overridden: a branch or a short circuit skips a task whose rule was chosen to withstand a skip."""

from collections.abc import Iterator

from turnout.analysis import fixes
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.simulation import Simulation
from turnout.core import reasons
from turnout.core.errors import listing
from turnout.core.facts import ShortCircuit
from turnout.core.graph import Role
from turnout.core.rules import RUN, verdict
from turnout.core.states import FINISHED, TaskState


def overridden_rules(context: CheckContext) -> Iterator[Finding]:
    prover, logic = context.prover, context.logic
    reported: set[str] = set()
    for decider, decision in prover.model.decisions.items():
        if isinstance(decides := context.subject.deciders[decider], ShortCircuit) and decides.overrides_on_purpose:
            continue
        unreported = (each for each in decision.skips if each not in reported)
        suspects = [each for each in unreported if _is_meant_to_run(context, decider, each)]
        told = logic.any(prover.tasks[each].told_by[decider] for each in suspects)
        if not (run := context.simulate([prover.ordinary, told], suspects, naming=decider)):
            continue
        if skipped := [each for each in suspects if _is_overridden(run, decider, each)]:
            reported.update(skipped)
            yield _finding(context, run, decider, skipped)


def _is_meant_to_run(context: CheckContext, decider: str, task_id: str) -> bool:
    """Whether the rule shows an intent to run after a skip. A lenient rule on every task, or on a join, does not."""
    subject, spec = context.subject, context.subject.tasks[task_id]
    others = set(spec.upstream) - {decider}
    beside_success = [TaskState.SUCCESS] if others else []
    if RUN not in (verdict(spec.rule, TaskState.SKIPPED), verdict(spec.rule, TaskState.SKIPPED, *beside_success)):
        return False
    if spec.role is Role.TEARDOWN and decider not in subject.branches:
        return False
    is_unconditional = all(verdict(spec.rule, state) is RUN for state in FINISHED)
    if decider not in subject.branches:
        cut_off = context.prover.model.decisions[decider].skips
        return is_unconditional or len(spec.upstream) == 1 or not all(each in cut_off for each in others)
    children = set(context.topology.downstream[decider])
    if others and not children.isdisjoint(context.topology.ancestors([task_id], down_to=decider)):
        return True
    branch = subject.branches[decider]
    naming = [tasks for each in branch.results if task_id in (tasks := subject.targets(decider, each.names).tasks)]
    if branch.is_complete and not naming:
        return True
    # If the branch picks the task from among others, the task is an arm, and is meant to be skipped at times.
    is_arm = any(tasks != children for tasks in naming) or (not branch.is_complete and _shares_rule(context, children))
    return is_unconditional and not is_arm


def _shares_rule(context: CheckContext, children: set[str]) -> bool:
    return len(children) > 1 and len({context.subject.tasks[child].rule for child in children}) == 1


def _is_overridden(run: Simulation, decider: str, task_id: str) -> bool:
    """Whether the decider skipped the task, and the task's rule would have let it run after that skip."""
    reason, spec = run.first(task_id).reason, run.subject.tasks[task_id]
    if not isinstance(reason, reasons.SkippedBy) or reason.decider.task_id != decider:
        return False
    states = run.states(*set(spec.upstream) - {decider}) | ({TaskState.SKIPPED} if decider in spec.upstream else set())
    return verdict(spec.rule, *states) is RUN


def _finding(context: CheckContext, run: Simulation, decider: str, skipped: list[str]) -> Finding:
    subject, (first, *others) = context.subject, skipped
    spec = subject.tasks[first]
    what = "is a teardown" if spec.role is Role.TEARDOWN else f"has the rule {spec.rule}"
    if decider in subject.branches:
        because = "a branch skips the tasks directly after it that it does not choose, whatever their rules"
    else:
        reach = "directly after it" if decider in spec.upstream else "below it"
        what_skips = "a rejection" if decider in subject.approvals else "a short circuit"
        because = f"{what_skips} skips the tasks {reach}, whatever their rules"
    message = f"{first} {what}, but is skipped when {context.decided(run, decider)}: {because}."
    candidates = fixes.against_forced_skip(subject, run.scenario, decider, skipped)
    return Finding(
        Code.RULE_OVERRIDDEN,
        Severity.WARNING,
        first,
        message + (f" The same goes for {listing(others)}." if others else "") + context.assumption(decider),
        spec.defined_at,
        run.scenario,
        fix=fixes.first_that_works(candidates, lambda fixed: all(map(fixed.ran, skipped)), skipped),
        takes_along=(*others, *context.also_stopped(skipped)),
        decider=decider,
    )

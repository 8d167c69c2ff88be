"""chosen-but-skipped and runs-unchosen: a branch's choice is skipped, or a task that it did not choose runs."""

from collections.abc import Iterator

from turnout.analysis import fixes
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.wording import brief, did
from turnout.core import reasons
from turnout.core.errors import listing
from turnout.core.rules import RUN, verdict
from turnout.core.states import TaskState


def chosen_but_skipped(context: CheckContext) -> Iterator[Finding]:
    prover, subject, logic = context.prover, context.subject, context.logic
    for branch, child in _children_with_other_parents(context):
        spec, task = subject.tasks[child], prover.tasks[child]
        if verdict(spec.rule, TaskState.SUCCESS) is not RUN or child in context.explained:
            continue
        # A second branch may skip the task on purpose, so that is reported only if the task can never run.
        never_runs = not logic.possible([prover.ordinary, task.runs])
        parents = spec.upstream if never_runs else _parents_below(context, branch, child)
        by_parent = logic.both(logic.any(map(prover.is_skipped, parents)), -task.is_forced)
        cause = logic.either(by_parent, task.is_forced) if never_runs else by_parent
        is_stopped = logic.both(prover.is_skipped(child), cause)
        run = context.simulate([prover.ordinary, _chooses(context, branch, child), is_stopped], [child], naming=branch)
        if not run or run.ran(child) or not (reason := run.first(child).reason):
            continue
        candidates = [fixes.rule(subject, run.scenario, [child], rule) for rule in fixes.JOIN_RULES]
        if isinstance(reason, reasons.SkippedBy):
            unvetoed = fixes.against_forced_skip(subject, run.scenario, reason.decider.task_id, [child])
            candidates = [
                each._replace(text=f"{first.text}; then {each.text}")
                for first in unvetoed
                for each in [fixes.rule(first.subject, first.scenario, [child], fixes.JOIN_RULES[0])]
            ]
        yield Finding(
            Code.CHOSEN_BUT_SKIPPED,
            Severity.ERROR if child in context.never_runs else Severity.WARNING,
            child,
            f"{child} is skipped even when {context.decided(run, branch)}: {brief(reason)}."
            + context.assumption(branch),
            spec.defined_at,
            run.scenario,
            fix=fixes.first_that_works(candidates, lambda fixed: fixed.ran(child), [child]),  # noqa: B023
            takes_along=context.also_stopped([child]),
            decider=branch,
        )


def runs_unchosen(context: CheckContext) -> Iterator[Finding]:
    """A branch spares a child that is downstream of its choice. That is a fault if the path there was skipped."""
    prover, subject, logic = context.prover, context.subject, context.logic
    for branch, child in _children_with_other_parents(context):
        spec, between = subject.tasks[child], _parents_below(context, branch, child)
        if not between or verdict(spec.rule, TaskState.SKIPPED) is RUN:
            continue
        needed = [prover.ordinary, prover.succeeds(branch), -_chooses(context, branch, child), prover.tasks[child].runs]
        run = context.simulate([*needed, logic.all(map(prover.is_skipped, between))], [child], naming=branch)
        if not run or not run.ran(child) or run.states(*between) != {TaskState.SKIPPED}:
            continue
        candidate = fixes.detour(subject, run.scenario, branch, [child])
        yield Finding(
            Code.RUNS_UNCHOSEN,
            Severity.WARNING,
            child,
            f"{child} runs when {context.decided(run, branch)}, although {listing(between)} "
            f"{did(TaskState.SKIPPED, len(between))}: {branch} is upstream of it too, and the branch's own success "
            f"meets its rule {spec.rule}.{context.assumption(branch)}",
            spec.defined_at,
            run.scenario,
            fix=fixes.first_that_works([candidate], lambda fixed: not fixed.ran(child), [child]),  # noqa: B023
            decider=branch,
        )


def _children_with_other_parents(context: CheckContext) -> Iterator[tuple[str, str]]:
    for branch in context.subject.branches:
        children = context.topology.downstream[branch]
        yield from ((branch, child) for child in children if len(context.topology.upstream[child]) > 1)


def _parents_below(context: CheckContext, branch: str, child: str) -> list[str]:
    topology = context.topology
    later = [each for each in topology.upstream[child] if topology.position[each] > topology.position[branch]]
    return [each for each in later if branch in topology.ancestors([each], down_to=branch)]


def _chooses(context: CheckContext, branch: str, child: str) -> int:
    picks = [
        picked
        for choice, picked in context.prover.model.decisions[branch].picks.items()
        if not isinstance(choice, bool) and child in context.subject.targets(branch, choice).tasks
    ]
    return context.logic.both(context.prover.succeeds(branch), context.logic.any(picks))

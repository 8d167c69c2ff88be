"""chosen-but-skipped and runs-unchosen: what a branch chooses is not what runs."""

from collections.abc import Iterator

from turnout.analysis import fixes
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.checks.inquiry import Inquiry, verdict
from turnout.analysis.wording import brief, did
from turnout.core import reasons
from turnout.core.errors import listing
from turnout.core.rules import RUN
from turnout.core.states import TaskState


def chosen_but_skipped(inquiry: Inquiry) -> Iterator[Finding]:
    prover, subject, logic = inquiry.prover, inquiry.subject, inquiry.logic
    for branch, child in _children_with_other_parents(inquiry):
        spec, task = subject.tasks[child], prover.tasks[child]
        if verdict(spec.rule, TaskState.SUCCESS) is not RUN or child in inquiry.explained:
            continue
        # That a second branch can veto the task is by design, unless it always does.
        is_hopeless = not logic.possible([prover.calm, task.runs])
        parents = spec.upstream if is_hopeless else _parents_below(inquiry, branch, child)
        by_parent = logic.both(logic.any(map(prover.is_skipped, parents)), -task.is_forced)
        is_stopped = logic.both(
            prover.is_skipped(child), logic.either(by_parent, task.is_forced) if is_hopeless else by_parent
        )
        run = inquiry.simulate([prover.calm, _chooses(inquiry, branch, child), is_stopped], [child], naming=branch)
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
            Severity.ERROR if child in inquiry.never_runs else Severity.WARNING,
            child,
            f"{child} is skipped even when {inquiry.decided(run, branch)}: {brief(reason)}."
            + inquiry.assumption(branch),
            spec.defined_at,
            run.scenario,
            fix=fixes.first_that_works(candidates, lambda fixed: fixed.ran(child), [child]),  # noqa: B023
            takes_along=inquiry.take_along([child]),
            decider=branch,
        )


def runs_unchosen(inquiry: Inquiry) -> Iterator[Finding]:
    """A branch spares a child that lies below its choice. That is a fault only if the way there was not taken."""
    prover, subject, logic = inquiry.prover, inquiry.subject, inquiry.logic
    for branch, child in _children_with_other_parents(inquiry):
        spec, between = subject.tasks[child], _parents_below(inquiry, branch, child)
        if not between or verdict(spec.rule, TaskState.SKIPPED) is RUN:
            continue
        needed = [prover.calm, prover.succeeds(branch), -_chooses(inquiry, branch, child), prover.tasks[child].runs]
        run = inquiry.simulate([*needed, logic.all(map(prover.is_skipped, between))], [child], naming=branch)
        if not run or not run.ran(child) or run.states(*between) != {TaskState.SKIPPED}:
            continue
        mended = fixes.detour(subject, run.scenario, branch, [child])
        yield Finding(
            Code.RUNS_UNCHOSEN,
            Severity.WARNING,
            child,
            f"{child} runs when {inquiry.decided(run, branch)}, although {listing(between)} "
            f"{did(TaskState.SKIPPED, len(between))}: {branch} is upstream of it too, and the branch's own success "
            f"meets its rule {spec.rule}.{inquiry.assumption(branch)}",
            spec.defined_at,
            run.scenario,
            fix=fixes.first_that_works([mended], lambda fixed: not fixed.ran(child), [child]),  # noqa: B023
            decider=branch,
        )


def _children_with_other_parents(inquiry: Inquiry) -> Iterator[tuple[str, str]]:
    for branch in inquiry.subject.branches:
        children = inquiry.topology.downstream[branch]
        yield from ((branch, child) for child in children if len(inquiry.topology.upstream[child]) > 1)


def _parents_below(inquiry: Inquiry, branch: str, child: str) -> list[str]:
    topology = inquiry.topology
    later = [each for each in topology.upstream[child] if topology.position[each] > topology.position[branch]]
    return [each for each in later if branch in topology.ancestors([each], down_to=branch)]


def _chooses(inquiry: Inquiry, branch: str, child: str) -> int:
    picks = [
        picked
        for choice, picked in inquiry.prover.model.decisions[branch].picks.items()
        if not isinstance(choice, bool) and child in inquiry.subject.targets(branch, choice).tasks
    ]
    return inquiry.logic.both(inquiry.prover.succeeds(branch), inquiry.logic.any(picks))

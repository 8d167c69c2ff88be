"""join-skipped: the arms of a branch meet in a task whose rule skips it because of the arms that were not taken."""

import heapq
from collections.abc import Iterator

from turnout.analysis import fixes
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.wording import brief
from turnout.core import reasons
from turnout.core.rules import RUN, SKIP, TriggerRule, verdict
from turnout.core.states import TaskState
from turnout.core.topology import Topology

_SUCCESS, _SKIPPED = TaskState.SUCCESS, TaskState.SKIPPED
_STRICT = {rule for rule in TriggerRule if verdict(rule, _SUCCESS) is RUN and verdict(rule, _SUCCESS, _SKIPPED) is SKIP}


def skipped_joins(context: CheckContext) -> Iterator[Finding]:
    reported: set[str] = set()
    for branch in context.subject.branches:
        arms = _arms(context.topology, branch)
        for join in arms:
            spec = context.subject.tasks[join]
            if spec.rule not in _STRICT or join in reported or len({arms.get(each) for each in spec.required}) < 2:
                continue
            if finding := _finding(context, branch, join, arms):
                reported.add(join)
                yield finding


def _arms(topology: Topology, branch: str) -> dict[str, int]:
    """Maps tasks below the branch to a bit mask of its children that lead there. It stops where all paths meet."""
    arms = {child: 1 << number for number, child in enumerate(topology.downstream[branch])}
    queue = sorted((topology.position[child], child) for child in arms)
    while len(queue) > 1:
        task_id = heapq.heappop(queue)[1]
        for child in topology.downstream[task_id]:
            if child not in arms:
                heapq.heappush(queue, (topology.position[child], child))
            arms[child] = arms.get(child, 0) | arms[task_id]
    return {task_id: arms[task_id] for task_id in topology.in_order(arms)}


def _skipped_by_other_arm(context: CheckContext, branch: str, join: str, arms: dict[str, int]) -> int:
    """One parent on the chosen path succeeds, and another, on an arm that the first has not yet met, is skipped."""
    prover, logic, subject = context.prover, context.logic, context.subject
    bits = {child: 1 << number for number, child in enumerate(context.topology.downstream[branch])}
    by_arms: dict[int, list[str]] = {}
    for parent in subject.tasks[join].required:
        if parent in arms:
            by_arms.setdefault(arms[parent], []).append(parent)
    picks_of_bit: dict[int, list[int]] = {}
    for choice, picked in prover.model.decisions[branch].picks.items():
        assert not isinstance(choice, bool)
        for child in context.topology.in_order(subject.targets(branch, choice).tasks & bits.keys()):
            picks_of_bit.setdefault(bits[child], []).append(picked)
    is_chosen = {
        each: logic.any(pick for bit in _bits_of(each) for pick in picks_of_bit.get(bit, ())) for each in by_arms
    }
    left_out = {
        each: logic.both(-is_chosen[each], logic.any(map(prover.is_skipped, by_arms[each]))) for each in by_arms
    }
    # All parents that are on a single arm share this literal, which keeps a wide branch cheap.
    any_left_out = logic.any(left_out.values())
    ways = [
        logic.both(
            is_chosen[taken],
            logic.any(map(prover.succeeds, parents)),
            any_left_out if taken.bit_count() == 1 else logic.any(left_out[each] for each in by_arms if each & ~taken),
        )
        for taken, parents in by_arms.items()
    ]
    return logic.both(logic.any(ways), prover.succeeds(branch), prover.is_skipped(join), -prover.tasks[join].is_forced)


def _bits_of(mask: int) -> Iterator[int]:
    while mask:
        yield (lowest := mask & -mask)
        mask ^= lowest


def _finding(context: CheckContext, branch: str, join: str, arms: dict[str, int]) -> Finding | None:
    prover, subject, spec = context.prover, context.subject, context.subject.tasks[join]
    run = context.simulate([prover.ordinary, _skipped_by_other_arm(context, branch, join, arms)], [join], naming=branch)
    if not run or run.ran(join) or not isinstance(reason := run.first(join).reason, reasons.Ruled):
        return None
    on_every_path = not context.logic.possible([prover.ordinary, prover.tasks[join].runs])
    if not on_every_path and spec.rule is not TriggerRule.ALL_SUCCESS:
        # Its author chose a rule that says "not after a skip".
        return None
    when = f"when {context.decided(run, branch)}"
    message = (
        f"{join} is skipped on every path, although the chosen one succeeds. For example, {when}, {brief(reason)}."
        if on_every_path
        else f"{join} is skipped {when}, although that path succeeds: {brief(reason)}."
    )
    candidates = fixes.for_joins(subject, run.scenario, [join])
    return Finding(
        Code.JOIN_SKIPPED,
        Severity.ERROR if on_every_path else Severity.WARNING,
        join,
        message + context.assumption(branch),
        spec.defined_at,
        run.scenario,
        fix=fixes.first_that_works(candidates, lambda fixed: fixed.ran(join), [join]),
        takes_along=context.also_stopped([join]),
        decider=branch,
    )

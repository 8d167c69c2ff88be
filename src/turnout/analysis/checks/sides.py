"""runs-unchosen: a task on the side of a branch that was not taken runs, because its own rule tolerates skips."""

import heapq
from collections.abc import Iterator

from turnout.analysis import fixes
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.subject import Subject
from turnout.core.graph import Role, TaskSpec
from turnout.core.rules import RUN, TriggerRule, verdict
from turnout.core.states import TaskState

# A side is known by the choices that lead to it.
_Side = frozenset[tuple[str, ...]]


def runs_on_other_side(context: CheckContext) -> Iterator[Finding]:
    subject = context.subject
    suspects = {spec.task_id for spec in subject.graph.tasks if _tolerates_skips(spec)}
    for branch in subject.branches if suspects else ():
        sides = _sides(subject, branch)
        for task_id, side in sides.items():
            is_inside = task_id in suspects and all(each in sides for each in subject.tasks[task_id].required)
            if is_inside and (finding := _finding(context, branch, task_id, side, sides)):
                suspects.remove(task_id)
                yield finding


def _tolerates_skips(spec: TaskSpec) -> bool:
    """A teardown, or a task with all_skipped, is there for the case that the tasks before it were skipped."""
    is_lenient = all(verdict(spec.rule, state) is RUN for state in (TaskState.SKIPPED, TaskState.SUCCESS))
    return is_lenient and bool(spec.required) and spec.role is not Role.TEARDOWN


def _sides(subject: Subject, branch: str) -> dict[str, _Side]:
    """The tasks below the branch that are on one side of it, in order. Joins and what follows them are left out."""
    topology = subject.topology
    leading: dict[str, set[tuple[str, ...]]] = {child: set() for child in topology.downstream[branch]}
    for choice in subject.choices(branch):
        assert not isinstance(choice, bool)
        for child in subject.targets(branch, choice).tasks & leading.keys():
            leading[child].add(choice)
    reached = {child: {frozenset(choices)} for child, choices in leading.items()}
    queue = sorted((topology.position[child], child) for child in reached)
    while any(len(reached[each]) == 1 for _, each in queue):
        task_id = heapq.heappop(queue)[1]
        for child in topology.downstream[task_id]:
            if child not in reached:
                heapq.heappush(queue, (topology.position[child], child))
            reached.setdefault(child, set()).update(reached[task_id])
    return {each: next(iter(reached[each])) for each in topology.in_order(reached) if len(reached[each]) == 1}


def _finding(context: CheckContext, branch: str, task_id: str, side: _Side, sides: dict[str, _Side]) -> Finding | None:
    prover, subject, logic, spec = context.prover, context.subject, context.logic, context.subject.tasks[task_id]
    # Beside a choice that does nothing, the side is an optional step, and a lenient task is where the DAG goes on.
    others = [
        picked
        for choice, picked in prover.model.decisions[branch].picks.items()
        if not isinstance(choice, bool) and choice not in side and _leads_on(subject, branch, choice)
    ]
    is_cut_off = logic.all(map(prover.is_skipped, spec.required))
    needed = [prover.ordinary, prover.succeeds(branch), logic.any(others), is_cut_off, prover.tasks[task_id].runs]
    below = context.topology.in_order(context.topology.descendants([task_id]) & sides.keys())
    if not (run := context.simulate(needed, [task_id, *below], naming=branch)) or not run.ran(task_id):
        return None
    along = tuple(filter(run.ran, below))
    if all(subject.tasks[each].noop for each in (task_id, *along)):
        return None
    runs_after_failure = verdict(spec.rule, TaskState.FAILED) is RUN
    rule = TriggerRule.NONE_SKIPPED if runs_after_failure and len(spec.required) == 1 else fixes.JOIN_RULES[0]
    candidate = fixes.rule(subject, run.scenario, [task_id], rule)
    return Finding(
        Code.RUNS_UNCHOSEN,
        Severity.WARNING,
        task_id,
        f"{task_id} runs when {context.decided(run, branch)}, although it is on a side that was not chosen: all its "
        f"upstream tasks are skipped, and its rule {spec.rule} tolerates that.{context.assumption(branch)}",
        spec.defined_at,
        run.scenario,
        fix=fixes.first_that_works([candidate], lambda fixed: not fixed.ran(task_id), [task_id]),
        takes_along=along,
        decider=branch,
    )


def _leads_on(subject: Subject, branch: str, choice: tuple[str, ...]) -> bool:
    chosen = subject.targets(branch, choice).tasks
    return any(not subject.tasks[each].noop or subject.topology.downstream[each] for each in chosen)

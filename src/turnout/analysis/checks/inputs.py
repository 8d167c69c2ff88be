"""missing-input: a task runs without a value that it takes, because the task that gives it was skipped."""

from collections.abc import Iterator, Sequence

from turnout.analysis import fixes
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.analysis.wording import did
from turnout.core.errors import listing
from turnout.core.graph import Role
from turnout.core.rules import TriggerRule
from turnout.core.states import TaskState


def missing_inputs(context: CheckContext) -> Iterator[Finding]:
    subject = context.subject
    # One skipped source is one cause, however many tasks go on to use its value.
    reported: set[str] = set()
    for task_id, spec in subject.tasks.items():
        unread = {each.source for each in subject.about(task_id).inputs if each.is_unread}
        sources = [each for each in required_sources(subject, task_id) if each not in unread and each not in reported]
        if not (run := without_input(context, task_id, sources)):
            continue
        missing = [each for each in sources if gives_one_value(context, each, task_id) and _is_skipped(run, each)]
        reported.update(missing)
        can_be_strict = spec.role is not Role.TEARDOWN and _all_can_succeed(context, spec.upstream)
        strict = [fixes.rule(subject, run.scenario, [task_id], TriggerRule.ALL_SUCCESS)] if can_be_strict else []
        other_way = fixes.first_that_works(strict, lambda fixed: not fixed.ran(task_id), [task_id])  # noqa: B023
        yield Finding(
            Code.MISSING_INPUT,
            Severity.WARNING,
            task_id,
            f"{task_id} takes a value from {listing(missing)}, and still runs when {listing(missing)} "
            f"{did(TaskState.SKIPPED, len(missing))}. It then gets None, which its code does not test for.",
            spec.defined_at,
            run.scenario,
            fix=f"handle None in {task_id}" + (f" or, to skip it too, {other_way}" if other_way else ""),
        )


def required_sources(subject: Subject, task_id: str) -> list[str]:
    """The tasks whose values it takes, with no sign that it can do without them."""
    inputs = subject.about(task_id).inputs
    optional = {each.source for each in inputs if each.is_optional}
    return list(dict.fromkeys(each.source for each in inputs if each.source not in optional))


def without_input(context: CheckContext, task_id: str, sources: Sequence[str]) -> Simulation | None:
    """A run in which the task runs although one of the sources was skipped."""
    prover, topology = context.prover, context.topology
    sources = [each for each in sources if gives_one_value(context, each, task_id)]
    if topology.tasks[task_id].rule is TriggerRule.ALL_SUCCESS:
        sources = [each for each in sources if each not in topology.tasks[task_id].required]
    lacks = context.logic.any(map(prover.is_skipped, sources))
    needed = [prover.as_read, prover.no_race, prover.no_failure, prover.tasks[task_id].runs, lacks]
    run = context.simulate(needed, [task_id, *sources])
    return run if run and run.ran(task_id) and any(_is_skipped(run, each) for each in sources) else None


def _all_can_succeed(context: CheckContext, task_ids: Sequence[str]) -> bool:
    """Whether all can succeed in one run. The arms of a branch cannot, so all_success would always skip their join."""
    prover = context.prover
    return context.logic.possible([prover.as_read, prover.no_race, *map(prover.succeeds, task_ids)])


def gives_one_value(context: CheckContext, source: str, taker: str) -> bool:
    """False for a mapped source: it gives a sequence, and a skipped index only makes that shorter."""
    tasks = context.subject.tasks
    return source in tasks and source != taker and tasks[source].expansion in (None, tasks[taker].expansion)


def _is_skipped(run: Simulation, source: str) -> bool:
    return TaskState.SKIPPED in run.states(source)

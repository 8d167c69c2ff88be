"""failure-hidden: a task fails, no last task is affected, and so the run counts as a success."""

from collections.abc import Iterator

from turnout.analysis import fixes
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.checks.inputs import gives_one_value, required_sources
from turnout.analysis.simulation import Simulation
from turnout.core.errors import listing
from turnout.core.graph import Role, TaskSpec
from turnout.core.rules import GIVE_UP, RULES, TriggerRule, verdict
from turnout.core.states import FAILURES, RunState, TaskState

# The most other tasks to name in a finding. Each costs a query to the solver.
_MOST_NAMED = 25


def hidden_failures(context: CheckContext) -> Iterator[Finding]:
    prover, subject, logic = context.prover, context.subject, context.logic
    if subject.graph.fail_fast or not any(map(_can_absorb, subject.graph.tasks)):
        return
    # A failure that a forced skip hides is reported as a race, and a teardown's failure is ignored on purpose.
    cut_off = logic.any(
        logic.both(task.is_forced, prover.model.failure_in(prover.tasks[parent].shows))
        for task_id, task in prover.tasks.items()
        for parent in subject.tasks[task_id].upstream
    )
    reaches_absorber = logic.any(
        prover.model.failure_in(prover.tasks[parent].shows)
        for spec in filter(_can_absorb, subject.graph.tasks)
        for parent in spec.required
    )
    needed = [prover.as_read, prover.no_race, prover.no_self_skip, prover.one_failure, prover.run_succeeds, -cut_off]
    needed += [reaches_absorber, context.only_work_fails, -_overlooks_failure(context)]
    # Tasks with real work make the better examples.
    specs = sorted(map(subject.tasks.__getitem__, reversed(prover.failures)), key=lambda spec: spec.noop)
    cases = {spec.task_id: prover.failures[spec.task_id] for spec in specs if spec.role is not Role.TEARDOWN}
    for _, fails in context.suspects(cases, needed, Code.FAILURE_HIDDEN):
        run = context.simulate([*needed, fails], ())
        if not run or run.state is not RunState.SUCCESS or not (absorbers := absorbers_in(run)):
            continue
        above = [each for each in _tasks_above(context, absorbers) if each in cases]
        also = [each for each in above[:_MOST_NAMED] if logic.possible([*needed, cases[each]])]
        for each in above:
            del cases[each]
        yield _finding(context, run, absorbers, context.topology.in_order(also))


def _overlooks_failure(context: CheckContext) -> int:
    """A task is taken to fail after another if it needs that one's value, or is there to report failures."""
    prover, subject = context.prover, context.subject
    ways = []
    for task_id, spec in subject.tasks.items():
        needed = [each for each in required_sources(subject, task_id) if gives_one_value(context, each, task_id)]
        judged = spec.required if subject.about(task_id).judges_others else ()
        failures = (prover.model.failure_in(prover.model.seen_by(task_id, each)) for each in (*needed, *judged))
        ways.append(context.logic.both(prover.succeeds(task_id), context.logic.any(failures)))
    return context.logic.any(ways)


def absorbers_in(run: Simulation) -> list[str]:
    """The tasks at which a failure stopped spreading."""
    failed = {each.task_id for each in run.instances if each.state in FAILURES}
    below = {child for task_id in failed for child in run.subject.topology.required_by[task_id]} - failed
    return [each for each in run.subject.topology.in_order(below) if _can_absorb(run.subject.tasks[each])]


def suggest_fix(run: Simulation, absorbers: list[str]) -> str | None:
    subject = run.subject
    parents = {parent for each in absorbers for parent in subject.tasks[each].upstream} - set(absorbers)
    candidates = [fixes.last_task(subject, run.scenario, subject.topology.in_order(parents))]
    if all(subject.tasks[each].rule is TriggerRule.ALL_DONE and each in subject.topology.leaves for each in absorbers):
        candidates.insert(0, fixes.teardown(subject, run.scenario, absorbers))

    def works(fixed: Simulation) -> bool:
        return fixed.state is RunState.FAILED and all(fixed.ran(each) == run.ran(each) for each in absorbers)

    # The graph does not show whether the task is a clean-up or a report, so both fixes are offered.
    return "; otherwise ".join(filter(None, (fixes.first_that_works([each], works) for each in candidates))) or None


def _can_absorb(spec: TaskSpec) -> bool:
    passes_on = verdict(spec.rule, TaskState.FAILED, TaskState.SUCCESS) is GIVE_UP
    # at_least and optional() say in so many words that a failure may stop there.
    return bool(spec.required) and spec.role is not Role.TEARDOWN and not passes_on and not RULES[spec.rule].least


def _tasks_above(context: CheckContext, absorbers: list[str]) -> list[str]:
    """The tasks whose failure would spread as far as the absorbers, nearest first."""
    found, seen = list(absorbers), set(absorbers)
    for task_id in found:
        if task_id in absorbers or not _can_absorb(context.subject.tasks[task_id]):
            found += [parent for parent in context.topology.upstream[task_id] if parent not in seen]
            seen.update(context.topology.upstream[task_id])
    return found[len(absorbers) :]


def _finding(context: CheckContext, run: Simulation, absorbers: list[str], also: tuple[str, ...]) -> Finding:
    tasks = context.subject.tasks
    stops = listing([f"{each} ({tasks[each].rule})" for each in absorbers])
    return Finding(
        Code.FAILURE_HIDDEN,
        Severity.WARNING,
        absorbers[0],
        f"{listing(run.scenario.fail)} can fail while the run succeeds: only a run's last tasks decide its state, "
        f"and the failure stops at {stops}.",
        tasks[absorbers[0]].defined_at,
        run.scenario,
        fix=suggest_fix(run, absorbers),
        takes_along=also,
    )

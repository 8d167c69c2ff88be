"""unknown-name and not-upstream: a task asks for a param or a value that is not there, or need not be there yet."""

from collections import defaultdict
from collections.abc import Iterator

from turnout.analysis import fixes
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.checks.inputs import required_sources
from turnout.analysis.checks.races import early_starts
from turnout.analysis.checks.spelling import correction, mistyped
from turnout.analysis.subject import Subject
from turnout.core.facts import UnknownParam
from turnout.core.rules import RULES
from turnout.core.timetables import Never


def certainty(subject: Subject, *task_ids: str) -> Severity:
    """An error, unless a branch or a short circuit may keep these tasks for runs in which all is well."""
    is_always_reached = any(each not in subject.below_deciders for each in task_ids)
    return Severity.ERROR if is_always_reached else Severity.WARNING


def unknown_params(subject: Subject) -> Iterator[Finding]:
    users: dict[str, list[tuple[str, UnknownParam]]] = defaultdict(list)
    for task_id in subject.tasks:
        for param in subject.about(task_id).unknown_params:
            users[param.name].append((task_id, param))
    is_scheduled = subject.graph.schedule != Never() or subject.graph.asset_condition is not None
    for name, [(first, param), *others] in users.items():
        task_ids = [first, *(task_id for task_id, _ in others)]
        message = f"A template of {first} uses the param {name!r}, which neither the task nor the DAG declares."
        if is_scheduled and param.fails:
            severity = certainty(subject, *task_ids)
            message += " A scheduled run has no conf to give it, so the task fails there."
        elif mistyped(name, param.declared):
            severity = Severity.WARNING
            message += " Only a run's conf can give it."
        else:
            continue
        fix = correction(name, param.declared, "add it to the DAG's params")
        where = subject.tasks[first].defined_at
        yield Finding(Code.UNKNOWN_NAME, severity, first, message, where, fix=fix, takes_along=tuple(task_ids[1:]))


def unknown_sources(subject: Subject) -> Iterator[Finding]:
    """Code that is ready for None may be shared by DAGs of which only some have the task."""
    takers = defaultdict(list)
    for task_id in subject.tasks:
        for source in required_sources(subject, task_id):
            if source not in subject.tasks:
                takers[source].append(task_id)
    for source, (first, *others) in takers.items():
        in_template = any(each.in_template for each in subject.about(first).inputs if each.source == source)
        yield Finding(
            Code.UNKNOWN_NAME,
            certainty(subject, first, *others) if in_template else Severity.WARNING,
            first,
            f"{f'A template of {first}' if in_template else first} pulls a value from {source!r}, which is no task of "
            "this DAG, and so gets None.",
            subject.tasks[first].defined_at,
            fix=correction(source, subject.tasks.keys() - {first}, "name one of the DAG's tasks"),
            takes_along=tuple(others),
        )


def sources_not_upstream(subject: Subject) -> Iterator[Finding]:
    topology, takers = subject.topology, defaultdict(list)
    for task_id, spec in subject.tasks.items():
        for source in required_sources(subject, task_id):
            if source in subject.tasks and source != task_id and source not in spec.upstream:
                takers[source].append(task_id)
    for source, task_ids in takers.items():
        below = topology.descendants([source], up_to=task_ids[-1])
        if not (early := [each for each in task_ids if each not in below]):
            continue
        first, *others = early
        if first in topology.ancestors([source], down_to=first):
            message = f"{first} takes a value from {source}, which runs after it. So it gets None."
            fix = f"put {fixes.named(subject, source)} before {first}"
        else:
            message = f"{first} takes a value from {source}, which is not upstream of it and may not have run yet."
            fix = f"make {fixes.named(subject, source)} upstream of {first}"
        where = subject.tasks[first].defined_at
        yield Finding(Code.NOT_UPSTREAM, Severity.WARNING, first, message, where, fix=fix, takes_along=tuple(others))


def _can_start_without(context: CheckContext, task_id: str, late: set[str]) -> bool:
    """Whether a rule that counts has enough other upstream tasks."""
    spec = context.subject.tasks[task_id]
    return len(set(spec.required) - late) >= RULES[spec.rule].least and late.isdisjoint(spec.optional)


def sources_not_awaited(context: CheckContext) -> Iterator[Finding]:
    """The source is upstream, but the task's rule lets it start as soon as another upstream task has ended."""
    subject, prover, logic = context.subject, context.prover, context.logic
    for task_id, spec in subject.tasks.items():
        enough = early_starts(spec.rule)
        for source in required_sources(subject, task_id) if enough else ():
            if source not in subject.tasks or source == task_id:
                continue
            after = {source, *context.topology.descendants([source], up_to=task_id)}
            others = [prover.tasks[each].ends[state] for each in spec.required if each not in after for state in enough]
            needed = [prover.as_read, prover.succeeds(source), prover.tasks[task_id].runs, logic.any(others)]
            run = context.simulate([*needed, context.only_work_fails], [task_id]) if task_id in after else None
            if run and run.ran(task_id) and _can_start_without(context, task_id, after):
                yield Finding(
                    Code.NOT_UPSTREAM,
                    Severity.WARNING,
                    task_id,
                    f"{task_id} takes a value from {source}, and may start before that has ended: its rule {spec.rule} "
                    "does not wait for all upstream tasks.",
                    spec.defined_at,
                    fix=f"handle None in {task_id}, or give it a rule that waits for {source}",
                )
                break

"""version-difference, ignored-argument and unavailable-name: a sound DAG may not do what its author expects."""

from collections import defaultdict
from collections.abc import Iterator

from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.checks.inputs import without_input
from turnout.analysis.subject import Subject
from turnout.core.errors import listing

_LEFT_TO_DIALECT = {
    "catchup": (
        "The DAG does not set catchup. It is False here, as in Airflow 3; Airflow 2 runs every missed interval.",
        "pass catchup=False or catchup=True",
    ),
    "schedule": (
        "Tasks use the run's dates. Here, as in Airflow 3, the logical date is the time of the run; in Airflow 2 it "
        "is the start of the interval that has just ended.",
        "if the file was written for Airflow 2, set [turnout] dialect to 2",
    ),
}


def ignored_arguments(subject: Subject) -> Iterator[Finding]:
    if names := subject.facts.ignored_arguments:
        message = f"The DAG sets {listing(names, most=10)}, which Turnout accepts and does not act on."
        yield Finding(Code.IGNORED_ARGUMENT, Severity.NOTE, None, message, subject.graph.defined_at)
    users = defaultdict(list)
    for task_id in subject.tasks:
        for name in subject.about(task_id).ignored_arguments:
            users[name].append(task_id)
    # Arguments that the same tasks have, as from default_args, make a single finding.
    by_tasks = defaultdict(list)
    for name, task_ids in users.items():
        by_tasks[tuple(task_ids)].append(name)
    for (first, *others), arguments in by_tasks.items():
        message = f"{first} sets {listing(arguments, most=10)}, which Turnout accepts and does not act on."
        where = subject.tasks[first].defined_at
        yield Finding(Code.IGNORED_ARGUMENT, Severity.NOTE, first, message, where, takes_along=tuple(others))


def unavailable_names(subject: Subject) -> Iterator[Finding]:
    by_cause = defaultdict(list)
    for each in subject.facts.unavailable:
        by_cause[each.where.file, each.why].append(each)
    for (_, why), uses in by_cause.items():
        message = f"{listing([each.name for each in uses])} can be imported, but not used. {why}"
        yield Finding(Code.UNAVAILABLE_NAME, Severity.WARNING, None, message, uses[0].where)


def dialect_differences(subject: Subject) -> Iterator[Finding]:
    for message, fix in map(_LEFT_TO_DIALECT.__getitem__, subject.facts.left_to_dialect):
        yield Finding(Code.VERSION_DIFFERENCE, Severity.NOTE, None, message, subject.graph.defined_at, fix=fix)
    callers = defaultdict(list)
    for task_id, spec in subject.tasks.items():
        for where in {pull.where or spec.defined_at for pull in subject.about(task_id).pulls if not pull.sources}:
            callers[where].append(task_id)
    for where, (first, *others) in callers.items():
        yield Finding(
            Code.VERSION_DIFFERENCE,
            Severity.NOTE,
            first,
            f"{first} calls xcom_pull without task_ids. Airflow 2 then looks in every task of the run, and Airflow 3 "
            f"only in the calling task. {_follows(subject)}",
            where,
            fix="pass task_ids",
            takes_along=tuple(others),
        )


def gaps_in_pulls(context: CheckContext) -> Iterator[Finding]:
    for task_id in context.subject.tasks:
        for pull in context.subject.about(task_id).pulls:
            if run := without_input(context, task_id, pull.sources):
                yield Finding(
                    Code.VERSION_DIFFERENCE,
                    Severity.NOTE,
                    task_id,
                    f"{task_id} pulls from {listing(pull.sources)} at once, and one may have been skipped. Airflow 2 "
                    f"leaves it out of the list, and Airflow 3 puts None in its place. {_follows(context.subject)}",
                    pull.where,
                    run.scenario,
                    fix="pull from each task by itself",
                )


def _follows(subject: Subject) -> str:
    return f"This DAG follows Airflow {subject.graph.dialect}."

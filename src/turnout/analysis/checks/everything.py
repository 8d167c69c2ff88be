"""All checks of one DAG, by itself and in its project."""

from collections.abc import Iterable
from contextlib import closing

from turnout.analysis.checks import (
    choices,
    failures,
    inputs,
    joins,
    names,
    never,
    notes,
    overrides,
    races,
    sides,
    targets,
)
from turnout.analysis.checks.across_dags import everything as across_dags
from turnout.analysis.checks.across_dags.project import Project
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import CheckResult, Finding, Severity
from turnout.analysis.checks.ignore_comments import IgnoreComments
from turnout.analysis.proof.logic import Logic
from turnout.analysis.proof.prover import Prover
from turnout.analysis.subject import Subject
from turnout.core.errors import listing
from turnout.core.rules import TriggerRule

# The more specific checks come first, since a task that one has explained is left out of the rest.
_CHECKS = (
    joins.skipped_joins,
    targets.bad_targets,
    choices.chosen_but_skipped,
    choices.runs_unchosen,
    sides.runs_on_other_side,
    overrides.overridden_rules,
    never.never_running,
    failures.hidden_failures,
    races.starts_racing_skips,
    races.skips_racing_failures,
    inputs.missing_inputs,
    names.sources_not_awaited,
    notes.gaps_in_pulls,
)


def check(subject: Subject, comments: IgnoreComments | None = None) -> CheckResult:
    findings = [
        *notes.dialect_differences(subject),
        *notes.ignored_arguments(subject),
        *notes.unavailable_names(subject),
        *names.unknown_params(subject),
        *names.unknown_sources(subject),
        *names.sources_not_upstream(subject),
    ]
    never_runs: tuple[str, ...] = ()
    limits: list[str] = []
    if not subject.is_straightforward:
        with closing(Logic()) as logic:
            context = CheckContext(subject, Prover(logic, subject))
            never_runs = context.prover.never_runs
            findings += [finding for find in _CHECKS for finding in find(context)]
            limits = _limits(context)
    return CheckResult(_shown(findings, subject, comments), never_runs, tuple(limits))


def in_project(
    own: CheckResult, subject: Subject, project: Project, comments: IgnoreComments | None = None
) -> CheckResult:
    """Adds to the result of `check` what depends on other DAGs, and so can change while this one does not."""
    more = across_dags.check(subject, project)
    findings = sorted([*own.findings, *_shown(more.findings, subject, comments)], key=_rank)
    return CheckResult(tuple(findings), own.never_runs, own.not_analysed + more.not_analysed)


def _shown(findings: Iterable[Finding], subject: Subject, comments: IgnoreComments | None) -> tuple[Finding, ...]:
    return tuple(sorted((each for each in findings if not (comments and comments.silences(subject, each))), key=_rank))


def _limits(context: CheckContext) -> list[str]:
    subject = context.subject
    limits = [*context.cut_short, *subject.unread]
    for decider, decision in context.prover.model.decisions.items():
        expansion = subject.tasks[decider].expansion
        if expansion and (apart := [each for each in decision.skips if subject.tasks[each].expansion != expansion]):
            limits.append(f"which indexes of {listing(apart)} the mapped {decider} skips")
    below = {
        child
        for task_id in context.prover.model.loose
        for child in subject.topology.downstream[task_id]
        if subject.tasks[child].expansion != subject.tasks[task_id].expansion
    }
    if below := {each for each in below if subject.tasks[each].rule is not TriggerRule.ALL_SUCCESS}:
        limits.append(f"how indexes that end differently affect {listing(subject.topology.in_order(below))}")
    return limits


def _rank(finding: Finding) -> tuple[int, int]:
    return list(Severity).index(finding.severity), finding.where.line if finding.where else 0

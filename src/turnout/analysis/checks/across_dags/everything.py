"""All checks of one DAG against its project. They need no solver, and of other DAGs only the graphs."""

from turnout.analysis.checks.across_dags import alignment, cycles, targets
from turnout.analysis.checks.across_dags.project import Project
from turnout.analysis.checks.finding import CheckResult
from turnout.analysis.subject import Subject
from turnout.core.errors import listing

_CHECKS = (
    targets.unknown_dags,
    targets.unknown_tasks,
    targets.unknown_pools,
    targets.unknown_roles,
    targets.unproduced_assets,
    alignment.unaligned_sensors,
    cycles.waiting_cycles,
    cycles.asset_cycles,
)


def check(subject: Subject, project: Project) -> CheckResult:
    findings = tuple(finding for find in _CHECKS for finding in find(subject, project))
    unloaded = targets.unloaded_dags(subject, project)
    limit = f"the links to {listing(unloaded)}, which {'was' if len(unloaded) == 1 else 'were'} not loaded"
    return CheckResult(findings, not_analysed=(limit,) if unloaded else ())

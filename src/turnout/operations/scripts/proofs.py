"""For `turnout.testing`: proving a team's rule, and checking a DAG."""

from turnout.analysis.assertions import verdict
from turnout.analysis.checks.across_dags.project import Project
from turnout.analysis.scenario import Scenario
from turnout.analysis.subject import Subject
from turnout.operations.dags import checks
from turnout.runner.ipc.script_protocol import Check, Prove


def handle(request: Prove | Check) -> object:
    subject = Subject(request.graph, request.facts)
    # A test's DAG may be one of several in its file, so every command names it.
    if isinstance(request, Check):
        alone = checks.check_dag(request.file, subject, has_siblings=True)
        project = Project([request.graph], is_in_other_files=lambda _: True)
        checked = checks.in_project(alone, request.file, subject, lambda: project)
        return [(each.severity, checked.describe(each)) for each in checked.report.findings]

    def command(scenario: Scenario) -> str:
        return scenario.command(checks.display_path(request.path), request.graph.dag_id)

    return verdict.objection(subject, request.statement, request.given, command, always=request.always)

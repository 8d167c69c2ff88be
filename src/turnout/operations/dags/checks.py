"""Running the checks on a DAG, and presenting the findings as data."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from turnout import dag_folder
from turnout.analysis.checks import everything
from turnout.analysis.checks.across_dags.project import Project
from turnout.analysis.checks.finding import CheckResult, Code, Finding
from turnout.analysis.checks.ignore_comments import IgnoreComments
from turnout.analysis.scenario import Scenario
from turnout.analysis.subject import Subject
from turnout.core.errors import UserError, listing
from turnout.core.graph import Graph
from turnout.core.records import DagFile

_ALONG = {
    Code.FAILURE_HIDDEN: "Also hidden",
    **dict.fromkeys([Code.IGNORED_ARGUMENT, Code.VERSION_DIFFERENCE, Code.UNKNOWN_NAME, Code.NOT_UPSTREAM], "Also"),
    **dict.fromkeys([Code.UNKNOWN_TARGET, Code.SENSOR_NEVER_ALIGNED], "Also"),
}


def may_define_dags(path: Path) -> bool:
    """A pre-commit hook passes every changed Python file. This rejects those that a folder scan would not import."""
    return not path.is_file() or (dag_folder.mentions_dags(path) and not dag_folder.is_ignored(path))


def check_dag(file: DagFile, subject: Subject, *, has_siblings: bool) -> "CheckedDag":
    return CheckedDag(file.path, subject.graph, everything.check(subject, _comments(file)), has_siblings)


def in_project(checked: "CheckedDag", file: DagFile, subject: Subject, project: Callable[[], Project]) -> "CheckedDag":
    """Adds the findings that depend on other DAGs. The project is asked for only if there can be any."""
    if not subject.looks_outside:
        return checked
    return replace(checked, report=everything.in_project(checked.report, subject, project(), _comments(file)))


def _comments(file: DagFile) -> IgnoreComments:
    def text_of(path: str) -> str:
        try:
            return file.text if path == file.path else dag_folder.read(path).text
        except UserError:
            return ""

    return IgnoreComments(text_of)


@dataclass(frozen=True)
class CheckedDag:
    """A DAG with what the checks found in it."""

    path: str
    graph: Graph
    report: CheckResult
    # Whether the DAG's file defines other DAGs too, so that a suggested command must name this one.
    has_siblings: bool

    def as_data(self) -> dict[str, object]:
        return {
            "dag_id": self.graph.dag_id,
            "file": self.path,
            "never_runs": list(self.report.never_runs),
            "findings": [self._finding_as_data(each) for each in self.report.findings],
            "not_analysed": list(self.report.not_analysed),
        }

    def place(self, finding: Finding) -> tuple[str, int]:
        return (finding.where.file, finding.where.line) if finding.where else (self.path, 1)

    def command(self, scenario: Scenario | None) -> str | None:
        dag_id = self.graph.dag_id if self.has_siblings else None
        return scenario.command(display_path(self.path), dag_id) if scenario else None

    def describe(self, finding: Finding, styled: Callable[[str], str] = str) -> str:
        (path, line), label = self.place(finding), styled(f"{finding.severity}[{finding.code}]")
        return "\n  ".join([f"{display_path(path)}:{line}: {label} in {self.graph.dag_id}", *self.details(finding)])

    def details(self, finding: Finding) -> Iterator[str]:
        yield finding.message
        if finding.takes_along:
            yield f"{_ALONG.get(finding.code, 'Takes along')}: {listing(finding.takes_along, most=6)}"
        if finding.scenario:
            yield f"See it: {self.command(finding.scenario)}"
        if finding.contrast:
            yield f"Compare: {self.command(finding.contrast)}"
        if finding.fix:
            yield f"Fix: {finding.fix}."

    def _finding_as_data(self, finding: Finding) -> dict[str, object]:
        path, line = self.place(finding)
        return {
            "code": finding.code,
            "severity": finding.severity,
            "task_id": finding.task_id,
            "message": finding.message,
            "file": path,
            "line": line,
            "takes_along": list(finding.takes_along),
            "scenario": self.command(finding.scenario),
            "contrast": self.command(finding.contrast),
            "fix": finding.fix,
        }


def without_repeats(checked: Iterable[CheckedDag]) -> list[CheckedDag]:
    """Keeps a finding about a helper module only for the first DAG that imports that module."""
    first: dict[Finding, CheckedDag] = {}

    def is_first(finding: Finding, dag: CheckedDag) -> bool:
        return finding.code is not Code.UNAVAILABLE_NAME or first.setdefault(finding, dag) is dag

    return [
        replace(dag, report=replace(dag.report, findings=tuple(f for f in dag.report.findings if is_first(f, dag))))
        for dag in checked
    ]


def display_path(path: str) -> str:
    """Makes a path under the working directory relative, in a form that cannot be mistaken for an option."""
    if not Path(path).is_relative_to(Path.cwd()):
        return path
    relative = os.path.relpath(path)
    return os.path.join(".", relative) if relative.startswith("-") else relative

"""Checking the DAGs of files, and saying what was found: for people, for programs and for GitHub."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from turnout import dag_folder
from turnout.analysis.checks import everything
from turnout.analysis.checks.finding import Code, Finding, Report, Severity
from turnout.analysis.checks.silencing import Silencer
from turnout.analysis.scenario import Scenario
from turnout.analysis.subject import Subject
from turnout.core.errors import Refusal, listing
from turnout.core.graph import Graph
from turnout.core.records import DagFile

_COLORS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
_ALONG = {Code.FAILURE_HIDDEN: "Also hidden", Code.IGNORED_ARGUMENT: "Also", Code.VERSION_DIFFERENCE: "Also"}


def may_define_dags(path: Path) -> bool:
    """A hook is handed every Python file that changed. Those that a scan would not import are left alone."""
    return not path.is_file() or (dag_folder.mentions_dags(path) and not dag_folder.is_ignored(path))


def check_dag(file: DagFile, subject: Subject, *, has_siblings: bool) -> "Checked":
    def text_of(path: str) -> str:
        try:
            return file.text if path == file.path else dag_folder.read(path).text
        except Refusal:
            return ""

    return Checked(file.path, subject.graph, everything.check(subject, Silencer(text_of)), has_siblings)


def before_run(file: DagFile, subject: Subject, *, has_siblings: bool) -> list[str]:
    """The errors and warnings, described. Notes would be the same on every run, and are left to `check`."""
    checked = check_dag(file, subject, has_siblings=has_siblings)
    return [checked.describe(each) for each in checked.report.findings if each.severity is not Severity.NOTE]


@dataclass(frozen=True)
class Checked:
    path: str
    graph: Graph
    report: Report
    # Whether its file has other DAGs, so that a command must name this one.
    has_siblings: bool

    def as_data(self) -> dict[str, object]:
        return {
            "dag_id": self.graph.dag_id,
            "file": self.path,
            "never_runs": list(self.report.never_runs),
            "findings": [self._finding_as_data(each) for each in self.report.findings],
            "not_analysed": list(self.report.not_analysed),
        }

    def describe(self, finding: Finding) -> str:
        path, line = self._place(finding)
        label = click.style(f"{finding.severity}[{finding.code}]", fg=_COLORS[finding.severity], bold=True)
        return "\n  ".join([f"{nearby(path)}:{line}: {label} in {self.graph.dag_id}", *self._details(finding)])

    def annotation(self, finding: Finding) -> str:
        path, line = self._place(finding)
        level = "notice" if finding.severity is Severity.NOTE else finding.severity.value
        title = f"{finding.code} in {self.graph.dag_id}"
        return github_annotation(level, "\n".join(self._details(finding)), file=nearby(path), line=line, title=title)

    def _place(self, finding: Finding) -> tuple[str, int]:
        return (finding.where.file, finding.where.line) if finding.where else (self.path, 1)

    def _command(self, scenario: Scenario | None) -> str | None:
        dag_id = self.graph.dag_id if self.has_siblings else None
        return scenario.command(nearby(self.path), dag_id) if scenario else None

    def _details(self, finding: Finding) -> Iterator[str]:
        yield finding.message
        if finding.takes_along:
            yield f"{_ALONG.get(finding.code, 'Takes along')}: {listing(finding.takes_along, most=6)}"
        if finding.scenario:
            yield f"See it: {self._command(finding.scenario)}"
        if finding.contrast:
            yield f"Compare: {self._command(finding.contrast)}"
        if finding.fix:
            yield f"Fix: {finding.fix}."

    def _finding_as_data(self, finding: Finding) -> dict[str, object]:
        path, line = self._place(finding)
        return {
            "code": finding.code,
            "severity": finding.severity,
            "task_id": finding.task_id,
            "message": finding.message,
            "file": path,
            "line": line,
            "takes_along": list(finding.takes_along),
            "scenario": self._command(finding.scenario),
            "contrast": self._command(finding.contrast),
            "fix": finding.fix,
        }


def summary(checked: Sequence[Checked], unloadable: int) -> str:
    counts = Counter(finding.severity for each in checked for finding in each.report.findings)
    parts = [_counted(counts[severity], severity) for severity in Severity if counts[severity]]
    parts += [f"{_counted(unloadable, 'file')} that did not load"] if unloadable else []
    tasks = _counted(sum(len(each.graph.tasks) for each in checked), "task")
    what = checked[0].graph.dag_id if len(checked) == 1 else _counted(len(checked), "DAG")
    limits = [limit for each in checked for limit in each.report.not_analysed]
    caveat = f" Not analysed: {'; '.join(limits[:3])}{'; more in --json' * (len(limits) > 3)}." if limits else ""
    return f"Checked {what} ({tasks}): {listing(parts) or 'no problems'}.{caveat}"


def severities(checked: Iterable[Checked]) -> set[Severity]:
    return {finding.severity for each in checked for finding in each.report.findings}


def nearby(path: str) -> str:
    """Relative to the working directory if it is under it, and never to be taken for an option."""
    if not Path(path).is_relative_to(Path.cwd()):
        return path
    relative = os.path.relpath(path)
    return os.path.join(".", relative) if relative.startswith("-") else relative


def github_annotation(level: str, message: str, **properties: object) -> str:
    def escaped(value: object, special: str) -> str:
        return "".join(f"%{ord(each):02X}" if each in special else each for each in str(value))

    in_message = "%\r\n"
    listed = ",".join(f"{name}={escaped(value, in_message + ':,')}" for name, value in properties.items())
    return f"::{level} {listed}::{escaped(message, in_message)}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

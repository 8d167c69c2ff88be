"""What `check` found, as text for a terminal and as annotations for GitHub."""

from collections import Counter
from collections.abc import Iterator, Sequence

import click

from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.subject import Subject
from turnout.core.errors import listing
from turnout.core.graph import Graph
from turnout.core.records import DagFile
from turnout.operations.admin import plugins
from turnout.operations.dags import projects
from turnout.operations.dags.checks import CheckedDag, check_dag, display_path, in_project
from turnout.operations.workspace import Workspace

_COLORS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
_ALONG = {
    Code.FAILURE_HIDDEN: "Also hidden",
    **dict.fromkeys([Code.IGNORED_ARGUMENT, Code.VERSION_DIFFERENCE, Code.UNKNOWN_NAME, Code.NOT_UPSTREAM], "Also"),
    **dict.fromkeys([Code.UNKNOWN_TARGET, Code.SENSOR_NEVER_ALIGNED], "Also"),
}


def before_run(workspace: Workspace, file: DagFile, subject: Subject, of_file: Sequence[Graph]) -> list[str]:
    """Describes the errors and warnings. Notes would be the same on every run, so only `check` shows them."""
    checked = check_dag(file, subject, has_siblings=len(of_file) > 1)
    checked = in_project(checked, file, subject, lambda: projects.around_file(workspace.db, of_file))
    return [describe(checked, each) for each in checked.report.findings if each.severity is not Severity.NOTE]


def describe(checked: CheckedDag, finding: Finding) -> str:
    path, line = checked.place(finding)
    label = click.style(f"{finding.severity}[{finding.code}]", fg=_COLORS[finding.severity], bold=True)
    return "\n  ".join([f"{display_path(path)}:{line}: {label} in {checked.graph.dag_id}", *_details(checked, finding)])


def annotation(checked: CheckedDag, finding: Finding) -> str:
    path, line = checked.place(finding)
    level = "notice" if finding.severity is Severity.NOTE else finding.severity.value
    title, message = f"{finding.code} in {checked.graph.dag_id}", "\n".join(_details(checked, finding))
    return github_annotation(level, message, file=display_path(path), line=line, title=title)


def plugin_note(note: plugins.PluginNote, *, for_github: bool) -> str:
    if for_github:
        title = f"{plugins.CODE} in {note.plugin}"
        return github_annotation("notice", note.message, file=display_path(note.file), line=note.line, title=title)
    label = click.style(f"{Severity.NOTE}[{plugins.CODE}]", fg=_COLORS[Severity.NOTE], bold=True)
    return f"{display_path(note.file)}:{note.line}: {label} in {note.plugin}\n  {note.message}\n"


def _details(checked: CheckedDag, finding: Finding) -> Iterator[str]:
    yield finding.message
    if finding.takes_along:
        yield f"{_ALONG.get(finding.code, 'Takes along')}: {listing(finding.takes_along, most=6)}"
    if finding.scenario:
        yield f"See it: {checked.command(finding.scenario)}"
    if finding.contrast:
        yield f"Compare: {checked.command(finding.contrast)}"
    if finding.fix:
        yield f"Fix: {finding.fix}."


def summary(checked: Sequence[CheckedDag], unloadable: int, plugin_notes: int) -> str:
    counts = Counter(finding.severity for each in checked for finding in each.report.findings)
    counts[Severity.NOTE] += plugin_notes
    parts = [_counted(counts[severity], severity) for severity in Severity if counts[severity]]
    parts += [f"{_counted(unloadable, 'file')} that did not load"] if unloadable else []
    tasks = _counted(sum(len(each.graph.tasks) for each in checked), "task")
    what = checked[0].graph.dag_id if len(checked) == 1 else _counted(len(checked), "DAG")
    limits = [
        limit if len(checked) == 1 else f"in {each.graph.dag_id}, {limit}"
        for each in checked
        for limit in each.report.not_analysed
    ]
    caveat = f" Not analysed: {'; '.join(limits[:3])}{'; more in --json' * (len(limits) > 3)}." if limits else ""
    return f"Checked {what} ({tasks}): {listing(parts) or 'no problems'}.{caveat}"


def github_annotation(level: str, message: str, **properties: object) -> str:
    def escaped(value: object, special: str) -> str:
        return "".join(f"%{ord(each):02X}" if each in special else each for each in str(value))

    in_message = "%\r\n"
    listed = ",".join(f"{name}={escaped(value, in_message + ':,')}" for name, value in properties.items())
    return f"::{level} {listed}::{escaped(message, in_message)}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""What `check` found, as text for a terminal and as annotations for GitHub."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import click

from turnout.analysis.checks.finding import Finding, Severity
from turnout.analysis.subject import Subject
from turnout.cli.render import output
from turnout.core.errors import listing
from turnout.core.graph import Graph
from turnout.core.records import DagFile
from turnout.operations.admin import plugins
from turnout.operations.dags import projects
from turnout.operations.dags.checks import CheckedDag, check_dag, display_path, in_project
from turnout.operations.workspace import Workspace

_COLORS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}


def before_run(workspace: Workspace, file: DagFile, subject: Subject, of_file: Sequence[Graph]) -> list[str]:
    """Describes the errors and warnings. Notes would be the same on every run, so only `check` shows them."""
    checked = check_dag(file, subject, has_siblings=len(of_file) > 1)
    checked = in_project(checked, file, subject, lambda: projects.around_file(workspace.db, of_file))
    return [describe(checked, each) for each in checked.report.findings if each.severity is not Severity.NOTE]


def describe(checked: CheckedDag, finding: Finding) -> str:
    return checked.describe(finding, partial(click.style, fg=_COLORS[finding.severity], bold=True))


def annotation(checked: CheckedDag, finding: Finding) -> str:
    path, line = checked.place(finding)
    level = "notice" if finding.severity is Severity.NOTE else finding.severity.value
    title, message = f"{finding.code} in {checked.graph.dag_id}", "\n".join(checked.details(finding))
    return github_annotation(level, message, file=display_path(path), line=line, title=title)


def plugin_note(note: plugins.PluginNote, *, for_github: bool) -> str:
    if for_github:
        title = f"{plugins.CODE} in {note.plugin}"
        return github_annotation("notice", note.message, file=display_path(note.file), line=note.line, title=title)
    label = click.style(f"{Severity.NOTE}[{plugins.CODE}]", fg=_COLORS[Severity.NOTE], bold=True)
    return f"{display_path(note.file)}:{note.line}: {label} in {note.plugin}\n  {note.message}\n"


def summary(checked: Sequence[CheckedDag], unloadable: int, plugin_notes: int) -> str:
    counts = Counter(finding.severity for each in checked for finding in each.report.findings)
    counts[Severity.NOTE] += plugin_notes
    parts = [counted(counts[severity], severity) for severity in Severity if counts[severity]]
    parts += [f"{counted(unloadable, 'file')} that did not load"] if unloadable else []
    tasks = counted(sum(len(each.graph.tasks) for each in checked), "task")
    what = checked[0].graph.dag_id if len(checked) == 1 else counted(len(checked), "DAG")
    limits = caveat({each.graph.dag_id: each.report.not_analysed for each in checked})
    return f"Checked {what} ({tasks}): {listing(parts) or 'no problems'}.{limits}"


def caveat(by_dag: Mapping[str, Sequence[str]]) -> str:
    limits = [each if len(by_dag) == 1 else f"in {dag_id}, {each}" for dag_id in by_dag for each in by_dag[dag_id]]
    return f" Not analysed: {'; '.join(limits[:3])}{'; more in --json' * (len(limits) > 3)}." if limits else ""


def show_import_error(path: str, error: str, *, for_github: bool) -> None:
    if for_github:
        line = found[1] if (found := re.search(rf"{re.escape(path)}:(\d+)", error)) else 1
        click.echo(github_annotation("error", error, file=display_path(path), line=line))
    else:
        output.note(f"{error}\n")


def github_annotation(level: str, message: str, **properties: object) -> str:
    def escaped(value: object, special: str) -> str:
        return "".join(f"%{ord(each):02X}" if each in special else each for each in str(value))

    in_message = "%\r\n"
    listed = ",".join(f"{name}={escaped(value, in_message + ':,')}" for name, value in properties.items())
    return f"::{level} {listed}::{escaped(message, in_message)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

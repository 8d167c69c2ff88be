"""`turnout check`."""

import json
import sys
from pathlib import Path

import click

from turnout.analysis.checks.finding import Severity
from turnout.analysis.subject import Subject
from turnout.cli import options
from turnout.cli.render import findings, output
from turnout.core.errors import listing
from turnout.operations.admin import plugins
from turnout.operations.dags import checks, projects, sources
from turnout.operations.workspace import Workspace


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--format", "form", type=click.Choice(["text", "json", "github"]), default="text")
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@click.option("--only-dag-files", is_flag=True, help="Pass over named files that do not mention DAGs, as in a folder.")
def check(paths: tuple[Path, ...], as_json: bool, form: str, strict: bool, only_dag_files: bool) -> None:
    """Find what can go wrong in any run of the DAGs in these files and folders, by default every source.

    No task is run. Exits with 1 if there are errors, and with 2 if a file does not load.
    """
    with options.exit_on_user_error(2):
        with Workspace(inspect=True) as workspace:
            roots, of_sources = (list(paths), {}) if paths else sources.roots(workspace)
            results = workspace.read(filter(checks.may_define_dags, roots) if only_dag_files else roots)
            survey = plugins.PluginSurvey((), {}) if only_dag_files else plugins.survey(workspace)
            errors = of_sources | survey.errors
            errors |= {each.file.path: error for each in results if (error := each.loaded.import_error)}
            project = projects.of_files(workspace, paths, results, is_intact=not errors)
        checked = [
            checks.in_project(alone, each.file, subject, lambda: project)
            for each in results
            for graph in each.loaded.graphs
            for subject in [Subject.among(each.loaded.facts, graph)]
            for alone in [checks.check_dag(each.file, subject, has_siblings=len(each.loaded.graphs) > 1)]
        ]
        if not (checked or errors or only_dag_files or as_json or form == "json"):
            output.note(f"There is no DAG in {listing([str(path) for path in roots])}.")
    if as_json or form == "json":
        failures = [{"file": path, "error": error} for path, error in errors.items()]
        notes = [{"code": plugins.CODE, "severity": Severity.NOTE, **note._asdict()} for note in survey.notes]
        dags = [each.as_data() for each in checked]
        click.echo(json.dumps({"dags": dags, "import_errors": failures} | ({"plugins": notes} if notes else {})))
    else:
        _show(checks.without_repeats(checked), errors, survey.notes, for_github=form == "github")
    failing = {Severity.ERROR, Severity.WARNING} if strict else {Severity.ERROR}
    found = {finding.severity for each in checked for finding in each.report.findings}
    sys.exit(2 if errors else 1 if failing & found else 0)


def _show(
    checked: list[checks.CheckedDag], errors: dict[str, str], notes: list[plugins.PluginNote], *, for_github: bool
) -> None:
    for path, error in errors.items():
        findings.show_import_error(path, error, for_github=for_github)
    for each in checked:
        for finding in each.report.findings:
            click.echo(findings.annotation(each, finding) if for_github else f"{findings.describe(each, finding)}\n")
    for note in notes:
        click.echo(findings.plugin_note(note, for_github=for_github))
    click.echo(findings.summary(checked, len(errors), len(notes)))

"""`turnout diff`."""

import json
import sys
from collections.abc import Iterator

import click

from turnout.analysis.diff.change import Change
from turnout.cli import options
from turnout.cli.render import findings, output
from turnout.core.errors import listing
from turnout.operations.dags import differences
from turnout.operations.dags.checks import display_path
from turnout.operations.dags.differences import ComparedDag, Comparison


@click.command()
@click.argument("old")
@click.argument("new")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--format", "form", type=click.Choice(["text", "json", "github"]), default="text")
def diff(old: str, new: str, as_json: bool, form: str) -> None:
    """Say how the DAGs of NEW behave differently from those of OLD.

    Each is a file, a folder, or a git revision such as main or main:dags. No task is run.
    Exits with 1 if an outcome changes, and with 2 if a file does not load.
    """
    with options.exit_on_user_error(2):
        found = differences.compare(old, new)
    for warning in found.warnings:
        output.note(warning)
    if as_json or form == "json":
        errors = [each._asdict() for each in found.errors]
        click.echo(json.dumps({"dags": [each.as_data() for each in found.dags], "import_errors": errors}))
    else:
        _show(found, for_github=form == "github")
    sys.exit(2 if found.errors else any(each.is_outcome for dag in found.dags for each in dag.difference.changes))


def _show(found: Comparison, *, for_github: bool) -> None:
    for side, file, error in found.errors:
        findings.show_import_error(file, f"In the {side} version: {error}", for_github=for_github)
    for dag in found.dags:
        for change in dag.difference.changes:
            (path, line), details = dag.place(change), list(_details(dag, change))
            if for_github:
                level, title = "warning" if change.is_outcome else "notice", f"{change.kind} in {dag.dag_id}"
                place = {"file": display_path(path), "line": line, "title": title}
                click.echo(findings.github_annotation(level, "\n".join(details), **place))
            else:
                word, color = ("outcome", "yellow") if change.is_outcome else ("note", "cyan")
                label = click.style(f"{word}[{change.kind}]", fg=color, bold=True)
                click.echo("\n  ".join([f"{display_path(path)}:{line}: {label} in {dag.dag_id}", *details]) + "\n")
    click.echo(_summary(found))


def _details(dag: ComparedDag, change: Change) -> Iterator[str]:
    yield change.message
    if change.scenario and change.takes_along:
        yield f"Takes along: {listing(change.takes_along, most=6)}"
    if change.scenario:
        yield f"See it: {dag.command(change)}"


def _summary(found: Comparison) -> str:
    changes = [change for dag in found.dags for change in dag.difference.changes]
    outcomes = sum(change.is_outcome for change in changes)
    parts = [f"{findings.counted(outcomes, 'change')} of outcome" if outcomes else "no outcome changes"]
    parts += [findings.counted(len(changes) - outcomes, "note")] * (len(changes) > outcomes)
    parts += [f"{findings.counted(len(found.errors), 'file')} that did not load"] * bool(found.errors)
    what = found.dags[0].dag_id if len(found.dags) == 1 else findings.counted(len(found.dags), "DAG")
    caveat = findings.caveat({dag.dag_id: dag.difference.not_analysed for dag in found.dags})
    return f"Compared {what}: {listing(parts)}.{caveat}"

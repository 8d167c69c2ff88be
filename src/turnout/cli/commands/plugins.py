"""`turnout plugins`."""

import click

from turnout.cli import options
from turnout.cli.render import output
from turnout.operations.admin import plugins as operation
from turnout.operations.workspace import Workspace

_ALWAYS_SHOWN = {"name", "source", "macros", "timetables", "unused"}


@click.command()
@options.output
@options.verbose
def plugins(form: str) -> None:
    """List the plugins, with the parts that work and those that are not acted on."""
    with Workspace() as workspace:
        survey = operation.survey(workspace)
    output.note(*survey.errors.values())
    rows = survey.described()
    if form in ("table", "plain"):
        filled = {name for row in rows for name, value in row.items() if value}
        rows = [{name: row[name] for name in row if name in filled | _ALWAYS_SHOWN} for row in rows]
    output.show(rows, form)

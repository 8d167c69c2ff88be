"""`turnout plugins`."""

import click

from turnout.cli import options
from turnout.cli.render import output
from turnout.operations.admin import plugins as operation
from turnout.operations.workspace import Workspace


@click.command()
@options.output
@options.verbose
def plugins(form: str) -> None:
    """List the plugins, with the parts that work and those that are not acted on."""
    with Workspace() as workspace:
        survey = operation.survey(workspace)
    output.note(*survey.errors.values())
    rows = [
        {
            "name": each.name,
            "source": each.where and each.where.file,
            "macros": list(each.macros),
            "timetables": list(each.timetables),
            "unused": [each.idle_because] if each.idle_because else list(each.unused),
        }
        for each in survey.plugins
    ]
    output.show(rows, form)

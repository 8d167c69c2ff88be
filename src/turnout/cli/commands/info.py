"""`turnout info`."""

import click

from turnout.cli import options
from turnout.cli.render import output
from turnout.core.errors import UserError
from turnout.operations.admin import info as operation


@click.command()
@click.option("--anonymize", is_flag=True, help="Leave out your name and your home folder.")
@click.option("--file-io", is_flag=True, hidden=True)
@options.output
@options.verbose
def info(anonymize: bool, file_io: bool, form: str) -> None:
    """Show the versions, folders, database and providers in use, as for a bug report. No secret is shown."""
    if file_io:
        raise UserError("Turnout uploads nothing. Save the report instead: turnout info --anonymize > info.txt")
    sections = operation.describe(anonymize=anonymize)
    if form in ("json", "yaml"):
        output.show([{name: facts} for name, facts in sections.items()], form)
        return
    # In one table, every line would be as long as the PATH.
    for name, facts in sections.items():
        width = max(map(len, facts), default=0)
        click.echo("\n".join([name, *(f"  {key:<{width}} | {value}" for key, value in facts.items()), ""]))

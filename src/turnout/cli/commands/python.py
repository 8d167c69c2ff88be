"""`turnout python`."""

import itertools
import re

import click

from turnout import dag_sources, interpreters
from turnout.core.errors import UserError

_PYTHONS_ARGUMENTS = {"ignore_unknown_options": True, "allow_interspersed_args": False, "help_option_names": ["--help"]}


@click.command(context_settings=_PYTHONS_ARGUMENTS)
@click.option("--source", "source_name", metavar="NAME", help="Use this source's interpreter.")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def python(source_name: str | None, arguments: tuple[str, ...]) -> None:
    """Run the Python that runs your tasks, with Turnout as `airflow`. The arguments are Python's own.

    For a test suite: turnout python -m pytest
    """
    for option in itertools.takewhile(re.compile("-[^cm]").match, arguments):
        if found := re.match("-[bBdiOPqRsuvx]*([EIS])", option):
            raise UserError(f"With -{found[1]}, Python would not find Turnout. Leave it out.")
    source = dag_sources.chosen((source_name,))[0] if source_name else dag_sources.default()
    interpreters.python_command(source.interpreter, *arguments).execute()

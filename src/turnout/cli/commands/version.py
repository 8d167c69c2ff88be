"""`turnout version`."""

import click

from turnout import __version__


@click.command()
def version() -> None:
    """Print Turnout's version."""
    click.echo(__version__)

"""`turnout config ...`."""

import configparser
import sys

import click

from turnout import settings
from turnout.cli import groups, options
from turnout.cli.render import output
from turnout.core.errors import UserError, did_you_mean
from turnout.operations.admin import configuration


@click.group(cls=groups.Verbose)
def config() -> None:
    """Show the settings."""


@config.command("get-value")
@click.argument("section")
@click.argument("key")
def get_value(section: str, key: str) -> None:
    """Print one setting, even a secret one. If it is not set, print nothing."""
    section, key = section.lower(), key.lower()
    if (value := settings.lookup(section, key)) is not None:
        click.echo(value)
    else:
        # This is not an error, since scripts ask for settings that only Airflow has.
        hint = did_you_mean(f"{section} {key}", map(" ".join, settings.names()), closeness=0.8)
        output.note(f"[{section}] {key} is not set.{hint}")


@config.command("list")
@click.option("--section", help="Only this one.")
@click.option("-a", "--defaults", is_flag=True, help="The defaults, whatever is set.")
@options.accepted("--color")
@options.accepted("--hide-sensitive", is_flag=True)
def list_settings(section: str | None, defaults: bool) -> None:
    """Print the settings in force, in the form of airflow.cfg, with secrets hidden."""
    sections = configuration.defaults() if defaults else configuration.in_force()
    if section and section not in sections:
        raise UserError(f"There is no section {section!r}.{did_you_mean(section, sections)}")
    ini = configparser.ConfigParser(interpolation=None)
    ini.read_dict({section: sections[section]} if section else sections)
    ini.write(sys.stdout)

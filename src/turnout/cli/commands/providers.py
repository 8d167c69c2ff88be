"""`turnout providers ...`."""

from pathlib import Path

import click

from turnout.cli import groups, options
from turnout.cli.render import output
from turnout.operations.packages import placeholders
from turnout.operations.packages import providers as operations


@click.group(cls=groups.Suggesting)
def providers() -> None:
    """Install and list Airflow's provider packages."""


@providers.command("list")
@options.output
@options.verbose
def list_providers(form: str) -> None:
    """List the installed providers."""
    output.show([provider._asdict() for provider in operations.installed()], form)


@providers.command()
@click.argument("names", nargs=-1)
@click.option(
    "-r",
    "--requirement",
    "files",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Install what a requirements file lists, except Airflow.",
)
def install(names: tuple[str, ...], files: tuple[Path, ...]) -> None:
    """Install providers and other packages into Turnout's environment, without Airflow.

    Name a provider, such as postgres or 'amazon>=9', a package, such as astronomer-cosmos, a path or a URL.
    """
    if not names and not files:
        raise click.UsageError("Name a provider, such as postgres, or a requirements file with -r.")
    before = operations.installed()
    operations.install(names, files, notify=output.note)
    added = [f"Installed {each.package_name} {each.version}" for each in operations.installed() if each not in before]
    click.echo("\n".join(added) or "No provider had to be installed.")


@providers.command("remove-airflow")
def remove_airflow() -> None:
    """Uninstall real Airflow from Turnout's environment, and restore what it replaced. Providers stay."""
    found = placeholders.real()
    operations.remove_airflow(notify=output.note)
    click.echo("\n".join(f"Removed {name} {version}" for name, version in found.items()) or "Airflow was not there.")

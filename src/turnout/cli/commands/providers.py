"""`turnout providers ...`."""

from pathlib import Path

import click

from turnout.cli import groups, options, output
from turnout.operations import providers as operations
from turnout.operations.requirements import Requirements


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
    """Install providers, such as postgres or 'amazon>=9', into Turnout's environment, without Airflow."""
    if not names and not files:
        raise click.UsageError("Name a provider, such as postgres, or a requirements file with -r.")
    wanted = Requirements()
    for name in names:
        wanted.add_provider(name)
    for file in files:
        wanted.add_file(file)
    for note in wanted.notes:
        click.echo(note, err=True)
    before = operations.installed()
    if wanted.lines:
        operations.install(wanted)
    added = [f"Installed {each.package_name} {each.version}" for each in operations.installed() if each not in before]
    click.echo("\n".join(added) or "No provider had to be installed.")
    if version := operations.real_airflow():
        click.echo(
            f"Airflow {version} is in this environment too. `turnout` does not use it, "
            "but `python my_dag.py` and pytest import it in Turnout's place.",
            err=True,
        )

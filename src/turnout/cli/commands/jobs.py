"""`turnout jobs check`."""

import socket

import click

from turnout import settings
from turnout.cli import groups, options
from turnout.core.errors import Refusal
from turnout.scheduler import owners


@click.group(cls=groups.Suggesting)
def jobs() -> None:
    """Check on the scheduler."""


@jobs.command()
@click.option(
    "--job-type",
    type=click.Choice(["SchedulerJob", "TriggererJob", "DagProcessorJob"]),
    expose_value=False,
    help="The scheduler does the work of all three.",
)
@click.option("--hostname", help="Count only a scheduler on this machine.")
@options.accepted("--local", is_flag=True)
@options.accepted("--limit")
@options.accepted("--allow-multiple", is_flag=True)
@options.verbose
def check(hostname: str | None) -> None:
    """Exit with 0 if the scheduler is running, and with 1 if not."""
    # The full name is asked for last, since finding it can take a look-up in DNS.
    if hostname and hostname != socket.gethostname() and hostname != socket.getfqdn():
        raise Refusal(f"No alive jobs found. Only this machine, {socket.gethostname()}, can be checked from here.")
    if not owners.is_alive(owners.SCHEDULER):
        raise Refusal(f"No alive jobs found. No scheduler is running for {settings.home()}.")
    click.echo("Found one alive job.")

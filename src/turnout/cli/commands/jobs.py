"""`turnout jobs check`."""

import contextlib
import socket

import click

from turnout import settings
from turnout.cli import groups, options
from turnout.control import owners
from turnout.core.errors import UserError
from turnout.core.records import SCHEDULER
from turnout.operations.consumers import health as consumers
from turnout.operations.dags import health
from turnout.store.cluster import leases
from turnout.store.db import address
from turnout.store.db.database import Database


@click.group(cls=groups.Verbose)
def jobs() -> None:
    """Check on the scheduler."""


@jobs.command()
@click.option(
    "--job-type",
    type=click.Choice(["SchedulerJob", "TriggererJob", "DagProcessorJob"]),
    expose_value=False,
    help="The scheduler does the work of all three.",
)
@click.option("--hostname", help="Count only a scheduler on the machine of this name.")
@click.option("--local", is_flag=True, help="Count only a scheduler on this machine.")
@options.accepted("--limit")
@options.accepted("--allow-multiple", is_flag=True)
def check(hostname: str | None, local: bool) -> None:
    """Exit with 0 if a scheduler is running, and with 1 if there is none or it is frozen.

    What holds up single DAGs, or a consumer of events, is listed on standard error. The exit status is the same.
    """
    here = socket.gethostname()
    # The fully qualified name is tried last, since finding it can take a DNS look-up.
    if local or (hostname and hostname != here and hostname == socket.getfqdn()):
        hostname = here
    if address.postgres_url():
        with Database() as db:
            machines = {each.info.hostname for each in leases.find(db, SCHEDULER) if each.is_alive}
    elif owners.is_scheduler_healthy():
        machines = {here}
    elif owners.is_alive(SCHEDULER):
        raise UserError(
            f"No alive jobs found. The scheduler for {settings.home()} has been silent for over "
            f"{owners.SILENT_SECONDS} s. If it stays so, restart it: running tasks go on."
        )
    else:
        machines = set()
    if not machines or (hostname and hostname not in machines):
        where = f"on {hostname}" if hostname else f"for {settings.home()}"
        raise UserError(f"No alive jobs found. No scheduler is running {where}.")
    click.echo("Found one alive job.")
    with contextlib.suppress(UserError), Database() as db:
        for problem in health.find_problems(db):
            click.echo(f"{problem.dag_id}: {problem.message}", err=True)
        for consumer in consumers.of_all(db):
            if consumer.problem:
                click.echo(f"The consumer {consumer.name}: {consumer.problem}", err=True)

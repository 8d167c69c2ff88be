"""`turnout triggerer`."""

import click

from turnout.cli import daemon, options


@click.command()
@daemon.service_options
@options.accepted("--capacity")
@options.accepted("--queues")
@options.accepted("-s", "--skip-serve-logs", is_flag=True)
@options.verbose
def triggerer(service: daemon.ServiceOptions) -> None:
    """Idle until stopped: the scheduler runs the triggers."""
    daemon.idle("triggerer", "runs the triggers of deferred tasks", service)

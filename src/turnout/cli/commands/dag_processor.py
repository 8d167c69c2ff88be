"""`turnout dag-processor`."""

import click

from turnout.cli import daemon, options


@click.command()
@click.option("-n", "--num-runs", type=int, default=-1, help="If above 0, exit at once.")
@daemon.service_options
@options.bundle
@options.accepted("-S", "--subdir")
@options.verbose
def dag_processor(num_runs: int, service: daemon.ServiceOptions) -> None:
    """Idle until stopped: the scheduler reads the DAG files."""
    daemon.idle("dag-processor", "reads the DAG files", service, stays=num_runs <= 0)

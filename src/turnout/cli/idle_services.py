"""Services of Airflow's whose work the scheduler does. They exist for the service files that start them."""

import signal

import click

from turnout.cli import daemon

_STOPS = {signal.SIGINT, signal.SIGTERM}


def idle(name: str, work: str, service: daemon.ServiceOptions, *, stays: bool = True) -> None:
    # From before the pid file exists, so that a signal sent as soon as it does still ends in its removal.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    with daemon.running(name, service):
        message = f"`turnout scheduler` {work}, so {name} has nothing to do, and you can stop starting it."
        if service.log_file:
            with service.log_file.open("a") as log:
                click.echo(message, log)
        else:
            click.echo(message, err=True)
        if stays:
            signal.sigwait(_STOPS)

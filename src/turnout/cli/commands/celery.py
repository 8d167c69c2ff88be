"""`turnout celery worker` and `stop`."""

import logging
import os
import signal
import socket
from pathlib import Path

import click

from turnout import interpreters, settings
from turnout.cli import daemon, groups, options
from turnout.core.errors import UserError
from turnout.core.lease_info import WorkerInfo
from turnout.operations.workspace import handle_slow
from turnout.store.db import address
from turnout.store.db.database import Database
from turnout.task_api import handlers


@click.group(cls=groups.Suggesting)
def celery() -> None:
    """Run tasks for schedulers on other machines."""


@celery.command()
@click.option("-q", "--queues", help="Separated by commas. By default, [operators] default_queue.")
@click.option("-c", "--concurrency", type=click.IntRange(min=1), help="By default, [celery] worker_concurrency.")
@click.option("-H", "--celery-hostname", help="Its name in reasons and logs. By default, celery@ and the machine's.")
@daemon.service_options
@options.accepted("-a", "--autoscale")
@options.accepted("-s", "--skip-serve-logs", is_flag=True)
@options.accepted("-u", "--umask")
@options.accepted("--without-gossip", is_flag=True)
@options.accepted("--without-mingle", is_flag=True)
@options.verbose
def worker(
    queues: str | None, concurrency: int | None, celery_hostname: str | None, service: daemon.ServiceOptions
) -> None:
    """Take tasks from the queues, and run each in its own process.

    On SIGTERM it takes no more, and waits for those that are running. A second signal stops them.
    """
    interpreters.check(interpreters.default())
    if not address.postgres_url():
        raise UserError("Workers need PostgreSQL. Set [database] sql_alchemy_conn, as for the scheduler.")
    # This import raises a clear error if Celery is not installed.
    import turnout.executors.remote.celery  # noqa: F401

    # isort: split
    from celery.utils.nodenames import default_nodename, host_format

    from turnout.worker.daemon import Worker

    names = [name.strip() for name in (queues or settings.text("operators", "default_queue")).split(",")]
    hostname = host_format(default_nodename(celery_hostname or socket.gethostname()))
    slots = concurrency or settings.integer("celery", "worker_concurrency")
    info = WorkerInfo(hostname, tuple(filter(None, names)), slots)
    with daemon.running("worker", service):
        daemon.log_to(service.log_file, {"turnout": settings.log_level(), "celery": logging.WARNING})
        daemon.warn_of_settings(log := logging.getLogger("turnout.worker"))
        daemon.await_database(log)
        with Database() as db:
            Worker(db, handlers.for_database(db, handle_slow), info).serve()


@celery.command()
@click.option("--pid", "pid_file", type=click.Path(path_type=Path), help="As given to the worker.")
@options.verbose
def stop(pid_file: Path | None) -> None:
    """Have a worker that was started with --daemon or --pid finish its tasks and exit."""
    pid_file = pid_file or daemon.default_pid_file("worker")
    try:
        if (pid := int(pid_file.read_text())) <= 0:
            raise ValueError(f"{pid} is no process")
        os.kill(pid, signal.SIGTERM)
    except (OSError, ValueError) as error:
        raise UserError(f"No worker could be stopped by way of {pid_file}: {error}.") from None


@celery.command(hidden=True, context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def flower() -> None:
    raise UserError("Turnout has no Flower: Celery only carries its messages. For tasks, see: turnout api-server")

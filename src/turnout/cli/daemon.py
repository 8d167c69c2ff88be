"""What Airflow's long-running commands share: going into the background, logging, and a file with the process id."""

import functools
import gc
import json
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import click

from turnout import settings
from turnout.core.errors import UserError

_FILE = click.Path(path_type=Path, dir_okay=False)
_STOPS = {signal.SIGINT, signal.SIGTERM}
# What a line is about, if it is logged with these in `extra`.
_ABOUT = ("dag_id", "run_id", "task_id", "map_index", "try_number", "state")


class ServiceOptions(NamedTuple):
    daemon: bool
    pid: Path | None
    stdout: Path | None
    stderr: Path | None
    log_file: Path | None


def service_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them to the command as one argument, `service`."""

    @click.option("-D", "--daemon", is_flag=True, help="Go into the background.")
    @click.option("--pid", type=_FILE, help="Write the process id to this file.")
    @click.option("--stdout", type=_FILE, help="With --daemon, the file for standard output.")
    @click.option("--stderr", type=_FILE, help="With --daemon, the file for standard error.")
    @click.option("-l", "--log-file", type=_FILE, help="Log to this file, and not to standard output.")
    @functools.wraps(command)
    def gathered(**arguments: Any) -> None:
        command(service=ServiceOptions(*(arguments.pop(name) for name in ServiceOptions._fields)), **arguments)

    return gathered


def default_pid_file(name: str) -> Path:
    return settings.home() / f"turnout-{name}.pid"


class _JsonFormatter(logging.Formatter):
    """One object a line, with the keys that Airflow's have."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "timestamp": f"{datetime.fromtimestamp(record.created, UTC):%FT%T.%f}Z",
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            "logger": record.name,
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry | {name: vars(record)[name] for name in _ABOUT if name in vars(record)})


def log_to(file: Path | None, levels: dict[str, int]) -> None:
    handler = logging.FileHandler(file) if file else logging.StreamHandler(sys.stdout)
    handler.setFormatter(formatter := logging.Formatter("[%(asctime)s] %(levelname)s - %(message)s", "%F %T"))
    formatter.converter = time.gmtime
    if as_json := settings.flag("logging", "json_logs"):
        handler.setFormatter(_JsonFormatter())
        # Otherwise the warnings of libraries would come as plain text.
        logging.root.addHandler(handler)
        logging.captureWarnings(True)
    for name, level in levels.items():
        if not as_json:
            logging.getLogger(name).addHandler(handler)
        logging.getLogger(name).setLevel(level)


def announce(log: logging.Logger, text: str) -> None:
    """Prints a line that people and scripts look for, whatever the level of the log."""
    if settings.flag("logging", "json_logs"):
        text = _JsonFormatter().format(log.makeRecord(log.name, logging.INFO, "", 0, text, (), None))
    click.echo(text)


def warn_of_settings(log: logging.Logger) -> None:
    from turnout.scheduler import ignored_settings

    # It is logged at the level of the log if that is higher, so that no setting can hide it.
    level = max(logging.WARNING, log.getEffectiveLevel())
    for warning in ignored_settings.warnings(foreground=False):
        log.log(level, "%s", warning)


@contextmanager
def running(name: str, service: ServiceOptions) -> Iterator[None]:
    pid_file = service.pid or (default_pid_file(name) if service.daemon else None)
    settings.made_home()
    try:
        # The pid file comes last, so that an error leaves no empty one behind.
        for file in filter(None, (service.log_file, service.stdout, service.stderr, pid_file)):
            file.touch()
        if service.daemon:
            assert pid_file is not None
            _detach(name, service, pid_file)
        elif pid_file:
            pid_file.write_text(f"{os.getpid()}\n")
    except OSError as error:
        raise UserError(f"{error.filename} cannot be written: {error.strerror}.") from None
    resume_garbage_collection()
    try:
        yield
    finally:
        if pid_file:
            pid_file.unlink(missing_ok=True)


def await_database(log: logging.Logger, *, has_worked: bool = False) -> None:
    """A service may start before PostgreSQL does. SIGTERM ends the wait, and the service."""
    from turnout.operations.admin import maintenance

    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        maintenance.await_database(functools.partial(log.error, "%s"), has_worked=has_worked)
    finally:
        signal.signal(signal.SIGTERM, before)


def idle(name: str, work: str, service: ServiceOptions, *, stays: bool = True) -> None:
    """For a service of Airflow's whose work the scheduler does. It exists for the service files that start it."""
    # Signals are blocked before the pid file exists, so that even an immediate one leads to the file's removal.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    with running(name, service):
        message = f"`turnout scheduler` {work}, so {name} has nothing to do, and you can stop starting it."
        if service.log_file:
            with service.log_file.open("a") as log:
                click.echo(message, log)
        else:
            click.echo(message, err=True)
        if stays:
            signal.sigwait(_STOPS)


def resume_garbage_collection() -> None:
    """Commands put off garbage collection, which a service cannot afford. Its imports are frozen out of the search."""
    gc.freeze()
    gc.set_threshold(2000)


def _detach(name: str, service: ServiceOptions, pid_file: Path) -> None:
    outputs = [
        service.stdout or settings.home() / f"turnout-{name}.out",
        service.stderr or settings.home() / f"turnout-{name}.err",
    ]
    streams = [os.open(os.devnull, os.O_RDONLY)]
    streams += [os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666) for path in outputs]
    if pid := os.fork():
        # The parent writes the file before it exits, so that a script can read it at once.
        pid_file.write_text(f"{pid}\n")
        os._exit(0)
    os.setsid()
    for standard, stream in enumerate(streams):
        os.dup2(stream, standard)
        os.close(stream)

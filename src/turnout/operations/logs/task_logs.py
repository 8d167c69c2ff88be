"""Opening the log of a try. Nothing else knows where logs are kept."""

import os
import stat
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from turnout import settings
from turnout.core.errors import NotFound
from turnout.core.log_names import log_name
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey
from turnout.store.db import address
from turnout.store.db.database import Database


def open_log(run: RunRecord, key: TaskKey, try_number: int, db: Database | None = None) -> BinaryIO:
    """The file is seekable, and may still be growing. It may use `db` until it is closed."""
    name = log_name(run.dag_id, run.run_id, key, try_number)
    folder = settings.path("logging", "base_log_folder")
    # With PostgreSQL, the file here may hold only a part of the log.
    if address.postgres_url() or not (folder / name).exists():
        from turnout.operations.logs import shipped_logs

        if shipped := shipped_logs.open_log(run.id, name, db):
            return shipped
    if not (folder / name).exists() and (linked := _in_airflow(run, key, try_number, db)):
        return linked
    return _open_file(folder, name)


def _in_airflow(run: RunRecord, key: TaskKey, try_number: int, db: Database | None) -> BinaryIO | None:
    """The log of an imported try stays where Airflow wrote it."""
    if not settings.text("turnout", "airflow_log_folder"):
        return None
    from turnout.operations.logs import airflow_logs

    with nullcontext(db) if db else Database() as database:
        if not (name := airflow_logs.name_of(database, run, key, try_number)):
            return None
    folder, remote = (
        settings.path("turnout", "airflow_log_folder"),
        settings.text("turnout", "airflow_remote_log_folder"),
    )
    return (
        airflow_logs.open_remote(remote, name) if remote and not (folder / name).exists() else _open_file(folder, name)
    )


def _open_file(folder: Path, name: str) -> BinaryIO:
    path = folder / name
    # Tasks can write here, and so could leave a link to any file, or a pipe that never ends.
    real = os.path.realpath(path)
    if not real.startswith(os.path.join(os.path.realpath(folder), "")):
        raise NotFound(f"The log {path} is a link to a place outside the logs folder.")
    try:
        descriptor = os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        raise NotFound(f"The log {path} cannot be read: {error.strerror}.") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise NotFound(f"The log {path} is not a plain file.")
    return open(descriptor, "rb")

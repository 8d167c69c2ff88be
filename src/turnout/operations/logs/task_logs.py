"""Opening the log of a try. Nothing else knows where logs are kept."""

import os
import stat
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
    if address.postgres_url():
        from turnout.operations.logs import shipped_logs

        if shipped := shipped_logs.open_log(run.id, name, db):
            return shipped
    folder = settings.path("logging", "base_log_folder")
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

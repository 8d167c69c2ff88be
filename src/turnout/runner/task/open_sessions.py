"""Commits what a task or a callback has written to its session and left uncommitted.

Airflow stores a task's state through that same session, so code that forgets to commit works there.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from turnout.sdk import exceptions

_NO_FAILURE = (exceptions.AirflowSkipException, exceptions.AirflowRescheduleException, exceptions.TaskDeferred)


@contextmanager
def committing() -> Iterator[None]:
    """Commits at the end of the block. If the block fails, rolls back, since it may have made half of a change."""
    has_failed = False
    try:
        yield
    except BaseException as error:
        has_failed = bool(error.code) if isinstance(error, SystemExit) else not isinstance(error, _NO_FAILURE)
        raise
    finally:
        if sessions := sys.modules.get("turnout.sdk.orm.session"):
            sessions.end_transaction(commits=not has_failed)

"""Noticing a pooler that passes one session from client to client, as PgBouncer's transaction mode does."""

import select
from collections.abc import Callable
from contextlib import closing
from typing import Any

_ROUNDS = 4
_PATIENCE_SECONDS = 2


def is_pooled(driver: Any) -> bool:
    """A pooler makes up the process id that it gives to a new client."""
    return _process_id(driver, seconds=None) != int(driver.info.backend_pid)


def shares_sessions(driver: Any, connect: Callable[[], Any]) -> bool:
    """With sessions of their own, two clients each stay with one process of the server, and not with the same."""
    with closing(connect()) as other:
        ours, theirs = set(), set()
        for _ in range(_ROUNDS):
            ours |= {_process_id(driver, None), _process_id(driver, None)}
            # In session mode, a full pool keeps the second client waiting.
            if (process := _process_id(other, _PATIENCE_SECONDS)) is None:
                break
            theirs.add(process)
        return len(ours) > 1 or len(theirs) > 1 or ours == theirs


def _process_id(driver: Any, seconds: float | None) -> int | None:
    """It goes straight to libpq, which can wait with a limit, and leaves no prepared statement in a shared session."""
    connection, poll = driver.pgconn, select.poll()
    connection.send_query(b"SELECT pg_backend_pid()")
    poll.register(connection.socket, select.POLLIN)
    if not poll.poll(seconds and seconds * 1000):
        return None
    result, *_ = iter(connection.get_result, None)
    if not result.ntuples:
        raise driver.OperationalError(result.error_message.decode(errors="replace"))
    return int(result.get_value(0, 0))

"""Finding and waking owners through PostgreSQL, from any thread, and whatever transaction that thread is in."""

import contextlib
import threading
from collections.abc import Callable
from functools import cache

from turnout.store.cluster import leases
from turnout.store.db import address
from turnout.store.db.database import Database, DatabaseUnavailable

_lock = threading.Lock()
_connection = cache(Database)


def is_alive(owner: str) -> bool:
    return _call(lambda db: any(lease.is_alive for lease in leases.find(db, owner)))


def wake(owner: str) -> bool:
    def notify(db: Database) -> bool:
        leases.notify(db, owner)
        return True

    # The change itself is committed, and owners also poll.
    with contextlib.suppress(DatabaseUnavailable):
        return _call(notify) and is_alive(owner)
    return False


def _call(use: Callable[[Database], bool]) -> bool:
    with _lock:
        db = _connection(address.postgres_url())
        db.drop_if_stale()
        return use(db)

"""Makes a request harmless to repeat, as by a double click, a form that is sent again, or a client's retry."""

import hashlib
import time
from collections.abc import Callable

from turnout.control import owners
from turnout.core.records import SCHEDULER
from turnout.operations.actor import Actor
from turnout.store import users
from turnout.store.db.database import Database

_REMEMBERED_SECONDS = 7 * 86400


def once(actor: Actor, db: Database, key: str | None, request: object, make: Callable[[], str]) -> str:
    """Calls `make`, unless the user has sent this `request` with this `key` before. Returns what that call returned.

    A request that failed is not remembered, and nor is one without a key.
    """
    if not key:
        return make()
    digest, now = hashlib.sha256(ascii((actor.name, key, request)).encode()).hexdigest(), time.time()
    with db.transaction():
        if (made := users.made_by_request(db, digest, now)) is None:
            users.remember_request(db, digest, made := make(), now, now + _REMEMBERED_SECONDS)
    # The operation woke the scheduler inside the transaction, when it could not yet see the change.
    owners.wake(SCHEDULER)
    return made

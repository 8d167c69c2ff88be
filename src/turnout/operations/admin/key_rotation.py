"""Changing the key that secrets are encrypted with."""

from turnout.core.task_requests import SetVariable
from turnout.operations.admin import connections, variables
from turnout.secrets import keys
from turnout.store import connections as stored_connections
from turnout.store import variables as stored_variables
from turnout.store.across import actions
from turnout.store.db.database import Database


def rotate(db: Database) -> tuple[int, int]:
    """Encrypts every secret again: with the first key of [core] fernet_key if that is set, or else with a new key.

    Returns how many Variables and connections there are.
    """
    with db.transaction():
        all_variables, all_connections = variables.everything(db), connections.everything(db)
        if not keys.is_configured():
            keys.add_key()
        for variable in all_variables:
            stored_variables.put(db, SetVariable(*variable))
        for connection in all_connections:
            stored_connections.put(db, connection)
        actions.encrypt_again(db)
    if not keys.is_configured():
        # The transaction serves as a lock, since another rotation may be adding its key.
        with db.transaction():
            keys.forget_old_keys()
    return len(all_variables), len(all_connections)

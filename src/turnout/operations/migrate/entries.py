"""Importing Variables, connections, pools, roles and users. One that has been changed here is never overwritten."""

from collections import namedtuple
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from turnout.core.errors import UserError
from turnout.core.limits import Pool
from turnout.core.task_requests import SetVariable
from turnout.operations.migrate import accounts
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.report import Report
from turnout.secrets.connections import ConnectionRecord
from turnout.secrets.files import VariableRecord
from turnout.store import connections, imports, pools, stamps, users, variables
from turnout.store.access import roles
from turnout.store.db.database import Database


class _Kind(NamedTuple):
    plural: str
    get: Callable[[Database, str], object]
    put: Callable[[Database, Any], None]
    # By default it is made from the record, which will not do for a secret.
    stamp: Callable[[Database, str], str] | None = None

    def stamp_of(self, db: Database, name: str) -> str:
        return self.stamp(db, name) if self.stamp else stamps.of(self.get(db, name))


_VARIABLE = _Kind("Variables", variables.find, lambda db, it: variables.put(db, SetVariable(*it)), variables.stamp)
_CONNECTION = _Kind("connections", connections.get, connections.put, connections.stamp)
_POOL = _Kind("pools", pools.get, pools.put)
_ROLE = _Kind("roles", roles.get, roles.put)
# A stamp is made from a repr, and those that earlier imports stored must still match.
_StampedUser = namedtuple("UserRecord", ["username", "role", "password_hash"])  # type: ignore[name-match]


def _stamp_of_user(db: Database, name: str) -> str:
    user = users.get(db, name)
    return stamps.of(user and _StampedUser(name, ", ".join(user.roles), user.password_hash))


_USER = _Kind("users", users.get, users.put, _stamp_of_user)


class Entry(NamedTuple):
    kind: _Kind
    name: str
    record: object
    # Of its row in Airflow.
    stamp: str


def read(airflow: Installation, report: Report) -> list[Entry]:
    """All but the users. Raises if Airflow's key opens none of its secrets."""
    cipher = _Cipher(airflow, report)
    found = [*_variables(airflow, cipher), *_connections(airflow, cipher), *_pools(airflow)]
    cipher.require_right_key()
    return found + [Entry(_ROLE, role.name, role, stamps.of(role)) for role in accounts.read_roles(airflow, report)]


def read_users(airflow: Installation, report: Report) -> list[Entry]:
    return [Entry(_USER, user.username, user, stamp) for user, stamp in accounts.read(airflow, report)]


def store(db: Database, entries: list[Entry], report: Report) -> None:
    with db.transaction():
        earlier = {kind: imports.entries(db, kind.plural) for kind in (_VARIABLE, _CONNECTION, _POOL, _ROLE, _USER)}
        for entry in entries:
            then = earlier[entry.kind].pop(entry.name, None)
            if not then or then.theirs != entry.stamp:
                _store_one(db, entry, then, report)
        for kind, gone in earlier.items():
            for name, then in gone.items():
                _note_gone(db, kind, name, then, report)


def _store_one(db: Database, entry: Entry, then: imports.Stamps | None, report: Report) -> None:
    kind, name, record, theirs = entry
    if (here := kind.get(db, name)) != record:
        is_ours = kind.stamp_of(db, name) != then.ours if then else here is not None
        if is_ours:
            return report.leave(kind.plural, "Turnout has another value under that name, which is kept", name)
        kind.put(db, record)
        report.brought[kind.plural] += 1
    return imports.put_entry(db, kind.plural, name, imports.Stamps(theirs, kind.stamp_of(db, name)))


def _note_gone(db: Database, kind: _Kind, name: str, then: imports.Stamps, report: Report) -> None:
    """Someone who can no longer log in to Airflow must not get in here. All else may be in use by now, and stays."""
    imports.forget_entry(db, kind.plural, name)
    singular = kind.plural.removesuffix("s")
    if kind is _USER and kind.stamp_of(db, name) == then.ours:
        users.delete(db, name)
        report.remarks.append(f"Deleted the user {name}, who has no login to Airflow that can be imported.")
    elif kind.get(db, name):
        report.remarks.append(f"The {singular} {name} is gone from Airflow, and is kept here.")


class _Cipher:
    def __init__(self, airflow: Installation, report: Report) -> None:
        self._home, self._report = airflow.home, report
        self._opened = self._unopened = 0
        try:
            keys = list(map(Fernet, airflow.setting("core", "fernet_key").replace(",", " ").split()))
        except ValueError:
            raise UserError(f"[core] fernet_key of the Airflow in {self._home} is not a Fernet key.") from None
        self._keys = MultiFernet(keys) if keys else None

    def decrypted(self, kind: _Kind, name: str, *fields: tuple[str | None, bool | None]) -> list[str | None] | None:
        """Each field is a text, and whether that is encrypted. None if the entry has to be left."""
        try:
            return [self._decrypt(text) if text and is_encrypted else text for text, is_encrypted in fields]
        except InvalidToken:
            self._unopened += 1
            self._report.leave(kind.plural, "they were encrypted with a key that Airflow no longer has", name)
            return None

    def require_right_key(self) -> None:
        if self._unopened and not self._opened:
            raise UserError(
                f"[core] fernet_key of the Airflow in {self._home} {'is the wrong key' if self._keys else 'is empty'}: "
                f"none of its {self._unopened:,} encrypted Variables and connections can be read. If Airflow gets its "
                "key from AIRFLOW__CORE__FERNET_KEY, export that here too. Nothing was written."
            )

    def _decrypt(self, token: str) -> str:
        if not self._keys:
            raise InvalidToken
        text = self._keys.decrypt(token.encode()).decode()
        self._opened += 1
        return text


def _variables(airflow: Installation, cipher: _Cipher) -> Iterator[Entry]:
    query = 'SELECT "key", val, is_encrypted, description FROM variable WHERE "key" IS NOT NULL'
    for row in airflow.stream(tuple[str, str | None, bool | None, str | None], query):
        key, value, is_encrypted, description = row
        if plain := cipher.decrypted(_VARIABLE, key, (value, is_encrypted)):
            yield Entry(_VARIABLE, key, VariableRecord(key, plain[0] or "", description), stamps.of(row))


def _connections(airflow: Installation, cipher: _Cipher) -> Iterator[Entry]:
    query = """
        SELECT conn_id, conn_type, description, host, "schema", login, port, password, is_encrypted, extra,
            is_extra_encrypted
        FROM "connection"
    """
    for row in airflow.stream(tuple[Any, ...], query):
        if plain := cipher.decrypted(_CONNECTION, row[0], row[7:9], row[9:11]):
            record = ConnectionRecord(
                *row[:6], password=plain[0], port=row[6] if isinstance(row[6], int) else None, extra=plain[1]
            )  # type: ignore[misc]
            yield Entry(_CONNECTION, record.conn_id, record, stamps.of(row))


def _pools(airflow: Installation) -> Iterator[Entry]:
    query = f"SELECT pool, slots, description, {airflow.optional('slot_pool', 'include_deferred')} FROM slot_pool"
    query += " WHERE pool IS NOT NULL"
    for row in airflow.stream(tuple[str, int | None, str | None, bool | None], query):
        name, slots, description, include_deferred = row
        yield Entry(_POOL, name, Pool(name, slots or 0, description or "", bool(include_deferred)), stamps.of(row))

"""Making the users of the web server, and checking their passwords."""

import secrets
from collections.abc import Iterable
from functools import cache

import argon2

from turnout.core import errors
from turnout.core.errors import UserError, did_you_mean
from turnout.operations.access import roles
from turnout.operations.actor import Actor, UserRole
from turnout.operations.admin import airflow_passwords, names
from turnout.store import users
from turnout.store.access import identities, named_tokens
from turnout.store.db.database import Database
from turnout.store.users import UserRecord

FIRST_USER = "admin"
_NO_PASSWORD = "none:"

_hasher = argon2.PasswordHasher()


def create(actor: Actor, db: Database, username: str, password: str, *role_names: str) -> None:
    names.check(username, "user")
    password_hash = hashed(password)
    with db.transaction():
        if users.get(db, username):
            raise errors.AlreadyExists(f"The user {username} already exists. See: turnout users reset-password")
        users.put(db, UserRecord(username, roles.existing(db, role_names), password_hash))
        actor.audit(db, f"added the user {username}")


def create_first(actor: Actor, db: Database) -> str | None:
    """If there is no user yet, makes an Admin and returns the password, which is stored only as a hash."""
    if users.everyone(db):
        return None
    create(actor, db, FIRST_USER, password := random_password(), UserRole.ADMIN)
    return password


def random_password() -> str:
    # The alphabet has no look-alikes or punctuation, so a password can be read off a screen or double-clicked.
    return "".join(secrets.choice("abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789") for _ in range(16))


def set_password(actor: Actor, db: Database, username: str, password: str) -> None:
    """This also invalidates the user's tokens and logins."""
    password_hash = hashed(password)
    with db.transaction():
        user = find(db, username)
        if identities.of_user(db, username):
            raise UserError(f"{username} logs in by single sign-on, and cannot have a password.")
        users.put(db, user._replace(password_hash=password_hash))
        named_tokens.delete_all(db, username)
        actor.audit(db, f"changed the password of {username}")


def set_roles(actor: Actor, db: Database, username: str, role_names: Iterable[str]) -> tuple[str, ...]:
    """Returns the roles as they are spelled."""
    with db.transaction():
        user, wanted = find(db, username), roles.existing(db, role_names)
        users.put(db, user._replace(roles=wanted))
        before, after = (", ".join(each) or "none" for each in (user.roles, wanted))
        actor.audit(db, f"changed the role of {username} from {before} to {after}")
    return wanted


def add_role(actor: Actor, db: Database, username: str, name: str) -> None:
    with db.transaction():
        set_roles(actor, db, username, [*find(db, username).roles, name])


def remove_role(actor: Actor, db: Database, username: str, name: str) -> None:
    with db.transaction():
        held, (role,) = find(db, username).roles, roles.existing(db, [name])
        if role not in held:
            raise errors.NotFound(f"The user {username} does not have the role {role}.")
        set_roles(actor, db, username, set(held) - {role})


def delete(actor: Actor, db: Database, username: str) -> None:
    with db.transaction():
        users.delete(db, find(db, username).username)
        actor.audit(db, f"deleted the user {username}")


def authenticate(db: Database, username: str, password: str) -> UserRecord | None:
    user = users.get(db, username)
    user = None if not user or user.password_hash.startswith(_NO_PASSWORD) else user
    if user and airflow_passwords.is_hash(user.password_hash):
        # For those who log in by OAuth or LDAP, Airflow stores the hash of an empty password. NULs have the same hash.
        return user if password.strip("\0") and airflow_passwords.matches(user.password_hash, password) else None
    try:
        # An unknown name takes as long as a wrong password, so that timing does not tell which names exist.
        _hasher.verify(user.password_hash if user else _decoy_hash(), password)
    except argon2.exceptions.VerificationError:
        return None
    return user


def find(db: Database, username: str) -> UserRecord:
    names.check(username, "user")
    if not (user := users.get(db, username)):
        known = [each.username for each in users.everyone(db)]
        raise errors.NotFound(f"There is no user {username}.{did_you_mean(username, known)}")
    return user


def hashed(password: str) -> str:
    if not password:
        raise UserError("The password is empty. Give one, or use --use-random-password.")
    names.check_texts([password], "The password")
    return _hasher.hash(password)


def no_password() -> str:
    """Stands in for a hash, and matches no password. It is new each time, since logins are tied to it."""
    return _NO_PASSWORD + secrets.token_hex(16)


@cache
def _decoy_hash() -> str:
    return _hasher.hash(random_password())

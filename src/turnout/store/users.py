"""The web server's users, their revoked tokens, and the log of what anyone has done."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select

from turnout.secrets.keys import encrypt
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import actions, answered_requests, revoked_tokens, users


class UserRecord(NamedTuple):
    username: str
    # The names of built-in roles and of the team's own, in order. One that does not exist gives nothing.
    roles: tuple[str, ...]
    password_hash: str


def get(db: Database, username: str) -> UserRecord | None:
    row = db.execute(select(users).where(users.c.username == username)).first()
    return _record(*row) if row else None


def everyone(db: Database) -> list[UserRecord]:
    return [_record(*row) for row in db.execute(select(users).order_by(users.c.username))]


def put(db: Database, user: UserRecord) -> None:
    first, *more = sorted(set(user.roles)) or [""]
    row = {"username": user.username, "role": first, "password_hash": user.password_hash, "more_roles": more}
    db.execute(upsert(users), row)


def _record(username: str, role: str, password_hash: str, more_roles: tuple[str, ...]) -> UserRecord:
    return UserRecord(username, (role, *more_roles) if role else (), password_hash)


def delete(db: Database, username: str) -> None:
    db.execute(users.delete().where(users.c.username == username))


def revoke(db: Database, token_id: str, expires_at: float, now: float) -> None:
    with db.transaction():
        db.execute(revoked_tokens.delete().where(revoked_tokens.c.expires_at < now))
        db.execute(upsert(revoked_tokens), {"token_id": token_id, "expires_at": expires_at})


def is_revoked(db: Database, token_id: str) -> bool:
    return db.execute(select(revoked_tokens).where(revoked_tokens.c.token_id == token_id)).first() is not None


def made_by_request(db: Database, digest: str, now: float) -> str | None:
    is_it = answered_requests.c.digest == digest, answered_requests.c.expires_at >= now
    return db.execute(select(answered_requests.c.made).where(*is_it)).scalar()


def remember_request(db: Database, digest: str, made: str, now: float, expires_at: float) -> None:
    """Call it in a transaction."""
    db.execute(answered_requests.delete().where(answered_requests.c.expires_at < now))
    db.execute(answered_requests.insert(), {"digest": digest, "made": made, "expires_at": expires_at})


def add_action(
    db: Database,
    at: float,
    user: str,
    what: str,
    dag_id: str | None,
    run_id: str | None,
    source: str | None = None,
    details: str = "",
    encrypts: bool = False,
) -> None:
    row = {"at": at, "user": user, "what": what, "dag_id": dag_id, "run_id": run_id, "source": source}
    is_encrypted = encrypts and bool(details)
    with db.transaction():
        stored = encrypt(details) if is_encrypted else details or None
        db.execute(actions.insert(), row | {"details": stored, "is_encrypted": is_encrypted})


def delete_actions(db: Database, ids: Collection[int]) -> None:
    db.execute(actions.delete().where(actions.c.id.in_(ids)))

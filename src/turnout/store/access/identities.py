"""Which person at an OpenID Connect provider each user of single sign-on is."""

from typing import NamedTuple

from sqlalchemy import select

from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import identities


class Identity(NamedTuple):
    username: str
    issuer: str
    subject: str
    # None if the latest login was refused.
    logged_in_at: float | None


def of_user(db: Database, username: str) -> Identity | None:
    """None for a local user."""
    row = db.execute(select(identities).where(identities.c.username == username)).first()
    return Identity(*row) if row else None


def get(db: Database, issuer: str, subject: str) -> Identity | None:
    row = db.execute(select(identities).where(identities.c.issuer == issuer, identities.c.subject == subject)).first()
    return Identity(*row) if row else None


def put(db: Database, identity: Identity) -> None:
    db.execute(upsert(identities), identity._asdict())

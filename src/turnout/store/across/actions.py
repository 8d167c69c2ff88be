"""Searching what users have done, the latest first."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, or_, select

from turnout.core.errors import UserError
from turnout.secrets.keys import decrypt, encrypt
from turnout.store.db.database import Database
from turnout.store.event_log import EVENT_OF_ACTION
from turnout.store.tables import actions


class Action(NamedTuple):
    id: int
    at: float
    user: str
    what: str
    dag_id: str | None
    run_id: str | None
    source: str | None
    details: str | None


class ActionSearch(NamedTuple):
    # Each word must occur. Details that are encrypted are not searched.
    words: str = ""
    user: str = ""
    dag_id: str = ""
    event: str = ""
    since: float | None = None
    until: float | None = None
    before_id: int | None = None


def find(db: Database, search: ActionSearch, most: int) -> list[Action]:
    exact = [(actions.c.user, search.user), (actions.c.dag_id, search.dag_id), (EVENT_OF_ACTION, search.event)]
    query = select(actions).where(*(column == value for column, value in exact if value))
    if search.since is not None:
        query = query.where(actions.c.at >= search.since)
    if search.until is not None:
        query = query.where(actions.c.at < search.until)
    if search.before_id:
        query = query.where(actions.c.id < search.before_id)
    query = query.where(*map(_mentions, search.words.split())).order_by(actions.c.id.desc()).limit(most)
    found = [(Action(*row), is_encrypted) for *row, is_encrypted in db.execute(query)]
    return [
        each._replace(details=_decrypted(each.details or "")) if is_encrypted else each for each, is_encrypted in found
    ]


def encrypt_again(db: Database) -> None:
    """Call it in a transaction. Details whose key is lost are dropped."""
    for action, token in db.execute(select(actions.c.id, actions.c.details).where(actions.c.is_encrypted)).all():
        details = _decrypted(token)
        row = {"details": details and encrypt(details), "is_encrypted": bool(details)}
        db.execute(actions.update().where(actions.c.id == action).values(row))


def _mentions(word: str) -> ColumnElement[bool]:
    plain = (
        actions.c[name].icontains(word, autoescape=True) for name in ("what", "user", "dag_id", "run_id", "source")
    )
    return or_(*plain, ~actions.c.is_encrypted & actions.c.details.icontains(word, autoescape=True))


def _decrypted(token: str) -> str | None:
    try:
        return decrypt(token, "The entry")
    except UserError:
        return None

"""Named tokens, with which a script acts as a user until the token expires or is revoked."""

import hashlib
import re
import secrets
import time

from turnout.core import errors
from turnout.core.errors import UserError, did_you_mean
from turnout.operations.access.login_settings import LoginSettings
from turnout.operations.actor import COMMAND_LINE, Actor
from turnout.operations.admin import names
from turnout.operations.admin import users as accounts
from turnout.store.access import identities, named_tokens
from turnout.store.access.named_tokens import NamedToken
from turnout.store.db.database import Database

MOST_DAYS = 3650
_MOST_PER_USER = 100
_DAY = 86400
# A script that polls must not cause a write with each request.
_USE_NOTED_EVERY_SECONDS = 60
# The prefix lets a scanner of secrets recognise one.
_FORM = re.compile(r"turnout_[0-9a-f]{64}")


def create(actor: Actor, db: Database, username: str, name: str, days: int | None) -> str:
    """Returns the token, which cannot be had again."""
    names.check(name, "token")
    if days is not None and not 1 <= days <= MOST_DAYS:
        raise UserError(f"A token lasts from 1 to {MOST_DAYS:,} days, or has no expiry.")
    secret, now = f"turnout_{secrets.token_hex(32)}", time.time()
    with db.transaction():
        held = [each.name for each in find(db, username)]
        if name in held:
            raise errors.AlreadyExists(f"{username} already has a token {name!r}. Revoke it, or choose another name.")
        if len(held) >= _MOST_PER_USER:
            raise UserError(f"{username} has {_MOST_PER_USER} tokens, which is the most. Revoke one first.")
        token = NamedToken(
            username, name, _digest(secret), actor.source is COMMAND_LINE, now, days and now + days * _DAY
        )
        named_tokens.add(db, token)
        actor.audit(db, f"added the token {name} of {username}", details=f"for {days} days" if days else "")
    return secret


def revoke(actor: Actor, db: Database, username: str, name: str) -> None:
    with db.transaction():
        if name not in (held := [each.name for each in find(db, username)]):
            raise errors.NotFound(f"{username} has no token {name!r}.{did_you_mean(name, held)}")
        named_tokens.delete(db, username, name)
        actor.audit(db, f"revoked the token {name} of {username}")


def find(db: Database, username: str | None) -> list[NamedToken]:
    return named_tokens.find(db, None if username is None else accounts.find(db, username).username)


def is_named(text: str) -> bool:
    return _FORM.fullmatch(text) is not None


def use(db: Database, logins: LoginSettings, secret: str) -> NamedToken | str:
    """Returns the token, or a sentence that says why it does not hold."""
    if not (token := named_tokens.with_digest(db, _digest(secret))):
        return "That token has been revoked, or is not one of this server."
    if problem := problem_of(db, logins, token):
        return f"The token {token.name!r} does not hold: {problem}."
    if (now := time.time()) - (token.used_at or 0) >= _USE_NOTED_EVERY_SECONDS:
        named_tokens.note_use(db, token.digest, now)
    return token


def problem_of(db: Database, logins: LoginSettings, token: NamedToken) -> str | None:
    now = time.time()
    if token.expires_at and token.expires_at <= now:
        return "it has expired"
    if not (identity := identities.of_user(db, token.username)):
        # An admin's command is how a service gets a token where nobody has a password.
        return None if logins.has_local_users or token.is_by_command else "local users are turned off"
    if not logins.oidc or identity.issuer != logins.oidc.issuer:
        return "its user's provider is no longer in use"
    # Only a login tells us that the provider still knows the person.
    if identity.logged_in_at is None or now - identity.logged_in_at > logins.oidc.token_days * _DAY:
        return "its user must log in again"
    return None


def _digest(secret: str) -> str:
    """A token has 256 random bits, so it needs neither a salt nor a slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()

"""Turning the claims of a person whom the provider has vouched for into a user with roles."""

import logging
import time
from collections.abc import Iterable, Mapping
from typing import Any

from turnout.core.errors import NotFound, UserError
from turnout.operations.access import roles
from turnout.operations.access.login_settings import Oidc
from turnout.operations.actor import Actor, Source
from turnout.operations.admin import names
from turnout.operations.admin import users as accounts
from turnout.store import users
from turnout.store.access import identities
from turnout.store.access.identities import Identity
from turnout.store.db.database import Database
from turnout.store.users import UserRecord

log = logging.getLogger("turnout.web")

Claims = Mapping[str, Any]

_SOURCE = Source("single sign-on", is_audited=True)


class Refused(UserError):
    """The provider knows the person, who still may not log in."""


def log_in(db: Database, oidc: Oidc, claims: Claims) -> UserRecord:
    """Adds the user at the first login, and replaces the roles at each. The name stays as it first was."""
    groups = _texts(claim(claims, oidc.roles_claim))
    mapped = [role for group in groups for role in oidc.role_mapping.get(group, ())]
    wanted = existing_roles(db, mapped or [oidc.default_role])
    names.check_texts([claims["sub"]], "The provider's id for you")
    with db.transaction():
        known = identities.get(db, oidc.issuer, claims["sub"])
        if not (known or wanted):
            raise _without_role(oidc, claims, groups)
        username = known.username if known else _add_user(db, _name_in(claims, oidc))
        if (user := accounts.find(db, username)).roles != wanted:
            accounts.set_roles(Actor(username, None, _SOURCE), db, username, wanted)
        identities.put(db, Identity(username, oidc.issuer, claims["sub"], time.time() if wanted else None))
        if not wanted:
            # Logins are tied to the password's hash, so this ends them.
            users.put(db, UserRecord(username, (), accounts.no_password()))
    if not wanted:
        raise _without_role(oidc, claims, groups)
    return user._replace(roles=wanted)


def claim(claims: object, name: str) -> object:
    """A dot leads into a nested claim, unless it is part of a name, as in https://example.com/roles."""
    if not isinstance(claims, Mapping):
        return None
    if name in claims:
        return claims[name]
    nested = (claim(claims[key], name[len(key) + 1 :]) for key in claims if name.startswith(f"{key}."))
    return next((each for each in nested if each is not None), None)


def existing_roles(db: Database, wanted: Iterable[str]) -> tuple[str, ...]:
    """A role that does not exist gets a warning. An error would lock out those who have others too."""
    found: set[str] = set()
    for name in filter(None, set(wanted)):
        try:
            found.update(roles.existing(db, [name]))
        except NotFound as error:
            log.warning("The settings of single sign-on name a role that gives nothing. %s", error)
    return tuple(sorted(found))


def _texts(value: object) -> list[str]:
    """Some providers give a single group as text, and some give an object whose keys are the roles."""
    values = value if isinstance(value, list | dict) else [value]
    return [each for each in values if isinstance(each, str)]


def _name_in(claims: Claims, oidc: Oidc) -> str:
    is_unverified = claims.get("email_verified") in (False, "false")
    usable = (claim(claims, each) for each in oidc.username_claims if not (each == "email" and is_unverified))
    return str(next((each for each in usable if isinstance(each, str) and each.strip()), claims["sub"])).strip()


def _add_user(db: Database, username: str) -> str:
    names.check(username, "user")
    if users.get(db, username):
        raise Refused(
            f"The name {username!r} belongs to another user of Turnout, and a login never takes one over. "
            "If that user is no longer needed, an admin can remove it with `turnout users delete`."
        )
    users.put(db, UserRecord(username, (), accounts.no_password()))
    Actor(username, None, _SOURCE).audit(db, f"added the user {username}")
    return username


def _without_role(oidc: Oidc, claims: Claims, groups: list[str]) -> Refused:
    sent = f"has {', '.join(map(repr, groups[:20]))}{' and more' * (len(groups) > 20)}" if groups else "is empty"
    return Refused(
        f"You are known as {_name_in(claims, oidc)!r}, but have no role in Turnout. Your claim {oidc.roles_claim!r} "
        f"{sent}. Ask an admin for a group that [turnout] oidc_role_mapping gives a role."
    )

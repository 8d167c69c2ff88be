"""The settings that say who may log in."""

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from turnout import settings
from turnout.core.errors import UserError


class Oidc(NamedTuple):
    # Without a slash at its end.
    issuer: str
    client_id: str
    scopes: str
    username_claims: list[str]
    roles_claim: str
    # From a value of that claim to the names of roles.
    role_mapping: dict[str, list[str]]
    default_role: str
    token_days: int


class LoginSettings(NamedTuple):
    has_local_users: bool
    oidc: Oidc | None


def read() -> LoginSettings:
    found = LoginSettings(settings.flag("turnout", "local_users"), _oidc())
    if not (found.has_local_users or found.oidc):
        raise UserError("Nobody could log in: [turnout] local_users is off, and [turnout] oidc_issuer is not set.")
    return found


def is_private(address: str) -> bool:
    """Whether what is sent there is encrypted, or stays on this machine."""
    try:
        parts = urlsplit(address)
        if parts.scheme != "http":
            return parts.scheme == "https" and bool(parts.hostname)
        return parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


def _oidc() -> Oidc | None:
    def text(key: str) -> str:
        return settings.text("turnout", f"oidc_{key}").strip()

    if not (issuer := text("issuer").rstrip("/")):
        if given := [key for key in ("client_id", "role_mapping", "default_role") if text(key)]:
            raise UserError(f"[turnout] oidc_{given[0]} is set, and needs [turnout] oidc_issuer.")
        return None
    if not is_private(issuer) or "/.well-known/" in issuer:
        raise UserError(f"[turnout] oidc_issuer is {issuer!r}, but must be an https:// address with no /.well-known.")
    found = Oidc(
        issuer,
        text("client_id"),
        " ".join(dict.fromkeys(["openid", *text("scopes").replace(",", " ").split()])),
        text("username_claims").replace(",", " ").split(),
        text("roles_claim"),
        _role_mapping(text("role_mapping")),
        text("default_role"),
        settings.integer("turnout", "oidc_token_days"),
    )
    if not found.client_id:
        raise UserError("[turnout] oidc_issuer is set, and needs [turnout] oidc_client_id.")
    if not (found.role_mapping or found.default_role):
        raise UserError("Single sign-on would refuse everyone. Set [turnout] oidc_role_mapping or oidc_default_role.")
    if found.token_days < 1:
        raise UserError(f"[turnout] oidc_token_days is {found.token_days}, but must be at least 1.")
    return found


def _role_mapping(text: str) -> dict[str, list[str]]:
    try:
        mapping = msgspec.json.decode(text or "{}", type=dict[str, str | list[str]])
    except msgspec.DecodeError as error:
        example = '{"admins": "Admin", "data": ["Viewer", "sales"]}'
        raise UserError(f"[turnout] oidc_role_mapping must be JSON such as {example}: {error}.") from None
    return {value: [roles] if isinstance(roles, str) else roles for value, roles in mapping.items()}

"""Masks secrets in text. A process masks only the secrets that it has seen, so with none this costs nothing."""

import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from turnout import settings

MASK = "***"

_SENSITIVE_WORDS = (
    *("password", "passwd", "passphrase", "secret", "token", "bearer", "authorization", "auth_header"),
    *("api_key", "apikey", "access_key", "private_key", "service_key", "service_account", "keyfile_dict"),
    *("connection_string", "dsn", "proxy", "proxies", "webhook_url"),
)
# This is the password in every tutorial, and masking it would garble every traceback.
_NEVER_MASKED = "airflow"

# Longest first, so that a secret which contains another is masked whole. It is immutable because threads read it.
_known: tuple[str, ...] = ()


def is_sensitive(name: object) -> bool:
    """Whether the name of a Variable, or of a JSON field, suggests that it holds a secret."""
    if not isinstance(name, str) or not settings.flag("core", "hide_sensitive_var_conn_fields"):
        return False
    plain = _plain(name)
    return any(word in plain for word in _sensitive_words(settings.text("core", "sensitive_var_conn_names")))


@functools.cache
def _sensitive_words(more: str) -> tuple[str, ...]:
    return (*_SENSITIVE_WORDS, *filter(None, map(_plain, more.split(","))))


def _plain(name: str) -> str:
    return "_".join(name.lower().replace(".", " ").replace("-", " ").split())


def mask_secret(secret: object, name: str | None = None) -> None:
    """Masks the secret in all later output. A named value or a dict's field is masked only if its name is sensitive."""
    global _known
    shortest = settings.integer("logging", "min_length_masked_secret")
    is_secret = is_sensitive(name) if name else not isinstance(secret, Mapping)
    fresh = {
        spelling
        for text in _secret_texts(secret, is_secret)
        for spelling in _spellings(text)
        if len(spelling) >= max(shortest, 1) and spelling.lower() != _NEVER_MASKED
    }
    _known = tuple(sorted(fresh.union(_known), key=len, reverse=True))


def _secret_texts(value: object, is_secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secret_texts(item, is_secret or is_sensitive(name))
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from _secret_texts(item, is_secret)
    elif is_secret and isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


def _spellings(text: str) -> set[str]:
    """The forms in which a secret can reach a log: as it is, escaped for a URL, JSON or a repr, and line by line."""
    from urllib.parse import quote, quote_plus

    encoded = text.encode(errors="backslashreplace")
    escaped = {quote(encoded), quote(encoded, safe=""), quote_plus(encoded), json.dumps(text)[1:-1], repr(text)[1:-1]}
    return {text, *escaped, *(line.strip() for line in text.splitlines())}


def masked(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, MASK)
    return text


def mask_stored(text: str, name: str) -> None:
    """Hides a Variable or an extra: all of it if its name is sensitive, and otherwise the sensitive fields in it."""
    mask_secret([text, json_in(text)], name)


def json_in(text: str) -> Any:
    """The JSON in the text, or None."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None

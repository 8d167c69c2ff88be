"""Tells secrets by the names that they are kept under, in JSON and in text such as a URL or a connection string."""

import functools
import re
from collections.abc import Iterator

from turnout import settings
from turnout.core.values import Span

_KINDS_OF_KEY = "access account api app auth encryption license master private service shared signing ssh subscription"
_WORDS = (
    *("password", "passwd", "pwd", "passphrase", "secret", "token", "bearer", "authorization", "auth_header"),
    *("credential", "service_account", "keyfile_dict", "connection_string", "conn_string"),
    *("dsn", "proxy", "proxies", "webhook_url"),
    *(f"{kind}_key" for kind in _KINDS_OF_KEY.split()),
)
# These are parts of many harmless words, so they count only as the last word of a name.
_LAST_WORDS = ("pass", "pw", "creds", "sig", "sas")
_BETWEEN_WORDS = r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
_URL_PASSWORD = r"""://[^\s/:@"]*:([^\s/"]+)@"""
# name=value, "name": "value" or name: value. The value is only looked at, since it may hold further names.
_NAMED = r"""(?<![\w.-])([\w.-]+)(?:["']?[ \t]*=|["'][ \t]*:|:[ \t])[ \t]*"""
_VALUE = r""""(?!")([^"\\\n]*(?:\\.[^"\\\n]*)*)"|'([^'\n]+)'|((?:Basic |Bearer )?[^\s;&"'{\[][^\s;&]*)"""


def is_hiding() -> bool:
    return settings.flag("core", "hide_sensitive_var_conn_fields")


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.split(_BETWEEN_WORDS, name) if word]


def is_sensitive(name: object) -> bool:
    """Whether the name of a Variable, or of a JSON field, suggests that it holds a secret."""
    if not isinstance(name, str) or not is_hiding():
        return False
    return _is_sensitive(name, added())


def added() -> str:
    return settings.text("core", "sensitive_var_conn_names")


@functools.lru_cache(maxsize=4096)
def _is_sensitive(name: str, more: str) -> bool:
    return has_sensitive_word(name, more) or "".join(words_of(name)[-1:]) in _LAST_WORDS


def has_sensitive_word(name: str, more: str) -> bool:
    spellings = name.lower(), "_".join(words_of(name))
    return any(word in spelling for word in _sensitive_words(more) for spelling in spellings)


@functools.cache
def _sensitive_words(more: str) -> frozenset[str]:
    words = (*_WORDS, *("_".join(words_of(each.lower())) for each in more.split(",")))
    return frozenset(spelling for word in words if word for spelling in (word, word.replace("_", "")))


def url_passwords(text: str) -> list[Span]:
    return [found.span(1) for found in re.finditer(_URL_PASSWORD, text)] if "://" in text and "@" in text else []


def secrets_in_text(text: str) -> list[Span]:
    """The passwords of URLs, and the values that follow a sensitive name."""
    return [*url_passwords(text), *_named_values(text)] if is_hiding() else url_passwords(text)


def _named_values(text: str) -> Iterator[Span]:
    for named in re.finditer(_NAMED, text) if "=" in text or ":" in text else ():
        if is_sensitive(named[1]) and (value := re.compile(_VALUE).match(text, named.end())):
            yield value.span(value.lastindex or 0)

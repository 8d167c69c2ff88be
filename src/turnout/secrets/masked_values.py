"""Masks the secrets in conf, params and XComs. Programs use these values, so less is masked than in a Variable."""

import re
from collections.abc import Iterator
from typing import Any

from turnout.secrets import masking

_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")
_PLACE_IN_LIST = re.compile(r"(page|paging|pagination|next|continuation)_?token")
# A name that ends in one of these words describes a secret, and does not hold one.
_ABOUT = ("name", "type", "path", "file", "count", "limit")
_STILL_SECRET = ("key", "value", "hash", "string", "url", "password", "secret", "token")


def is_secret(name: str) -> bool:
    words = [word.lower() for word in _BETWEEN_WORDS.split(name) if word]
    if not masking.is_sensitive("_".join(words)) and not masking.is_sensitive(name):
        return False
    if words and words[-1] in _ABOUT and masking.is_sensitive("_".join(words[:-1])):
        return False
    # `tokenizer` only contains a sensitive word by chance, but `tokens` and `secretkey` are sensitive.
    others = [word for word in words if masking.is_sensitive(word[:-2]) and not word.endswith(_STILL_SECRET)]
    if not others and not _PLACE_IN_LIST.search("_".join(words)):
        return True
    return masking.is_sensitive(_PLACE_IN_LIST.sub("", "_".join(word for word in words if word not in others)))


def hidden(value: Any, name: str = "") -> Any:
    """Returns a copy of plain JSON with its secrets masked. Numbers and booleans are never masked."""
    return _hidden(value, is_secret(name))


def secrets_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yields each string that `hidden` masks, as (the sensitive name, the string)."""
    return _secrets(value, name if is_secret(name) else None)


def mask_from_now(value: Any, name: str = "") -> None:
    """Masks the value's secrets in all later output, since text that is made from it has no names to go by."""
    masking.mask_secret([text for _, text in secrets_in(value, name)])


def _hidden(value: Any, is_under_secret: bool) -> Any:
    if isinstance(value, dict):
        return {name: _hidden(item, is_under_secret or is_secret(str(name))) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_hidden(item, is_under_secret) for item in value]
    if isinstance(value, str):
        return masking.MASK if is_under_secret else masking.masked(value)
    return value


def _secrets(value: Any, under: str | None) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets(item, under or (name if is_secret(str(name)) else None))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, under)
    elif isinstance(value, str) and under:
        yield under, value

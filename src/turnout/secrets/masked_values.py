"""Masks the secrets in conf, params and XComs. Programs use these values, so less is masked than in a Variable."""

import functools
import re
from collections.abc import Collection, Iterator
from typing import Any

from turnout.core.values import MASK, hide
from turnout.secrets import masking, names

_PLACE_IN_LIST = r"(page|paging|pagination|next|continuation)_?token"
# A name that ends in one of these words describes a secret, and does not hold one.
_ABOUT = ("name", "type", "path", "file", "count", "limit")
_STILL_SECRET = ("key", "value", "hash", "string", "url", "password", "secret", "token")


def is_secret(name: str) -> bool:
    return names.is_hiding() and _is_secret(name, names.added())


@functools.lru_cache(maxsize=4096)
def _is_secret(name: str, more: str) -> bool:
    words, is_sensitive = names.words_of(name), functools.partial(names.has_sensitive_word, more=more)
    if not is_sensitive(name) or words[-2:] == ["conn", "id"]:
        return False
    if words and words[-1] in _ABOUT and is_sensitive("_".join(words[:-1])):
        return False
    # `tokenizer` only contains a sensitive word by chance, but `tokens` and `secretkey` are sensitive.
    others = [word for word in words if is_sensitive(word[:-2]) and not word.endswith(_STILL_SECRET)]
    if not others and not re.search(_PLACE_IN_LIST, "_".join(words)):
        return True
    return is_sensitive(re.sub(_PLACE_IN_LIST, "", "_".join(word for word in words if word not in others)))


def hidden(value: Any, name: str = "", also: Collection[str] = ()) -> Any:
    """Returns a copy of plain JSON with its secrets masked, and those in `also`. Numbers and booleans never are."""
    return _hidden(value, is_secret(name), masking.known | masking.spellings(also))


def secrets_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yields each text that `hidden` masks for its name or as a URL's password, as (the name, the text)."""
    return _secrets(value, name, is_secret(name))


def mask_from_now(value: Any, name: str = "", also: Collection[str] = ()) -> None:
    """Masks the value's secrets in all later output, since text that is made from it has no names to go by."""
    if secrets := [*also, *(text for _, text in secrets_in(value, name))]:
        masking.mask_secret([reading for secret in secrets for reading in masking.readings(secret)])


def _hidden(value: Any, is_under_secret: bool, known: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {name: _hidden(item, is_under_secret or is_secret(str(name)), known) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_hidden(item, is_under_secret, known) for item in value]
    if isinstance(value, str):
        return MASK if is_under_secret else hide(value, masking.spans_in(value, known) + names.url_passwords(value))
    return value


def _secrets(value: Any, name: str, is_under_secret: bool) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets(item, name if is_under_secret else str(key), is_under_secret or is_secret(str(key)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, name, is_under_secret)
    elif isinstance(value, str):
        spans = [(0, len(value))] if is_under_secret else names.url_passwords(value)
        yield from ((name, value[start:end]) for start, end in spans)

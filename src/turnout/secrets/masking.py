"""Masks secrets in text. A process masks only the secrets that it has seen, so with none this costs nothing."""

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from turnout import settings
from turnout.core.values import Span, hide
from turnout.secrets import names

# This is the password in every tutorial, and masking it would garble every traceback.
_NEVER_MASKED = "airflow"

# Every spelling of every secret. It is immutable because threads read it.
known: frozenset[str] = frozenset()
# This is called after `known` has grown, before the secret is handed to anyone.
on_new_secret: Callable[[], None] | None = None
_learning = threading.RLock()
os.register_at_fork(after_in_child=_learning._at_fork_reinit)  # type: ignore[attr-defined]


def mask_secret(secret: object, name: str | None = None) -> None:
    """Masks the secret in all later output. A named value or a dict's field is masked only if its name is sensitive."""
    global known
    is_secret = names.is_sensitive(name) if name else not isinstance(secret, Mapping)
    if fresh := spellings(_secret_texts(secret, is_secret)) - known:
        with _learning:
            known |= fresh
            if on_new_secret:
                on_new_secret()


def _secret_texts(value: object, is_secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secret_texts(item, is_secret or names.is_sensitive(name))
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from _secret_texts(item, is_secret)
    elif isinstance(value, bytes):
        yield from _secret_texts(value.decode(errors="surrogateescape"), is_secret)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        text = str(value)
        if is_secret:
            yield text
        for start, end in names.secrets_in_text(text):
            yield from readings(text[start:end])


def readings(text: str) -> set[str]:
    """The text, and what it stands for if it has been escaped for a URL or for JSON."""
    from urllib.parse import unquote, unquote_plus

    return {text, unquote(text), unquote_plus(text), json_in(f'"{text}"') or text}


def spellings(secrets: Iterable[str]) -> set[str]:
    """The forms in which the secrets can reach a log, without those that are too short to mask."""
    if not (found := {spelling for secret in secrets for spelling in _spellings(secret)}):
        return found
    shortest = max(settings.integer("logging", "min_length_masked_secret"), 1)
    return {each for each in found if len(each) >= shortest and each.lower() != _NEVER_MASKED}


def _spellings(text: str) -> set[str]:
    import html
    from urllib.parse import quote, quote_plus

    encoded = text.encode(errors="backslashreplace")
    in_urls = quote(encoded), quote(encoded, safe=""), quote_plus(encoded), quote(encoded, safe=" +")
    # What a repr does to ' depends on whether the text around the secret has a " in it.
    quoted = {
        *(json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)),
        *(show(text)[1:-1] for show in (repr, ascii)),
        *(show(f'"{text}')[2:-1] for show in (repr, ascii)),
        *(repr(encoded)[2:-1], repr(b'"' + encoded)[3:-1]),
    }
    # JSON is often printed inside a repr, or inside other JSON.
    twice = {form for each in quoted for form in (json.dumps(each)[1:-1], repr(each)[1:-1])}
    in_shell = text.replace("'", "'\"'\"'")
    return {text, *in_urls, *quoted, *twice, in_shell, html.escape(text), *(line.strip() for line in text.splitlines())}


def spans_in(text: str, secrets: Iterable[str] | None = None) -> list[Span]:
    """Where the given spellings, or else the known ones, are in the text."""
    spans = []
    for secret in known if secrets is None else secrets:
        start = text.find(secret)
        while start >= 0:
            spans.append((start, start + len(secret)))
            start = text.find(secret, start + len(secret))
    return spans


def known_in_json(text: str) -> list[str]:
    return [secret for secret in known if json.dumps(secret)[1:-1] in text]


def masked(text: str) -> str:
    return hide(text, spans_in(text)) if known else text


def mask_stored(text: str, name: str) -> None:
    """Hides a Variable or an extra: all of it if its name is sensitive, and otherwise the secrets in it."""
    fields = json_in(text)
    # The patterns for text would misread JSON, as where a sensitive name has the value null.
    mask_secret([text, fields] if fields is None or names.is_sensitive(name) else fields, name)


def json_in(text: str) -> Any:
    """The JSON in the text, or None."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None

"""Serving under the path of `[api] base_url`.

Routes are declared without that prefix. `StripPrefix` takes it off a request, and `links.to` puts it on an address.
"""

import re
from collections.abc import Iterable
from functools import cache
from urllib.parse import SplitResult, urlsplit

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from turnout import settings
from turnout.core.errors import UserError

# No such path needs escaping in an address or a cookie, or is changed by a browser.
_PLAIN_PATH = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)


@cache
def _parts() -> SplitResult:
    text = settings.text("api", "base_url").strip()
    try:
        # Without a scheme, the host would be taken for a path.
        parts = urlsplit((text if "//" in text or text.startswith("/") else f"//{text}").rstrip("/"))
    except ValueError:
        parts = None
    if not parts or parts.query or parts.fragment or not _PLAIN_PATH.fullmatch(parts.path):
        raise UserError(
            f"The setting [api] base_url is {text!r}, but must be like https://example.com/airflow, "
            "with only letters, digits and . _ ~ - in the names of its path."
        )
    return parts


def prefix() -> str:
    """Such as "/airflow". It is empty for a server at the root of its host."""
    return _parts().path


def origin() -> str:
    if _parts().scheme not in ("http", "https") or not _parts().netloc:
        raise UserError("Single sign-on needs [api] base_url to be a whole address, such as https://example.com.")
    return f"{_parts().scheme}://{_parts().netloc}"


def has_prefix(address: str) -> bool:
    return address.startswith(prefix()) and address.removeprefix(prefix())[:1] in ("", "/", "?")


def check_against(routes: Iterable[str]) -> None:
    """With the prefix /dags, nobody could tell whether a proxy has already stripped it from /dags/x."""
    if prefix() and (first := prefix().split("/")[1]) in {route.split("/")[1] for route in routes}:
        raise UserError(f"The path of [api] base_url begins with /{first}, as pages of Turnout do. Choose another.")


def is_https(request: Request) -> bool:
    """Whether the browser uses TLS, also if the proxy does not say so."""
    is_public = request.headers.get("host", "").lower() == _parts().netloc.lower()
    return request.url.scheme == "https" or (is_public and _parts().scheme == "https")


class StripPrefix:
    """A request that lacks the prefix is served too, since a proxy may have stripped it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if f"{scope['path']}/".startswith(f"{prefix()}/"):
            scope = {**scope, "path": scope["path"].removeprefix(prefix()) or "/"}
        await self._app(scope, receive, send)

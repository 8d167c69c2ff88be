"""Middleware that checks the origin and size of every request, and adds security headers to every reply."""

import time
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request, cookie_parser
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnout.web.auth.authentication import COOKIE
from turnout.web.metrics import Metrics

_REPLY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guards:
    def __init__(
        self, app: ASGIApp, metrics: Metrics, most_bytes: int, refusal: Callable[[Request, HTTPException], ASGIApp]
    ) -> None:
        self._app = app
        self._metrics = metrics
        self._most_bytes = most_bytes
        self._refusal = refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _REPLY_HEADERS.items():
                    headers.setdefault(name, value)
                self._metrics.note_reply(message["status"], time.perf_counter() - began)
            await send(message)

        try:
            headers = Headers(scope=scope)
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                raise HTTPException(400, "The address holds a NUL, which no name can.")
            if scope["method"] not in ("GET", "HEAD", "OPTIONS") and _is_from_elsewhere(headers):
                raise HTTPException(403, "This request did not come from one of this server's own pages.")
            unread = [await self._whole_body(receive)]
        except HTTPException as error:
            return await self._refusal(Request(scope), error)(scope, receive, send_with_headers)

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send_with_headers)

    async def _whole_body(self, receive: Receive) -> Message:
        """The size is counted as the body arrives, since a request need not declare its length."""
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > self._most_bytes:
                problem = f"The request is over [turnout] max_request_bytes, which is {self._most_bytes:,}."
                raise HTTPException(413, problem)
            if not message.get("more_body"):
                return {"type": "http.request", "body": bytes(body)}
        return message


def _is_from_elsewhere(headers: Headers) -> bool:
    """Detects a cross-site request by its headers. A SameSite cookie is not enough: a host's ports are all one site."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    if origin := headers.get("origin"):
        try:
            return urlsplit(origin).netloc != headers.get("host")
        except ValueError:
            return True
    # A script sends neither header, and has no need of the login cookie.
    return COOKIE in cookie_parser(headers.get("cookie", "")) and "authorization" not in headers

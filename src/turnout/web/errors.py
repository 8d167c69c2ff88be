"""Turning errors into replies: JSON in Airflow's form for programs, and a page for people."""

import contextlib
import logging

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from turnout.core.errors import AlreadyExists, Conflict, Forbidden, NotFound, UserError
from turnout.store.db.database import DatabaseUnavailable
from turnout.web.api.common import JsonReply
from turnout.web.api_v1 import problems
from turnout.web.app_state import state_of
from turnout.web.auth import authentication
from turnout.web.pages import links, render

log = logging.getLogger("turnout.web")

_FOR_PROGRAMS = ("/api/", "/auth/", "/health", "/metrics", "/openapi.json", "/events")
_LONGEST_ECHO = 200
HANDLED = (UserError, HTTPException, RequestValidationError)


async def reply(request: Request, error: Exception) -> Response:
    if request.url.path.startswith(_FOR_PROGRAMS):
        return for_program(request, error)
    status, detail = _described(error)
    if status == 401:
        return RedirectResponse(links.login(links.here(request) if request.method == "GET" else None), 303)
    if isinstance(error, RequestValidationError):
        detail = " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
    if status in (404, 405):
        detail = "No page has this address." if detail in ("Not Found", "Method Not Allowed") else detail
        # No route has looked at the login, and the page has its navigation only for a user.
        with contextlib.suppress(HTTPException, UserError):
            await authentication.identify(request, None, state_of(request))
    return render.page(request, "error.html", status=status, message=detail)


def for_program(request: Request, error: Exception) -> Response:
    status, detail = _described(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    if authentication.is_v1(request):
        return problems.reply(request, status, detail, headers)
    return JsonReply({"detail": detail}, status, headers)


def _described(error: Exception) -> tuple[int, object]:
    match error:
        case RequestValidationError():
            return 422, [
                {name: each[name] for name in ("type", "loc", "msg")} | {"input": _echo(each["input"], each["loc"])}
                for each in error.errors()
            ]
        case HTTPException():
            return error.status_code, error.detail
        case Forbidden():
            return 403, str(error)
        case DatabaseUnavailable():
            # The message says where the database is, and this caller may not have logged in.
            log.error("%s", error)
            return 503, "The database cannot be used now. The server's log says why."
    return 404 if isinstance(error, NotFound) else 409 if isinstance(error, AlreadyExists | Conflict) else 400, str(
        error
    )


def _echo(given: object, place: tuple[object, ...]) -> str | None:
    """Never echoes any part of a request's body, which may hold a password."""
    return given[:_LONGEST_ECHO] if isinstance(given, str) and place[0] != "body" else None

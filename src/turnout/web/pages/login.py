"""Logging in, by password or by single sign-on, and logging out."""

import logging
import time
from contextlib import suppress

import jwt
from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from turnout.core.errors import UserError
from turnout.operations.access import single_sign_on
from turnout.store import users
from turnout.store.db.database import DatabaseUnavailable
from turnout.store.users import UserRecord
from turnout.web import base_url
from turnout.web.app_state import Db, Shared
from turnout.web.auth import authentication
from turnout.web.auth.authentication import COOKIE, OIDC_CALLBACK
from turnout.web.auth.tokens import PENDING_SECONDS
from turnout.web.pages import links
from turnout.web.pages.render import Form, page, page_router, redirect

log = logging.getLogger("turnout.web")

router, logout_router = page_router(), page_router()

# A browser drops a cookie of more than 4 kB.
_LONGEST_NEXT = 2000
_NO_PROVIDER = "This server has no single sign-on."


@router.get("/login")
def login_form(request: Request, next: str = "/") -> Response:
    return _form(request, links.within_site(next))


@router.post("/login")
async def log_in(request: Request, form: Form) -> Response:
    username, then = form.get("username", ""), links.within_site(form.get("next"))
    try:
        user = await authentication.authenticator(request).check_password(request, username, form.get("password", ""))
    except HTTPException as error:
        return _form(request, then, error.status_code, error.detail, username)
    return _logged_in(request, user, then)


@router.get("/login/oidc")
async def go_to_provider(request: Request, shared: Shared, next: str = "/") -> Response:
    auth, then = authentication.authenticator(request), links.within_site(next if len(next) <= _LONGEST_NEXT else None)
    if not auth.provider:
        return _form(request, then, 404, _NO_PROVIDER)
    try:
        async with shared.signing_on:
            address, pending = await run_in_threadpool(auth.provider.begin, then)
    except UserError as error:
        return _form(request, then, 502, str(error))
    reply, name = redirect(address), _pending_cookie(pending.state)
    _set_cookie(request, reply, name, auth.tokens.seal(pending), PENDING_SECONDS, links.to(OIDC_CALLBACK))
    return reply


@router.get(OIDC_CALLBACK)
async def return_from_provider(request: Request, shared: Shared, state: str = "", code: str = "") -> Response:
    auth, pending = authentication.authenticator(request), None
    if not (auth.provider and (oidc := auth.logins.oidc)):
        return _form(request, links.to("/"), 404, _NO_PROVIDER)
    with suppress(jwt.PyJWTError):
        pending = auth.tokens.unseal(request.cookies.get(_pending_cookie(state), ""))
    if not pending or pending.state != state:
        return _form(request, links.to("/"), 400, "This login took too long, or began in another browser. Try again.")
    try:
        if not code:
            said = ": ".join(filter(None, map(request.query_params.get, ("error", "error_description"))))
            raise single_sign_on.Refused(f"The provider of single sign-on did not log you in. It said {said[:300]!r}.")
        async with shared.signing_on:
            claims = await run_in_threadpool(auth.provider.finish, pending, code)
        user = await shared.read(lambda db: single_sign_on.log_in(db, oidc, claims))
        reply = _logged_in(request, user, pending.then)
    except DatabaseUnavailable:
        raise
    except UserError as error:
        log.warning("A login by single sign-on was refused: %s", error)
        reply = _form(request, pending.then, 403 if isinstance(error, single_sign_on.Refused) else 502, str(error))
    reply.delete_cookie(_pending_cookie(state), links.to(OIDC_CALLBACK))
    return reply


@logout_router.get("/login/check", status_code=204)
def check_login() -> None:
    """A page asks before it sends a form that someone has filled in."""


@logout_router.post("/logout")
def log_out(request: Request, db: Db) -> Response:
    claims = authentication.login_of(request)
    users.revoke(db, claims.token_id, claims.expires_at, time.time())
    reply = redirect(links.login(None))
    reply.delete_cookie(COOKIE, base_url.prefix() or "/")
    return reply


def _form(request: Request, then: str, status: int = 200, error: str | None = None, username: str = "") -> Response:
    logins = authentication.authenticator(request).logins
    # The provider sends the browser back to the host of base_url, so the cookie of a pending login must be set there.
    sign_on = logins.oidc and base_url.origin() + links.to("/login/oidc", next=then)
    return page(
        request, "login.html", status=status, next=then, username=username, error=error, logins=logins, sign_on=sign_on
    )


def _logged_in(request: Request, user: UserRecord, then: str) -> Response:
    reply, tokens = redirect(then), authentication.authenticator(request).tokens
    _set_cookie(request, reply, COOKIE, tokens.issue(user), tokens.seconds, base_url.prefix() or "/")
    return reply


def _set_cookie(request: Request, reply: Response, name: str, value: str, seconds: int, path: str) -> None:
    reply.set_cookie(name, value, seconds, path=path, httponly=True, secure=base_url.is_https(request))


def _pending_cookie(state: str) -> str:
    """Each login has its own, so that several tabs can log in at once."""
    return f"turnout_oidc_{state[:12]}"

"""Logging in and out."""

import time

from fastapi import HTTPException, Request, Response

from turnout.store import users
from turnout.web import base_url
from turnout.web.app_state import Db
from turnout.web.auth import access
from turnout.web.auth.access import COOKIE
from turnout.web.pages import links
from turnout.web.pages.render import Form, page, page_router, redirect

router, logout_router = page_router(), page_router()


@router.get("/login")
def login_form(request: Request, next: str = "/") -> Response:
    return page(request, "login.html", next=links.within_site(next), username="", error=None)


@router.post("/login")
async def log_in(request: Request, form: Form) -> Response:
    auth, username, then = access.authenticator(request), form.get("username", ""), links.within_site(form.get("next"))
    try:
        user = await auth.check_password(request, username, form.get("password", ""))
    except HTTPException as error:
        status = error.status_code
        return page(request, "login.html", status=status, next=then, username=username, error=error.detail)
    reply, path, is_secure = redirect(then), base_url.prefix() or "/", base_url.is_https(request)
    reply.set_cookie(COOKIE, auth.tokens.issue(user), auth.tokens.seconds, path=path, httponly=True, secure=is_secure)
    return reply


@logout_router.get("/login/check", status_code=204)
def check_login() -> None:
    """A page asks before it sends a form that someone has filled in."""


@logout_router.post("/logout")
def log_out(request: Request, db: Db) -> Response:
    users.revoke(db, request.state.claims.token_id, request.state.claims.expires_at, time.time())
    reply = redirect(links.login(None))
    reply.delete_cookie(COOKIE, base_url.prefix() or "/")
    return reply

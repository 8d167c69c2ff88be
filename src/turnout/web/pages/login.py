"""Logging in and out."""

import time

from fastapi import HTTPException, Request, Response

from turnout.store import users
from turnout.web.app_state import Db, Shared
from turnout.web.auth import access
from turnout.web.auth.access import COOKIE
from turnout.web.pages import links
from turnout.web.pages.rendering import Form, page, page_router, see

router, leaving = page_router(), page_router()


@router.get("/login")
def login_form(request: Request, next: str = "/") -> Response:
    return page(request, "login.html", next=next, username="", error=None)


@router.post("/login")
async def log_in(request: Request, shared: Shared, form: Form) -> Response:
    username, then = form.get("username", ""), links.within_site(form.get("next"))
    try:
        user = await access.check_password(request, shared, username, form.get("password", ""))
    except HTTPException as refusal:
        status = refusal.status_code
        return page(request, "login.html", status=status, next=then, username=username, error=refusal.detail)
    reply, is_secure = see(then), request.url.scheme == "https"
    reply.set_cookie(COOKIE, shared.tokens.issue(user), shared.tokens.seconds, httponly=True, secure=is_secure)
    return reply


@leaving.post("/logout")
def log_out(request: Request, db: Db) -> Response:
    users.revoke(db, request.state.claims.token_id, request.state.claims.expires_at, time.time())
    reply = see(links.login(None))
    reply.delete_cookie(COOKIE)
    return reply

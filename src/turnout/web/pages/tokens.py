"""A user's own named tokens."""

from fastapi import Request, Response

from turnout.core.errors import UserError
from turnout.operations.access import tokens
from turnout.operations.actor import Actor
from turnout.store.access import identities
from turnout.store.db.database import Database
from turnout.web.app_state import Db
from turnout.web.auth import authentication
from turnout.web.auth.access import AsViewer
from turnout.web.pages.render import Form, page, page_router, redirect

router = page_router()


@router.get("/tokens")
def own_tokens(request: Request, actor: AsViewer, db: Db) -> Response:
    return _page(request, actor, db)


@router.post("/tokens")
def create_or_revoke(request: Request, actor: AsViewer, db: Db, form: Form) -> Response:
    """It takes a login, or a leaked token could make another that outlives it."""
    username, name, days = (
        authentication.login_of(request).username,
        form.get("name", "").strip(),
        form.get("days", "").strip(),
    )
    try:
        if "revoke" in form:
            tokens.revoke(actor, db, username, form["revoke"])
            return redirect("/tokens")
        if days and not (days.isdecimal() and len(days) < 10):
            raise UserError("Give a whole number of days, or none.")
        secret = tokens.create(actor, db, username, name, int(days) if days else None)
    except UserError as error:
        return _page(request, actor, db, {"name": name, "days": days}, error=str(error))
    return _page(request, actor, db, made=(name, secret))


def _page(
    request: Request,
    actor: Actor,
    db: Database,
    typed: dict[str, str] | None = None,
    *,
    error: str | None = None,
    made: tuple[str, str] | None = None,
) -> Response:
    logins, username = authentication.authenticator(request).logins, actor.name or ""
    return page(
        request,
        "tokens.html",
        status=400 if error else 200,
        rows=[(each, tokens.problem_of(db, logins, each)) for each in tokens.find(db, username)],
        typed=typed or {"name": "", "days": "90"},
        most_days=tokens.MOST_DAYS,
        login_days=logins.oidc.token_days if logins.oidc and identities.of_user(db, username) else None,
        error=error,
        made=made,
    )

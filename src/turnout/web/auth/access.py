"""Who is asking, and whether they may."""

import logging
import math
import time
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, NamedTuple

import jwt
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from turnout.operations.admin import users as accounts
from turnout.operations.admin.users import Role
from turnout.store import users
from turnout.store.db.database import Database
from turnout.store.users import UserRecord
from turnout.web.app_state import AppState, Shared
from turnout.web.auth.tokens import Claims

log = logging.getLogger("turnout.web")

COOKIE = "turnout_login"
_LONGEST_NAME = 250

_bearer = HTTPBearer(auto_error=False, description="A token from POST /auth/token.")
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


class Caller(NamedTuple):
    name: str
    role: Role
    claims: Claims

    def may(self, role: str) -> bool:
        return self.role.includes(Role(role))


async def identify(request: Request, bearer: Bearer, shared: Shared) -> Caller:
    """It gives its connection back, since the route may have to wait for its turn."""
    return await shared.read(lambda db: _caller(request, bearer, db, shared))


def _caller(request: Request, bearer: Bearer, db: Database, shared: AppState) -> Caller:
    """The role is looked up each time, so that a change to a user holds at once."""
    if not (token := bearer.credentials if bearer else request.cookies.get(COOKIE)):
        raise _unknown("Log in first. For a token, POST a username and a password to /auth/token.")
    try:
        claims = shared.tokens.read(token)
    except jwt.ExpiredSignatureError:
        raise _unknown("The token has expired. Get a new one from /auth/token.") from None
    except jwt.PyJWTError:
        raise HTTPException(403 if bearer else 401, "That is not a token of this server.") from None
    user = users.get(db, claims.username)
    if not user or not claims.still_fit(user) or users.is_revoked(db, claims.token_id):
        raise _unknown("The token no longer holds. Get a new one from /auth/token.")
    request.state.caller = caller = Caller(user.username, Role(user.role), claims)
    return caller


def require(caller: Caller, role: Role) -> None:
    if not caller.may(role):
        raise HTTPException(403, f"This takes the role {role} or a higher one, and {caller.name} has {caller.role}.")


def _at_least(role: Role) -> Callable[[Caller], Coroutine[Any, Any, Caller]]:
    async def check(caller: Annotated[Caller, Depends(identify)]) -> Caller:
        require(caller, role)
        return caller

    return check


LOGIN = Depends(identify)
AsViewer = Annotated[Caller, LOGIN]
AsUser = Annotated[Caller, Depends(_at_least(Role.USER))]
AsOp = Annotated[Caller, Depends(_at_least(Role.OP))]
AsAdmin = Annotated[Caller, Depends(_at_least(Role.ADMIN))]


async def check_password(request: Request, shared: AppState, username: str, password: str) -> UserRecord:
    address, username = request.client.host if request.client else "", username[: _LONGEST_NAME + 1]
    async with shared.login_turn:
        if wait := math.ceil(shared.throttle.seconds_to_wait(address, username, time.monotonic())):
            raise HTTPException(429, f"Too many wrong passwords. Try again in {wait} s.", {"Retry-After": str(wait)})
        if user := await shared.read(lambda db: accounts.authenticate(db, username, password)):
            shared.throttle.note_success(address, username)
            return user
        shared.throttle.note_failure(address, username, time.monotonic())
    # Without the name, which is often a password in the wrong field.
    log.warning("A login from %s was refused.", address)
    raise _unknown("The username or the password is wrong.")


def _unknown(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

"""Finding out which user makes a request: by a login, a token or a password."""

import asyncio
import logging
import math
import time
from typing import TYPE_CHECKING, Annotated, cast

import jwt
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from turnout.operations.access import login_settings
from turnout.operations.access import tokens as named_tokens
from turnout.operations.actor import WEB, Actor, Source
from turnout.operations.admin import names
from turnout.operations.admin import users as accounts
from turnout.store import users
from turnout.store.access import identities
from turnout.store.db.database import Database
from turnout.store.users import UserRecord
from turnout.web import base_url
from turnout.web.app_state import AppState, Shared
from turnout.web.auth.basic import KnownPasswords, credentials_in
from turnout.web.auth.throttle import Throttle
from turnout.web.auth.tokens import TokenClaims, Tokens

if TYPE_CHECKING:
    from turnout.web.auth.oidc import Provider

log = logging.getLogger("turnout.web")

COOKIE = "turnout_login"
# Airflow 2's scripts send a password with each request to these routes.
API_V1 = "/api/v1"
OIDC_CALLBACK = "/login/oidc/callback"
_LONGEST_NAME = 250
_USE_NAMED_TOKEN = "A script needs a named token, from the page Tokens or from `turnout tokens create`."

_bearer = HTTPBearer(auto_error=False, description="A named token, or one from POST /auth/token.")
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


class Authenticator:
    """Checks the passwords and the tokens of one server's users."""

    def __init__(self, shared: AppState) -> None:
        self.tokens, self.logins = Tokens(), login_settings.read()
        self.provider: Provider | None = None
        if self.logins.oidc:
            from turnout.web.auth import oidc

            self.provider = oidc.Provider(self.logins.oidc, base_url.origin() + base_url.prefix() + OIDC_CALLBACK)
        self._shared, self._throttle, self._known = shared, Throttle(), KnownPasswords()
        # One password is checked at a time: the throttle then counts exactly, and a flood takes bounded memory.
        self._turn = asyncio.Lock()

    def actor_of(self, request: Request, bearer: Bearer, db: Database) -> Actor:
        """The user is read for each request, so that a change of role or password takes effect at once."""
        if not (token := bearer.credentials if bearer else _login_cookie(request)):
            if not self.logins.has_local_users:
                raise _unauthorized(request, f"Log in first. {_USE_NAMED_TOKEN}")
            if is_v1(request):
                raise _unauthorized(request, "Send a username and a password, with basic authentication.")
            raise _unauthorized(request, "Log in first. For a token, POST a username and a password to /auth/token.")
        if bearer and named_tokens.is_named(token):
            return self._by_named_token(request, db, token)
        try:
            claims = self.tokens.read(token)
        except jwt.ExpiredSignatureError:
            raise _unauthorized(request, "The token has expired. Get a new one from /auth/token.") from None
        except jwt.PyJWTError:
            raise HTTPException(403 if bearer else 401, "That is not a token of this server.") from None
        user = users.get(db, claims.username)
        if not user or not claims.match_password_of(user) or users.is_revoked(db, claims.token_id):
            raise _unauthorized(request, "The token no longer holds. Get a new one from /auth/token.")
        if not self._may_log_in(db, user):
            raise _unauthorized(request, f"This way of logging in has been turned off. {_USE_NAMED_TOKEN}")
        request.state.claims = claims
        return self._acting_as(request, user, db)

    def _may_log_in(self, db: Database, user: UserRecord) -> bool:
        if identity := identities.of_user(db, user.username):
            return self.logins.oidc is not None and identity.issuer == self.logins.oidc.issuer
        return self.logins.has_local_users

    def _by_named_token(self, request: Request, db: Database, secret: str) -> Actor:
        if isinstance(token := named_tokens.use(db, self.logins, secret), str):
            raise _unauthorized(request, token)
        if not (user := users.get(db, token.username)):
            raise _unauthorized(request, "The token's user has been deleted.")
        return self._acting_as(request, user, db, WEB._replace(name=f"{WEB.name}, token {token.name}"))

    async def check_basic(self, request: Request) -> Actor | None:
        """Returns None if the request has no basic authentication."""
        if not (credentials := credentials_in(request.headers.get("authorization", ""))):
            return None
        names.check_texts(credentials[:1], "The username")
        # This is for clients that can only send a password. The token says who its user is.
        if named_tokens.is_named(secret := credentials[1]):
            return await self._shared.read(lambda db: self._by_named_token(request, db, secret))
        user = await self.check_password(request, *credentials, is_repeated=True)
        return await self._shared.read(lambda db: self._acting_as(request, user, db))

    def _acting_as(self, request: Request, user: UserRecord, db: Database, source: Source = WEB) -> Actor:
        request.state.actor = actor = self._shared.resolver.actor(db, user, source)
        return actor

    async def check_password(
        self, request: Request, username: str, password: str, *, is_repeated: bool = False
    ) -> UserRecord:
        """A password that comes with every request `is_repeated`, and is hashed only until it has once been right."""
        if not self.logins.has_local_users:
            raise _unauthorized(request, f"Passwords are turned off on this server. {_USE_NAMED_TOKEN}")
        address, username = request.client.host if request.client else "", username[: _LONGEST_NAME + 1]
        # Failures count against a name with its present password, so that a reset ends a lockout.
        stored = await self._shared.read(lambda db: users.get(db, username))
        guessed = f"{username} {stored and stored.password_hash}"
        async with self._turn:
            if wait := math.ceil(self._throttle.seconds_to_wait(address, guessed, time.monotonic())):
                message = f"Too many wrong passwords. Try again in {wait} s."
                raise HTTPException(429, message, {"Retry-After": str(wait)})
            # This leaves the throttle as it is, or a polling script would keep wiping a guesser's failures.
            if is_repeated and (user := await self._shared.read(lambda db: self._known.user(db, username, password))):
                return user
            if user := await self._shared.read(lambda db: accounts.authenticate(db, username, password)):
                self._throttle.note_success(address, guessed)
                if is_repeated:
                    self._known.add(user, password)
                return user
            self._throttle.note_failure(address, guessed, time.monotonic())
        # The username is not logged, since it is often a password typed into the wrong field.
        log.warning("A login from %s was refused.", address)
        raise _unauthorized(request, "The username or the password is wrong.")


def authenticator(request: Request) -> Authenticator:
    return cast(Authenticator, request.app.state.authenticator)


def login_of(request: Request) -> TokenClaims:
    """For what a person may do, and a named token may not."""
    if not (claims := getattr(request.state, "claims", None)):
        raise HTTPException(403, "This takes a login. A named token cannot do it.")
    return cast(TokenClaims, claims)


async def identify(request: Request, bearer: Bearer, shared: Shared) -> Actor:
    """It only borrows a connection, since the route may then have to wait for its turn."""
    if is_v1(request) and (actor := await authenticator(request).check_basic(request)):
        return actor
    return await shared.read(lambda db: authenticator(request).actor_of(request, bearer, db))


def is_v1(request: Request) -> bool:
    return f"{request.scope['path']}/".startswith(f"{API_V1}/")


def _login_cookie(request: Request) -> str | None:
    """A server at the host's root may have set one too. Ours has the longer path, so a browser sends it first."""
    pairs = (each.strip().partition("=") for each in request.headers.get("cookie", "").split(";"))
    return next((value for name, _, value in pairs if name == COOKIE), None)


def _unauthorized(request: Request, message: str) -> HTTPException:
    # Some clients, such as wget and urllib, send a password only once they are asked for it.
    return HTTPException(401, message, {"WWW-Authenticate": 'Basic realm="Turnout"' if is_v1(request) else "Bearer"})

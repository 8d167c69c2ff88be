"""Signed tokens, for the REST API and for the cookie of a login alike."""

import contextlib
import hashlib
import os
import secrets
import tempfile
import time
import warnings
from typing import NamedTuple

import jwt

from turnout import settings
from turnout.core.errors import UserError
from turnout.store.users import UserRecord

_ALGORITHM = "HS256"
_SHORTEST_SECRET = 16
PENDING_SECONDS = 600
# A token with an audience is not taken for a login.
_PENDING = "pending login"


class PendingLogin(NamedTuple):
    """What a browser keeps while it is at the provider. Any server can then finish the login."""

    state: str
    nonce: str
    verifier: str
    then: str


class TokenClaims(NamedTuple):
    username: str
    token_id: str
    expires_at: float
    password_mark: str

    def match_password_of(self, user: UserRecord) -> bool:
        return self.password_mark == _password_mark(user)


class Tokens:
    def __init__(self) -> None:
        self.seconds = settings.integer("api_auth", "jwt_expiration_time")
        self._secret = settings.text("api_auth", "jwt_secret") or _saved_secret()
        # Anyone who has a token can try to guess the secret offline.
        if len(self._secret) < _SHORTEST_SECRET:
            raise UserError(
                f"The secret that signs tokens has fewer than {_SHORTEST_SECRET} characters. Give a longer "
                f"[api_auth] jwt_secret, or leave it out and delete {settings.home() / 'jwt.key'} to have one made."
            )
        # Airflow generates shorter secrets than PyJWT recommends, and PyJWT would warn at every request.
        warnings.filterwarnings("ignore", module="jwt")

    def issue(self, user: UserRecord) -> str:
        claims = {"sub": user.username, "jti": secrets.token_hex(12), "exp": int(time.time()) + self.seconds}
        return jwt.encode(claims | {"pwd": _password_mark(user)}, self._secret, _ALGORITHM)

    def read(self, token: str) -> TokenClaims:
        """Raises one of PyJWT's errors unless the token is ours and has not expired."""
        names = ["sub", "jti", "exp", "pwd"]
        claims = jwt.decode(token, self._secret, [_ALGORITHM], {"require": names})
        return TokenClaims(*(claims[name] for name in names))

    def seal(self, pending: PendingLogin) -> str:
        claims = {"aud": _PENDING, "exp": int(time.time()) + PENDING_SECONDS, "login": pending}
        return jwt.encode(claims, self._secret, _ALGORITHM)

    def unseal(self, token: str) -> PendingLogin:
        """Raises as `read` does."""
        return PendingLogin(*jwt.decode(token, self._secret, [_ALGORITHM], audience=_PENDING)["login"])


def _password_mark(user: UserRecord) -> str:
    """Returns a value that changes with the password. The hash is salted, so it reveals nothing about the password."""
    return hashlib.sha256(user.password_hash.encode()).hexdigest()[:16]


def _saved_secret() -> str:
    file = settings.made_home() / "jwt.key"
    try:
        if not file.exists():
            # A hard link appears atomically, keeps the file's private mode, and fails if another server was first.
            with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=".jwt-") as new:
                print(secrets.token_urlsafe(48), file=new, flush=True)
                os.fsync(new.fileno())
                with contextlib.suppress(FileExistsError):
                    os.link(new.name, file)
        return file.read_text(errors="replace").strip()
    except OSError as error:
        raise UserError(f"The key file {file} cannot be used: {error.strerror}.") from None

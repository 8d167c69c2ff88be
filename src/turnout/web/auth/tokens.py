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


class Claims(NamedTuple):
    username: str
    token_id: str
    expires_at: float
    password_mark: str

    def still_fit(self, user: UserRecord) -> bool:
        return self.password_mark == _mark(user)


class Tokens:
    def __init__(self) -> None:
        self.seconds = settings.integer("api_auth", "jwt_expiration_time")
        self._secret = settings.text("api_auth", "jwt_secret") or _saved_secret()
        # Anyone with a token can try out secrets on it at leisure.
        if len(self._secret) < _SHORTEST_SECRET:
            raise UserError(
                f"The secret that signs tokens has fewer than {_SHORTEST_SECRET} characters. Give a longer "
                f"[api_auth] jwt_secret, or leave it out and delete {settings.home() / 'jwt.key'} to have one made."
            )
        # Airflow makes secrets that are shorter than PyJWT likes, and it would say so at every request.
        warnings.filterwarnings("ignore", module="jwt")

    def issue(self, user: UserRecord) -> str:
        claims = {"sub": user.username, "jti": secrets.token_hex(12), "exp": int(time.time()) + self.seconds}
        return jwt.encode(claims | {"pwd": _mark(user)}, self._secret, _ALGORITHM)

    def read(self, token: str) -> Claims:
        """Raises one of PyJWT's errors unless the token is ours and has not expired."""
        names = ["sub", "jti", "exp", "pwd"]
        claims = jwt.decode(token, self._secret, [_ALGORITHM], {"require": names})
        return Claims(*(claims[name] for name in names))


def _mark(user: UserRecord) -> str:
    """Changes with the password. The hash is salted, so this tells nothing about it."""
    return hashlib.sha256(user.password_hash.encode()).hexdigest()[:16]


def _saved_secret() -> str:
    file = settings.made_home() / "jwt.key"
    try:
        if not file.exists():
            # A link appears whole, keeps the temporary file's private mode, and fails if another server was first.
            with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=".jwt-") as new:
                print(secrets.token_urlsafe(48), file=new, flush=True)
                os.fsync(new.fileno())
                with contextlib.suppress(FileExistsError):
                    os.link(new.name, file)
        return file.read_text(errors="replace").strip()
    except OSError as error:
        raise UserError(f"The key file {file} cannot be used: {error.strerror}.") from None

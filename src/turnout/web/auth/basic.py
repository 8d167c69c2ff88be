"""Basic authentication: reading its header, and recognising a password that has been checked before."""

import base64
import hmac
import secrets

from turnout.store import users
from turnout.store.db.database import Database
from turnout.store.users import UserRecord


def credentials_in(header: str) -> tuple[str, str] | None:
    scheme, _, encoded = header.partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        raw = base64.b64decode(encoded)
    except ValueError:
        return None
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        # This is what `requests` and urllib3 send.
        text = raw.decode("latin-1")
    username, _, password = text.partition(":")
    return username, password


class KnownPasswords:
    """Keeps a keyed digest of each user's last right password, which takes microseconds to compare."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self._digests: dict[str, bytes] = {}

    def add(self, user: UserRecord, password: str) -> None:
        self._digests[user.username] = self._digest(user, password)

    def user(self, db: Database, username: str, password: str) -> UserRecord | None:
        """The user is read each time, and the digest covers the stored hash, so a change takes effect at once."""
        user = users.get(db, username)
        is_known = user and hmac.compare_digest(self._digests.get(username, b""), self._digest(user, password))
        return user if is_known else None

    def _digest(self, user: UserRecord, password: str) -> bytes:
        return hmac.digest(self._key, f"{user.password_hash}\0{password}".encode(), "sha256")

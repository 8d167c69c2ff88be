"""Encryption at rest, with the Fernet keys of [core] fernet_key and of a file in the home. The first key encrypts."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from turnout import settings
from turnout.core.errors import UserError

# Imported when first needed, since most runs touch no secret.
if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet


def file() -> Path:
    return settings.home() / "fernet.key"


def is_configured() -> bool:
    return bool(_configured())


def encrypt(text: str) -> str:
    """Call it in a transaction, whose lock keeps two first uses from making two keys."""
    while not (cipher := _cipher()):
        add_key()
    return cipher.encrypt(text.encode(errors="surrogatepass")).decode()


def decrypt(token: str, subject: str) -> str:
    from cryptography.fernet import InvalidToken

    try:
        if cipher := _cipher():
            return cipher.decrypt(token).decode(errors="surrogatepass")
        problem = "there is no key"
    except InvalidToken:
        problem = "it was encrypted with another key"
    raise UserError(
        f"{subject} cannot be decrypted: {problem}. Restore {file()}, add the key to [core] fernet_key, "
        "or delete the entry and set it again."
    )


def add_key() -> None:
    """Puts a new key first in the file. The old keys stay, so an interrupted rotation loses nothing."""
    from cryptography.fernet import Fernet

    _save([Fernet.generate_key().decode(), *_saved()])


def forget_old_keys() -> None:
    """Call it once all values use the newest key. The one before stays, for a process that has just read a value."""
    _save(_saved()[:2])


def _configured() -> list[str]:
    return settings.text("core", "fernet_key").replace(",", " ").split()


def _saved() -> list[str]:
    try:
        return file().read_text("utf-8-sig").split()
    except FileNotFoundError:
        return []
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"The key file {file()} cannot be read: {error}.") from None


def _cipher() -> "MultiFernet | None":
    """Reads the keys at each call, so that a running scheduler sees a rotation."""
    from cryptography.fernet import Fernet, MultiFernet

    fernets: list[Fernet] = []
    for source, keys in (("[core] fernet_key", _configured()), (file(), _saved())):
        try:
            fernets += map(Fernet, keys)
        except ValueError:
            message = f"{source} holds something that is not a Fernet key: 32 bytes in URL-safe base64."
            raise UserError(message) from None
    return MultiFernet(fernets) if fernets else None


def _save(keys: Sequence[str]) -> None:
    """Syncs the keys to disk before they are used. The temporary file is readable only by its owner."""
    home = settings.made_home()
    try:
        with tempfile.NamedTemporaryFile("w", dir=home, prefix=".fernet-", delete=False) as partial:
            print(*keys, sep="\n", file=partial, flush=True)
            os.fsync(partial.fileno())
        os.replace(partial.name, file())
        folder = os.open(home, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    except OSError as error:
        raise UserError(f"The key file {file()} cannot be written: {error.strerror}.") from None

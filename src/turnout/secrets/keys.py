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
    """Puts a new key first in the file. The others stay, so nothing is lost if what follows is cut short."""
    from cryptography.fernet import Fernet

    _save([Fernet.generate_key().decode(), *_saved()])


def forget_old_keys() -> None:
    """For when all is encrypted with the newest. One more stays, for whoever read a value just before that."""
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
    """Read each time, so that a running scheduler follows a rotation."""
    from cryptography.fernet import Fernet, MultiFernet

    fernets: list[Fernet] = []
    for source, keys in (("[core] fernet_key", _configured()), (file(), _saved())):
        try:
            fernets += map(Fernet, keys)
        except ValueError:
            raise UserError(
                f"{source} holds something that is not a Fernet key: 32 bytes in URL-safe base64."
            ) from None
    return MultiFernet(fernets) if fernets else None


def _save(keys: Sequence[str]) -> None:
    """On disk for good before anything is encrypted with it. A temporary file is its owner's alone from the start."""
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

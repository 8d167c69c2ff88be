"""Which libraries an interpreter's files and tasks have imported, kept in the home for the next start."""

import contextlib
import os
import time
import zlib
from collections.abc import Iterable

import msgspec

from turnout import settings

_DAY = 86400
_DAYS_KEPT = 30


class LibraryRecord:
    """It is a cache, so a file that cannot be read or written does no harm."""

    def __init__(self, interpreter: str) -> None:
        self._path = settings.home() / "libraries" / f"{zlib.crc32(os.fsencode(interpreter)):08x}.json"
        # The day on which each was last imported. Each comes after those that it needs.
        self.modules: dict[str, int] = {}
        with contextlib.suppress(OSError, msgspec.DecodeError):
            stored = msgspec.json.decode(self._path.read_bytes(), type=dict[str, int])
            self.modules = {name: day for name, day in stored.items() if day > _today() - _DAYS_KEPT}

    def add(self, modules: Iterable[str]) -> None:
        if not (seen := dict.fromkeys(modules, _today())).items() <= self.modules.items():
            self.modules |= seen
            with contextlib.suppress(OSError):
                self._path.parent.mkdir(exist_ok=True)
                (draft := self._path.with_suffix(f".{os.getpid()}")).write_bytes(msgspec.json.encode(self.modules))
                draft.replace(self._path)


def _today() -> int:
    return int(time.time() // _DAY)

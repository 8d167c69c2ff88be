"""Reading a log that other machines have written, as if it were one file."""

import bisect
import io
import itertools
import os
from typing import TYPE_CHECKING, BinaryIO

from turnout.core.errors import UserError
from turnout.executors.remote import remote_logs
from turnout.store.cluster import log_parts
from turnout.store.cluster.log_parts import Part
from turnout.store.db.database import Database

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BUFFER_BYTES = 2**18


def open_log(run: int, name: str, db: Database | None = None) -> BinaryIO | None:
    joined = _JoinedParts(run, name, db)
    if joined.seek(0, os.SEEK_END):
        joined.seek(0)
        return io.BufferedReader(joined, _BUFFER_BYTES)
    joined.close()
    return None


class _JoinedParts(io.RawIOBase):
    """A log's parts as one file. Without `db` it opens its own connection, since a download may outlast its request."""

    def __init__(self, run: int, name: str, db: Database | None) -> None:
        self._is_borrowed = db is not None
        self._db = db or Database()
        self._run, self._name = run, name
        self._offset = 0
        self._parts: list[Part] = []
        self._starts = [0]

    def close(self) -> None:
        if hasattr(self, "_db") and not self._is_borrowed:
            self._db.close()
        super().close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            self._refresh()
        self._offset = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: self._starts[-1]}[whence]
        return self._offset

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        if (data := self._read(len(view))) is None:
            self._refresh()
            data = self._read(len(view)) or b""
        view[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def _refresh(self) -> None:
        self._parts = log_parts.of_log(self._db, self._run, self._name)
        self._starts = [0, *itertools.accumulate(part.size for part in self._parts)]

    def _read(self, most: int) -> bytes | None:
        """Returns None if the part has moved to the remote folder since the last refresh."""
        if (index := bisect.bisect_right(self._starts, self._offset) - 1) >= len(self._parts):
            return b""
        part, skipped = self._parts[index], self._offset - self._starts[index]
        size = min(most, part.size - skipped)
        if not part.remote:
            return log_parts.data(self._db, part, skipped, size)
        if not (folder := remote_logs.folder()):
            raise UserError(
                f"The log is in the remote folder, as {part.remote}. Turn [logging] remote_logging on here."
            )
        try:
            return folder.read(part.remote, skipped, size)
        except OSError as error:
            raise UserError(f"{part.remote} cannot be read from the remote log folder: {error}") from None

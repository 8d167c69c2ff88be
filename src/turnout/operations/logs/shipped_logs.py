"""Reading a log from the database and the remote log folder, as if it were one file."""

import bisect
import itertools
from typing import BinaryIO

from turnout import settings
from turnout.core.errors import UserError
from turnout.executors.logs import remote_folder
from turnout.operations.logs.seekable_log import SeekableLog
from turnout.store.cluster import log_parts
from turnout.store.cluster.log_parts import Part
from turnout.store.db.database import Database


def open_log(run: int, name: str, db: Database | None = None) -> BinaryIO | None:
    joined = _JoinedParts(run, name, db)
    if joined.measure() or joined.parts:
        return joined.buffered()
    joined.close()
    return None


class _JoinedParts(SeekableLog):
    """A log's parts as one file. Without `db` it opens its own connection, since a download may outlast its request."""

    def __init__(self, run: int, name: str, db: Database | None) -> None:
        self._is_borrowed = db is not None
        self._db = db or Database()
        self._run, self._name = run, name
        self.parts: list[Part] = []
        self._starts = [0]

    def close(self) -> None:
        if hasattr(self, "_db") and not self._is_borrowed:
            self._db.close()
        super().close()

    def read_at(self, offset: int, most: int) -> bytes:
        if (data := self._read(offset, most)) is None:
            self.measure()
            data = self._read(offset, most)
        return data or b""

    def measure(self) -> int:
        self.parts = log_parts.of_log(self._db, self._run, self._name)
        self._starts = [0, *itertools.accumulate(part.size for part in self.parts)]
        return self._starts[-1]

    def _read(self, offset: int, most: int) -> bytes | None:
        """Returns None if the part has moved to the remote folder since it was last measured."""
        if (index := bisect.bisect_right(self._starts, offset) - 1) >= len(self.parts):
            return b""
        part, skipped = self.parts[index], offset - self._starts[index]
        size = min(most, part.size - skipped)
        if not part.remote:
            return log_parts.data(self._db, part, skipped, size)
        if not (url := settings.text("logging", "remote_base_log_folder")):
            raise UserError(
                f"The log is {part.remote} in the remote folder. Set [logging] remote_base_log_folder here."
            )
        try:
            return remote_folder.for_reading(url).read(part.remote, skipped, size)
        except UserError as error:
            raise UserError(f"{part.remote} cannot be read from the remote log folder: {error}") from None

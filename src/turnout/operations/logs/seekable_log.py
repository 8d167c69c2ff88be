"""A log that is not a local file, made to look like one."""

import io
import os
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BUFFER_BYTES = 2**18


class SeekableLog(io.RawIOBase):
    _offset = 0

    def measure(self) -> int:
        """Its size as it is now."""
        raise NotImplementedError

    def read_at(self, offset: int, most: int) -> bytes:
        raise NotImplementedError

    def buffered(self) -> BinaryIO:
        return io.BufferedReader(self, _BUFFER_BYTES)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (self.measure() if whence == os.SEEK_END else self._offset * (whence == os.SEEK_CUR))
        return self._offset

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self.read_at(self._offset, len(view))
        view[: len(data)] = data
        self._offset += len(data)
        return len(data)

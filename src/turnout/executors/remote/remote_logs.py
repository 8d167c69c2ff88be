"""The remote log folder: anything that fsspec can write to."""

from typing import BinaryIO

from turnout import settings
from turnout.core.errors import UserError

_BLOCK_BYTES = 2**22


class RemoteLogFolder:
    def __init__(self, url: str, setting: str = "[logging] remote_base_log_folder") -> None:
        try:
            import fsspec

            self._files, self._root = fsspec.url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise UserError(f"{setting} cannot be used: {error}") from None

    def upload(self, name: str, path: str, start: int, size: int) -> None:
        target = f"{self._root}/{name}"
        if "file" in self._files.protocol:
            self._files.makedirs(target.rpartition("/")[0], exist_ok=True)
        with open(path, "rb") as source, self._files.open(target, "wb") as sink:
            source.seek(start)
            while size and (block := source.read(min(size, _BLOCK_BYTES))):
                sink.write(block)
                size -= len(block)

    def open(self, name: str) -> BinaryIO:
        file: BinaryIO = self._files.open(f"{self._root}/{name}", "rb", block_size=_BLOCK_BYTES)
        return file

    def read(self, name: str, start: int, size: int) -> bytes:
        return bytes(self._files.cat_file(f"{self._root}/{name}", start, start + size))


def folder() -> RemoteLogFolder | None:
    if not settings.flag("logging", "remote_logging"):
        return None
    if not (url := settings.text("logging", "remote_base_log_folder")):
        raise UserError("[logging] remote_logging is on, so set remote_base_log_folder, such as s3://bucket/logs.")
    return RemoteLogFolder(url)

"""The kinds of storage that a remote log folder can be in."""

import contextlib
import importlib
import io
import shutil
from collections.abc import Iterator
from typing import IO, Any, Protocol
from urllib.parse import urlsplit

from turnout import settings
from turnout.sdk.extensions import provider_names
from turnout.sdk.io import stores


class Store(Protocol):
    """A file that does not exist gives FileNotFoundError."""

    def write(self, name: str, source: IO[bytes]) -> None: ...
    def read(self, name: str, start: int, size: int) -> bytes: ...
    def size(self, name: str) -> int: ...


def connect(url: str, conn_id: str) -> Store:
    scheme = urlsplit(url).scheme
    if scheme != "s3":
        return _FileSystem(url, scheme, conn_id)
    if not (conn_id or settings.flag("logging", "encrypt_s3_logs")):
        with contextlib.suppress(ImportError):
            return _FileSystem(url, scheme, conn_id)
    return _S3(url, conn_id)


class _S3:
    """Through the provider's hook, as in Airflow, since a team that keeps its logs in S3 need not have s3fs."""

    def __init__(self, url: str, conn_id: str) -> None:
        try:
            hooks = importlib.import_module("airflow.providers.amazon.aws.hooks.s3")
        except ImportError as error:
            raise ImportError(f"S3 needs Amazon's provider. {provider_names.how_to_install('amazon')}") from error
        self._client = hooks.S3Hook(aws_conn_id=conn_id or None).get_conn()
        self._bucket, _, self._prefix = url.partition("://")[2].partition("/")
        self._extra = {"ServerSideEncryption": "AES256"} if settings.flag("logging", "encrypt_s3_logs") else {}

    def write(self, name: str, source: IO[bytes]) -> None:
        self._client.upload_fileobj(source, self._bucket, self._key(name), ExtraArgs=dict(self._extra))

    def read(self, name: str, start: int, size: int) -> bytes:
        with self._finding(name) as where:
            return bytes(self._client.get_object(**where, Range=f"bytes={start}-{start + size - 1}")["Body"].read())

    def size(self, name: str) -> int:
        with self._finding(name) as where:
            return int(self._client.head_object(**where)["ContentLength"])

    def _key(self, name: str) -> str:
        return f"{self._prefix.strip('/')}/{name}".lstrip("/")

    @contextlib.contextmanager
    def _finding(self, name: str) -> Iterator[dict[str, str]]:
        try:
            yield {"Bucket": self._bucket, "Key": self._key(name)}
        except self._client.exceptions.ClientError as error:
            if error.response.get("Error", {}).get("Code") in ("404", "NoSuchKey"):
                raise FileNotFoundError(name) from None
            raise


class _FileSystem:
    """A provider's file system for the connection or, with none, fsspec's own with the machine's credentials."""

    def __init__(self, url: str, scheme: str, conn_id: str) -> None:
        import fsspec

        self._is_local = scheme in stores.LOCAL_SCHEMES
        if conn_id and not self._is_local:
            self._files = stores.get_fs(scheme, conn_id)
            root = self._files._strip_protocol(url)
        else:
            self._files, root = fsspec.url_to_fs(url)
        self._root = root.rstrip("/")

    def write(self, name: str, source: IO[bytes]) -> None:
        target = f"{self._root}/{name}"
        if self._is_local:
            self._files.makedirs(target.rpartition("/")[0], exist_ok=True)
        with self._files.open(target, "wb") as sink:
            shutil.copyfileobj(source, sink, 2**22)

    def read(self, name: str, start: int, size: int) -> bytes:
        return bytes(self._files.cat_file(f"{self._root}/{name}", start=start, end=start + size))

    def size(self, name: str) -> int:
        return int(self._files.size(f"{self._root}/{name}"))


class Slice(io.RawIOBase):
    """The next `size` bytes of a file, which may still be growing."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._left = file, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(wanted := min(len(buffer), self._left))
        if len(data) < wanted:
            raise OSError("The local file has become shorter.")
        buffer[:wanted], self._left = data, self._left - wanted
        return wanted

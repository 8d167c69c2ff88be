"""ObjectStoragePath: a path in any fsspec file system, which takes its credentials from a connection."""

import functools
import re
import shutil
from collections.abc import Callable, Mapping
from typing import IO, Any

from upath import UPath
from upath._stat import UPathStatResult
from upath.extensions import ProxyUPath

from turnout.core.backports import Self
from turnout.sdk.io import stores
from turnout.sdk.lineage import get_hook_lineage_collector
from turnout.sdk.templates.template_fields import Templated

# A URL's user part names a connection. If it has a colon, it is a login and a password, and is left to fsspec.
_WITH_CONNECTION = re.compile(r"([\w+.-]+://)([^/@:]*)@(.*)", re.DOTALL)


class _OnFirstUse:
    """A proxy for a file system, so that a path at the top of a DAG file reads no connection and opens no socket."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self.connect = connect

    def __getattr__(self, name: str) -> Any:
        return getattr(self.connect(), name)


class StatResult(dict[str, Any]):
    """The file system's information about a file, by key and under the attribute names of os.stat()."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("st_"):
            raise AttributeError(name)
        return getattr(UPathStatResult.from_info(self), name)


class ObjectStoragePath(ProxyUPath, Templated):
    """The connection is `conn_id`, or is named in the URL, as in s3://aws_default@bucket/key."""

    # Stored values name the class by this module.
    __module__ = "airflow.io.path"
    __version__ = 1
    sep = "/"
    conn_id: str | None

    def __init__(self, *args: Any, protocol: str | None = None, conn_id: str | None = None, **options: Any) -> None:
        first, *rest = args or ("",)
        if isinstance(first, ObjectStoragePath):
            conn_id = conn_id or first.conn_id
            first = first.__wrapped__
        elif isinstance(first, str) and (named := _WITH_CONNECTION.fullmatch(first)):
            first, conn_id = named[1] + named[3], conn_id or named[2]
        super().__init__(first, *rest, protocol=protocol or None, **options)
        self.conn_id = conn_id or None
        self._connect = self._connector()
        self._set_file_system()

    def _connector(self) -> Callable[[], Any]:
        protocol, conn_id, options = self.protocol or "file", self.conn_id, dict(self.storage_options)
        if not options:
            return lambda: stores.attach(protocol, conn_id).fs
        if conn_id:
            return functools.cache(lambda: stores.get_fs(protocol, conn_id, options))
        # These options are fsspec's, as in anon=True.
        return functools.cache(lambda: UPath(str(self), **options).fs)

    def _set_file_system(self) -> None:
        if self.protocol:
            # universal-pathlib has no public way to give a path its file system.
            self.__wrapped__._fs_cached = _OnFirstUse(self._connect)

    def _from_upath(self, upath: UPath, /) -> Self:  # type: ignore[override]
        """universal-pathlib calls this for every path that it derives from this one."""
        derived = super()._from_upath(upath)
        derived.conn_id, derived._connect = self.conn_id, self._connect
        derived._set_file_system()
        return derived

    @classmethod
    def cwd(cls) -> Self:
        return cls(UPath.cwd())

    @classmethod
    def home(cls) -> Self:
        return cls(UPath.home())

    def __str__(self) -> str:
        plain = super().__str__()
        return plain.replace("://", f"://{self.conn_id}@", 1) if self.conn_id else plain

    def __fspath__(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectStoragePath) and str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).deserialize, (self.serialize(), self.__version__)

    def serialize(self) -> dict[str, Any]:
        return {"path": str(self), "conn_id": self.conn_id, "kwargs": dict(self.storage_options)}

    @classmethod
    def deserialize(cls, data: Mapping[str, Any], version: int) -> Self:
        return cls(data["path"], conn_id=data["conn_id"], **data["kwargs"])

    def _with_text(self, text: str) -> Self:
        return type(self)(text, **self.storage_options)

    @property
    def fs(self) -> Any:
        return self._connect()

    @property
    def bucket(self) -> str:
        return "" if self._is_local else self.path.partition("/")[0]

    container = bucket

    @property
    def key(self) -> str:
        return self.path.removeprefix(self.bucket).lstrip("/")

    @property
    def namespace(self) -> str:
        return f"{self.protocol}://{self.bucket}" if self.bucket else self.protocol

    @property
    def _is_local(self) -> bool:
        return self.protocol in stores.LOCAL_SCHEMES

    def samestore(self, other: object) -> bool:
        return isinstance(other, ObjectStoragePath) and self._store == other._store

    @property
    def _store(self) -> tuple[object, ...]:
        return "file" if self._is_local else self.protocol, self.conn_id, dict(self.storage_options)

    def samefile(self, other_path: object) -> bool:
        if not isinstance(other_path, ObjectStoragePath) or not self.samestore(other_path):
            return False
        return bool(super().samefile(other_path.__wrapped__))

    def open(self, mode: str = "r", *args: Any, **kwargs: Any) -> IO[Any]:  # type: ignore[override]
        self._record_lineage(is_output="r" not in mode)
        return super().open(mode, *args, **kwargs)

    def stat(self, *, follow_symlinks: bool = True) -> StatResult:
        return StatResult(self.fs.info(self.path), protocol=self.protocol, conn_id=self.conn_id)

    def size(self) -> int:
        return int(self.fs.size(self.path))

    def ukey(self) -> str:
        """Returns a key that changes when the file does."""
        return str(self.fs.ukey(self.path))

    def checksum(self) -> int:
        return int(self.fs.checksum(self.path))

    def read_block(self, offset: int, length: int | None, delimiter: bytes | None = None) -> bytes:
        return bytes(self.fs.read_block(self.path, offset, length, delimiter))

    def sign(self, expiration: int = 100, **kwargs: Any) -> str:
        """Returns a URL that gives access for `expiration` seconds."""
        return str(self.fs.sign(self.path, expiration=expiration, **kwargs))

    def replace(self, target: Any) -> Self:
        return self.rename(target)

    def rename(self, target: Any, **kwargs: Any) -> Self:
        if isinstance(target, str) and "://" in target:
            target = ObjectStoragePath(target, conn_id=None if _WITH_CONNECTION.match(target) else self.conn_id)
        if isinstance(target, ObjectStoragePath) and target.conn_id not in (None, self.conn_id):
            raise ValueError(f"{self} cannot be renamed to {target}, which is in another store. Use move().")
        return super().rename(target, **kwargs)

    def copy(self, dst: Any, recursive: bool = False, **kwargs: Any) -> None:  # type: ignore[override]
        """From one remote store to a folder in another, each file keeps its whole key, as in Airflow."""
        dst = ObjectStoragePath(dst)
        self._record_lineage(is_output=False)
        dst._record_lineage(is_output=True)
        if not recursive and self.is_dir() and (self.samestore(dst) or self._is_local or dst._is_local):
            raise IsADirectoryError(f"{self} is a folder. Pass recursive=True.")
        if self.samestore(dst):
            self.fs.copy(self.path, dst.path, recursive=recursive, **kwargs)
        elif self._is_local:
            dst.fs.put(self.path, dst.path, recursive=recursive, **kwargs)
        elif dst._is_local:
            self.fs.get(self.path, dst.path, recursive=recursive, **kwargs)
        elif not self.is_dir():
            self._stream_to(dst / self.key if not dst.key or dst.key.endswith("/") or dst.is_dir() else dst)
        elif dst.is_file():
            raise NotADirectoryError(f"The folder {self} cannot be copied to {dst}, which is a file.")
        else:
            for file in map(self.with_segments, self.fs.find(self.path)):
                file._stream_to(dst / file.key)

    def _stream_to(self, target: "ObjectStoragePath") -> None:
        with self.fs.open(self.path, "rb") as source:
            target.fs.makedirs(target.parent.path, exist_ok=True)
            with target.fs.open(target.path, "wb") as copy:
                shutil.copyfileobj(source, copy)

    def move(self, path: Any, recursive: bool = False, **kwargs: Any) -> None:  # type: ignore[override]
        path = ObjectStoragePath(path)
        if not recursive and self.is_dir() and not (self._is_local and self.samestore(path)):
            raise IsADirectoryError(f"{self} is a folder. Pass recursive=True.")
        if self.samestore(path):
            self._record_lineage(is_output=False)
            path._record_lineage(is_output=True)
            self.fs.move(self.path, path.path, recursive=recursive, **kwargs)
        else:
            self.copy(path, recursive=recursive, **kwargs)
            self.fs.rm(self.path, recursive=recursive)

    def copy_into(self, target_dir: Any, recursive: bool = False, **kwargs: Any) -> None:  # type: ignore[override]
        self.copy(self._inside(target_dir), recursive, **kwargs)

    def move_into(self, target_dir: Any, recursive: bool = False, **kwargs: Any) -> None:  # type: ignore[override]
        self.move(self._inside(target_dir), recursive, **kwargs)

    def _inside(self, folder: Any) -> "ObjectStoragePath":
        if not ObjectStoragePath(folder).is_dir():
            raise NotADirectoryError(f"{folder} is not a folder.")
        return ObjectStoragePath(folder) / self.name

    def _record_lineage(self, *, is_output: bool) -> None:
        collector = get_hook_lineage_collector()
        (collector.add_output_asset if is_output else collector.add_input_asset)(self, uri=str(self))

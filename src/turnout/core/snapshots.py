"""The files of a source at one moment."""

import hashlib
from functools import cached_property

import msgspec
from msgspec import Struct


class SourceFile(Struct, frozen=True, array_like=True):
    # The SHA-256 of its bytes.
    digest: str
    # A run keeps its code. Any other file is data, which is stored only for workers that lack it.
    is_code: bool
    is_executable: bool


class Snapshot(Struct, frozen=True, dict=True):
    source: str
    commit: str | None
    # By their paths from the source's root.
    files: dict[str, SourceFile]

    @cached_property
    def digest(self) -> str:
        content = self.source, self.commit, sorted(self.files.items())
        return hashlib.sha256(msgspec.msgpack.encode(content)).hexdigest()

    @cached_property
    def code(self) -> dict[str, str]:
        """The digest of each file of code."""
        return {path: file.digest for path, file in self.files.items() if file.is_code}

    def has_code_of(self, other: "Snapshot") -> bool:
        return (self.commit, self.code) == (other.commit, other.code)

    def changed_code(self, other: "Snapshot") -> list[str]:
        return sorted({path for path, _ in self.code.items() ^ other.code.items()})

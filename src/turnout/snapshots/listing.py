"""Which files of a source belong in a snapshot, and their digests."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import NamedTuple

from turnout import dag_folder, settings, written_files
from turnout.core.errors import UserError, listing
from turnout.core.snapshots import SourceFile

_INSTALLED = ("__pycache__", "node_modules")
# dbt writes SQL files there itself.
_DBT_OUTPUT = ("target", "logs", "dbt_packages")
# A source may be the home itself.
_OURS_IN_HOME = re.compile(r"versions|sources|runtime|tries|workers|owners|airflow\.cfg|.*\.(key|lock|pid|db|db-.*)")
_UNDECODABLE = re.compile("[\udc80-\udcff]")
MOST_FILES = 50_000
# A file that has changed so lately can change again within the same tick of the file system's clock.
_TICK_NS = 50_000_000

_digests: dict[str, tuple[tuple[int, ...], str]] = {}


class TooLarge(UserError):
    pass


class _Found(NamedTuple):
    size: int
    path: str
    is_code: bool
    is_executable: bool


class Listing(NamedTuple):
    root: str
    found: list[_Found]
    # Says which data files did not fit.
    warning: str | None

    def files(self, *, with_data: bool) -> dict[str, SourceFile]:
        return {
            path: SourceFile(digest, is_code, is_executable)
            for _, path, is_code, is_executable in self.found
            if (is_code or with_data) and (digest := digest_of(os.path.join(self.root, path)))
        }


def of_folder(root: str, inputs: Collection[str], outputs: Collection[str], *, with_data: bool) -> Listing:
    """`inputs` are code and `outputs` are data, whatever their names. Raises TooLarge if the code alone is."""
    room, code, data = settings.integer("turnout", "max_source_bytes"), list[_Found](), list[_Found]()
    cure = "Name what is not code in [turnout] unversioned, or raise [turnout] max_source_bytes."
    for count, (path, entry, is_output) in enumerate(_files(root)):
        if count == MOST_FILES:
            raise TooLarge(f"It has more than {MOST_FILES:,} files. Name what is not code in [turnout] unversioned.")
        is_code = path not in outputs and (path in inputs or (not is_output and written_files.looks_like_code(path)))
        if (is_code or (with_data and not path.endswith(".log"))) and os.access(entry.path, os.R_OK):
            status = entry.stat()
            (code if is_code else data).append(
                _Found(status.st_size, path, is_code, bool(status.st_mode & stat.S_IXUSR))
            )
    if (needed := sum(each.size for each in code)) > room:
        raise TooLarge(
            f"Its code has {needed:,} bytes, and the limit is {room:,}. The largest is {max(code).path}. {cure}"
        )
    found, left_out = [], []
    for each in code + sorted(data):
        if (room := room - each.size) < 0:
            left_out.append(each.path)
        else:
            found.append(each)
    return Listing(root, found, f"{listing(left_out[::-1])} did not fit. {cure}" if left_out else None)


def named_as_code(root: str) -> set[str]:
    found = islice(_files(root), MOST_FILES)
    return {path for path, _, is_output in found if not is_output and written_files.looks_like_code(path)}


def digest_of(path: str) -> str | None:
    """None if it cannot be read. A file is read again only if it has changed."""
    try:
        status = os.stat(path)
        signature = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if (known := _digests.get(path)) and known[0] == signature:
            return known[1]
        is_settled = time.time_ns() - status.st_ctime_ns > _TICK_NS
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
    if is_settled:
        _digests[path] = signature, digest
    return digest


def _files(root: str) -> Iterator[tuple[str, os.DirEntry[str], bool]]:
    """Yields each file with its path from the root, and whether it is in a folder of dbt's output."""
    is_unversioned = _unversioned()
    home, logs = map(os.path.realpath, [settings.home(), settings.path("logging", "base_log_folder")])
    waiting: list[tuple[str, bool, tuple[str, ...]]] = [("", False, (os.path.realpath(root),))]
    while waiting:
        prefix, is_output, real_folders = waiting.pop()
        try:
            with os.scandir(os.path.join(root, prefix)) as found:
                entries = {entry.name: entry for entry in found}
        except (PermissionError, FileNotFoundError, NotADirectoryError):
            continue
        if prefix and ("pyvenv.cfg" in entries or "conda-meta" in entries):
            continue
        for name, entry in entries.items():
            if _is_hidden(name) or (real_folders[-1] == home and _OURS_IN_HOME.fullmatch(name)):
                continue
            if _is_folder(entry) and name not in _INSTALLED and not is_unversioned(f"{prefix}{name}/"):
                # A link may lead back up the tree.
                if (real := os.path.realpath(entry.path)) not in (*real_folders, logs):
                    is_dbts = name in _DBT_OUTPUT and "dbt_project.yml" in entries
                    waiting.append((f"{prefix}{name}/", is_output or is_dbts, (*real_folders, real)))
            elif _is_file(entry) and not is_unversioned(prefix + name):
                yield prefix + name, entry, is_output


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """The entry's own methods raise for a link that leads to itself, or into a folder that we may not enter."""
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def _is_file(entry: os.DirEntry[str]) -> bool:
    return os.path.isfile(entry.path) if entry.is_symlink() else entry.is_file()


def _is_hidden(name: str) -> bool:
    """Files such as .env often hold secrets. A name that is not UTF-8 cannot be stored."""
    return (name.startswith(".") and name != dag_folder.IGNORE_FILE) or bool(_UNDECODABLE.search(name))


def _unversioned() -> Callable[[str], bool]:
    if not (patterns := settings.text("turnout", "unversioned").replace(",", "\n").splitlines()):
        return lambda _: False
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(pattern.strip() for pattern in patterns).match_file
    except ValueError as error:
        raise UserError(f"The setting [turnout] unversioned has an invalid pattern: {error}.") from None

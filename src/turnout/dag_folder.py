"""Finding DAG files in a folder, and reading them."""

import itertools
import os
import re
import warnings
import zlib
from collections.abc import Callable, Iterator
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from turnout import dag_archives, dag_sources, settings
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.core.records import DEFAULT_SOURCE, DagFile, Stamp

IGNORE_FILE = ".airflowignore"

_UNDECODABLE = re.compile("[\udc80-\udcff]")


class _RefusedIgnoreFile(UserError):
    pass


class _IgnoreRule(NamedTuple):
    # It is given an absolute path, which ends with a slash if it is a folder's.
    matches: Callable[[str], object]
    excludes: bool


def read(path: str | Path, root: str | Path | None = None) -> DagFile:
    """`root` is the folder that the file was found in. By default: that of its source, if it is in one."""
    path = Path(os.path.abspath(path))
    source = dag_sources.containing(path)
    root = root or (source.root if source else (dag_archives.archive_of(path) or path).parent)
    try:
        text = decode_source(_bytes_of(path))
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except (SyntaxError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None
    return DagFile(str(path), text, str(root), source.name if source else DEFAULT_SOURCE)


def _bytes_of(path: Path) -> bytes:
    if path.name == IGNORE_FILE:
        _patterns(path)
        raise UserError(f"{path} is no DAG file.")
    if dag_archives.is_archive(path):
        names = listing([each.name for each in dag_archives.python_files(path)], most=6) or "none"
        raise UserError(f"{path} is a zip file. Name one of its Python files, as {path}/NAME.py. It has {names}.")
    return dag_archives.read(archive, path) if (archive := dag_archives.archive_of(path)) else path.read_bytes()


def exists(path: str | Path) -> bool:
    return os.path.exists(dag_archives.archive_of(path) or path)


def read_named(path: Path) -> DagFile:
    """For a path that a user has typed."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name one DAG file in it.")
    if not exists(path):
        siblings = (str(sibling) for sibling in path.parent.glob("*.py"))
        raise UserError(f"There is no file {path}.{did_you_mean(str(path), siblings, closeness=0.8)}")
    return read(path)


def duplicate_id(dag_id: str, path: str, first_path: str, sources: tuple[str, str] = ("", "")) -> str:
    """`sources` has the names of the sources of the two files."""
    own, first = (f" of the source {name}" if len(set(sources)) > 1 else "" for name in sources)
    return f"{path}: the DAG id {dag_id!r}{own} is already used in {first_path}{first}. Give each DAG its own id."


def stamp(path: str) -> Stamp:
    """A file within a zip file has the time and size of that."""
    try:
        if path.endswith("/"):
            # A folder's own time also changes when Python or an editor leaves something in it.
            names = sorted(name for name in os.listdir(path) if not name.startswith((".", "__pycache__")))
            return Stamp(path, zlib.crc32(os.fsencode("/".join(names))), len(names))
        status = os.stat(dag_archives.archive_of(path) or path)
    except OSError:
        return Stamp(path, 0, -1)
    return Stamp(path, status.st_mtime_ns, status.st_size)


def unchanged(stamps: tuple[Stamp, ...]) -> bool:
    return all(stamp(each.path) == each for each in stamps)


def find(folder: Path, *, safe_mode: bool | None = None) -> list[Path]:
    """The Python files that are not ignored and, in safe mode, look as if they define a DAG.

    A zip file or an ignore file that cannot be used stands in for the files that it `holds_up`. `read` says why.
    """
    if (folder.is_file() and not dag_archives.is_archive(folder)) or dag_archives.archive_of(folder):
        return [folder]
    if safe_mode is None:
        safe_mode = settings.flag("core", "dag_discovery_safe_mode")
    found = []
    for path in [folder] if folder.is_file() else _files(folder):
        try:
            members = dag_archives.python_files(path) if dag_archives.is_archive(path) else [path]
        except UserError:
            members = [path]
        found += [each for each in members if holds_up(each) or not safe_mode or mentions_dags(each)]
    return found


def holds_up(found: Path) -> Path | None:
    """For a result of `find`: the folder or zip file whose DAG files could not be listed, if it stands in for them."""
    return found.parent if found.name == IGNORE_FILE else found if dag_archives.is_archive(found) else None


def python_files(folder: Path) -> Iterator[Path]:
    return (path for path in _files(folder) if not holds_up(path))


def refused_ignore_files(folder: Path) -> list[Path]:
    return [path for path in _files(folder) if path.name == IGNORE_FILE]


def _files(folder: Path) -> Iterator[Path]:
    """Python files and zip files. A folder whose ignore file cannot be read gives only that."""
    visited: set[str] = set()
    rules_in: dict[str, list[_IgnoreRule]] = {}
    for parent, folders, files in os.walk(folder, followlinks=True):
        # A link may lead back up the tree.
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        try:
            own = _ignore_rules(Path(parent, IGNORE_FILE), folder) if IGNORE_FILE in files else []
        except _RefusedIgnoreFile:
            folders.clear()
            yield Path(parent, IGNORE_FILE)
            continue
        rules = rules_in[parent] = rules_in.get(os.path.dirname(parent), []) + own
        folders[:] = [name for name in sorted(folders) if not _is_passed_over(parent, f"{name}/", rules)]
        for name in sorted(files):
            is_wanted = name.endswith(".py") or name.lower().endswith(dag_archives.SUFFIX)
            if is_wanted and not _is_passed_over(parent, name, rules):
                yield Path(parent, name)


def is_ignored(file: Path) -> bool:
    """Whether an ignore file excludes the file, or a folder on the way to it. None above its source's root counts."""
    file = Path(os.path.abspath(dag_archives.archive_of(file) or file))
    rules: list[_IgnoreRule] = []
    top = source.root if (source := dag_sources.containing(file)) else None
    for folder, below in itertools.pairwise([*reversed(file.parents), file]):
        if (not top or folder.is_relative_to(top)) and (folder / IGNORE_FILE).exists():
            rules += _ignore_rules(folder / IGNORE_FILE, top := top or folder)
        if _is_excluded(str(below) if below == file else f"{below}/", rules):
            return True
    return False


def _is_passed_over(parent: str, name: str, rules: list[_IgnoreRule]) -> bool:
    if _UNDECODABLE.search(name):
        warnings.warn(f"{os.path.join(parent, name)!r} is passed over, since its name is not UTF-8.", stacklevel=1)
        return True
    # Names that start with a dot are usually editors' lock files or virtual environments.
    return name.startswith((".", "__pycache__")) or _is_excluded(os.path.join(parent, name), rules)


def _is_excluded(path: str, rules: list[_IgnoreRule]) -> bool:
    """The last rule that matches decides."""
    return next((rule.excludes for rule in reversed(rules) if rule.matches(path)), False)


def _ignore_rules(file: Path, top: Path) -> list[_IgnoreRule]:
    default = "regexp" if settings.integer("turnout", "dialect") == 2 else "glob"
    syntax = settings.lookup("core", "dag_ignore_file_syntax") or default
    if syntax not in ("glob", "regexp"):
        raise UserError(f"The setting [core] dag_ignore_file_syntax is {syntax!r}, but must be glob or regexp.")
    rules = []
    for pattern in _patterns(file):
        try:
            rules.append(_regexp_rule(pattern, top) if syntax == "regexp" else _glob_rule(pattern, file.parent))
        except (re.error, ValueError) as error:
            # Airflow passes over it too, so files that have long been in use have such lines.
            advice = "See [core] dag_ignore_file_syntax."
            warnings.warn(
                f"{file}: {pattern!r} is no valid {syntax}, and hides nothing: {error}. {advice}", stacklevel=1
            )
    return rules


def _patterns(file: Path) -> list[str]:
    try:
        text = file.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise _RefusedIgnoreFile(f"{file} cannot be read: {error.strerror}.") from None
    patterns = [pattern for line in text.splitlines() if (pattern := line.partition("#")[0].strip())]
    # UTF-16 has zero bytes. Other encodings do no harm in a comment.
    if "\0" in text or any("\N{REPLACEMENT CHARACTER}" in pattern for pattern in patterns):
        raise _RefusedIgnoreFile(f"{file} is not UTF-8 text. Save it as UTF-8.")
    return patterns


def _regexp_rule(pattern: str, top: Path) -> _IgnoreRule:
    """It is searched for in the path from the top folder, wherever its ignore file is."""
    search, prefix = re.compile(pattern).search, os.path.join(top, "")
    return _IgnoreRule(lambda path: search(path.removeprefix(prefix).removesuffix("/")), excludes=True)


def _glob_rule(pattern: str, folder: Path) -> _IgnoreRule:
    """With a slash before its end, it is for the path from its own folder. Otherwise it is for the last name."""
    from pathspec import GitIgnoreSpec

    spec, is_anchored = GitIgnoreSpec.from_lines([pattern.removeprefix("!")]), "/" in pattern.rstrip("/")
    prefix = os.path.join(folder, "")

    def matches(path: str) -> bool:
        if not pattern.endswith("/"):
            path = path.removesuffix("/")
        return spec.match_file(path.removeprefix(prefix) if is_anchored else path[path.rfind("/", 0, -1) + 1 :])

    return _IgnoreRule(matches, excludes=not pattern.startswith("!"))


def mentions_dags(path: Path) -> bool:
    try:
        # Dropping zero bytes makes UTF-16 match too, so that such a file is reported and not silently skipped.
        text = _bytes_of(path).lower().replace(b"\0", b"")
    except (OSError, UserError):
        return True
    return (b"airflow" in text or b"turnout" in text) and (b"dag" in text or b"asset" in text)

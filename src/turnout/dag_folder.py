"""Finding DAG files in a folder, and reading them."""

import itertools
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from turnout import settings
from turnout.core.errors import UserError
from turnout.core.records import DagFile, Stamp

# The name of the DAGs folder among sources, which Airflow calls bundles.
BUNDLE = "dags-folder"
IGNORE_FILE = ".airflowignore"

_UNDECODABLE = re.compile("[\udc80-\udcff]")


class DagSource(NamedTuple):
    """A folder of DAG files, and the Python that imports them and runs their tasks."""

    name: str
    root: Path
    interpreter: str
    # Modules that the fork server imports once, for all files.
    preload: tuple[str, ...] = ()


class _IgnoreRule(NamedTuple):
    # It is given an absolute path, which ends with a slash if it is a folder's.
    matches: Callable[[str], object]
    excludes: bool


def source() -> DagSource:
    return DagSource(BUNDLE, settings.path("core", "dags_folder"), sys.executable)


def read(path: str | Path, root: str | Path | None = None) -> DagFile:
    """`root` is the folder that the file was found in. By default: the DAGs folder if the file is in it."""
    path = Path(os.path.abspath(path))
    if root is None:
        dags_folder = source().root
        root = dags_folder if path.is_relative_to(dags_folder) else path.parent
    try:
        return DagFile(str(path), decode_source(path.read_bytes()), str(root))
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except (SyntaxError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def duplicate_id(dag_id: str, path: str, first_path: str) -> str:
    return f"{path}: the DAG id {dag_id!r} is already used in {first_path}. Give each DAG its own id."


def stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return Stamp(path, 0, -1)
    return Stamp(path, status.st_mtime_ns, status.st_size)


def unchanged(stamps: tuple[Stamp, ...]) -> bool:
    return all(stamp(each.path) == each for each in stamps)


def find(folder: Path, *, safe_mode: bool | None = None) -> list[Path]:
    """The Python files that are not ignored and, in safe mode, look as if they define a DAG."""
    if folder.is_file():
        return [folder]
    if safe_mode is None:
        safe_mode = settings.flag("core", "dag_discovery_safe_mode")
    return [path for path in python_files(folder) if not safe_mode or mentions_dags(path)]


def python_files(folder: Path) -> Iterator[Path]:
    visited: set[str] = set()
    rules_in: dict[str, list[_IgnoreRule]] = {}
    for parent, folders, files in os.walk(folder, followlinks=True):
        # A link may lead back up the tree.
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        own = _ignore_rules(Path(parent, IGNORE_FILE), folder) if IGNORE_FILE in files else []
        rules = rules_in[parent] = rules_in.get(os.path.dirname(parent), []) + own
        folders[:] = [name for name in sorted(folders) if not _is_passed_over(parent, f"{name}/", rules)]
        for name in sorted(files):
            if name.endswith(".py") and not _is_passed_over(parent, name, rules):
                yield Path(parent, name)


def is_ignored(file: Path) -> bool:
    """Whether an ignore file excludes the file, or a folder on the way to it. None above the DAGs folder counts."""
    file = Path(os.path.abspath(file))
    rules: list[_IgnoreRule] = []
    top = root if file.is_relative_to(root := source().root) else None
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
        raise UserError(f"{file} cannot be read: {error.strerror}.") from None
    patterns = [pattern for line in text.splitlines() if (pattern := line.partition("#")[0].strip())]
    # UTF-16 has zero bytes. Other encodings do no harm in a comment.
    if "\0" in text or any("\N{REPLACEMENT CHARACTER}" in pattern for pattern in patterns):
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.")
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
        text = path.read_bytes().lower().replace(b"\0", b"")
    except OSError:
        return True
    return (b"airflow" in text or b"turnout" in text) and (b"dag" in text or b"asset" in text)

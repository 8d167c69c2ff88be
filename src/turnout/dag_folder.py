"""Finding DAG files in a folder, and reading them."""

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
    ignores: dict[str, list[Callable[[str], bool]]] = {}
    for parent, folders, files in os.walk(folder, followlinks=True):
        # A link may lead back up the tree.
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        rules = ignores[parent] = ignores.get(os.path.dirname(parent), []) + (
            [_ignore_rule(Path(parent, IGNORE_FILE), folder)] if IGNORE_FILE in files else []
        )
        folders[:] = [name for name in sorted(folders) if not _is_ignored(parent, f"{name}/", rules)]
        for name in sorted(files):
            if name.endswith(".py") and not _is_ignored(parent, name, rules):
                yield Path(parent, name)


def is_ignored(file: Path) -> bool:
    """Whether an ignore file in any folder above the file excludes it."""
    file = Path(os.path.abspath(file))
    above = [folder / IGNORE_FILE for folder in file.parents if (folder / IGNORE_FILE).exists()]
    return any(_ignore_rule(each, above[-1].parent)(str(file)) for each in above)


def _is_ignored(parent: str, name: str, rules: list[Callable[[str], bool]]) -> bool:
    if _UNDECODABLE.search(name):
        warnings.warn(f"{os.path.join(parent, name)!r} is passed over, since its name is not UTF-8.", stacklevel=1)
        return True
    # Names that start with a dot are usually editors' lock files or virtual environments.
    return name.startswith((".", "__pycache__")) or any(rule(os.path.join(parent, name)) for rule in rules)


def _ignore_rule(file: Path, top: Path) -> Callable[[str], bool]:
    try:
        lines = [line.partition("#")[0].strip() for line in file.read_text("utf-8-sig", "replace").splitlines()]
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}.") from None
    patterns = list(filter(None, lines))
    default = "regexp" if settings.integer("turnout", "dialect") == 2 else "glob"
    try:
        if (settings.lookup("core", "dag_ignore_file_syntax") or default) == "regexp":
            compiled = [re.compile(pattern) for pattern in patterns]
            return lambda path: any(each.search(path.removeprefix(f"{top}/")) for each in compiled)
        from pathspec import GitIgnoreSpec

        spec = GitIgnoreSpec.from_lines(patterns)
        return lambda path: spec.match_file(path.removeprefix(f"{file.parent}/"))
    except (re.error, ValueError) as error:
        raise UserError(f"{file} has a bad pattern: {error}. See [core] dag_ignore_file_syntax.") from None


def mentions_dags(path: Path) -> bool:
    try:
        # Dropping zero bytes makes UTF-16 match too, so that such a file is reported and not silently skipped.
        text = path.read_bytes().lower().replace(b"\0", b"")
    except OSError:
        return True
    return (b"airflow" in text or b"turnout" in text) and (b"dag" in text or b"asset" in text)

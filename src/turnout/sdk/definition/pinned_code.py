"""Reading modules and templates from a run's snapshot, whatever the source's folder holds by now.

A module's `__file__` is still in the folder where it was looked for, so it leads to the data beside it.
"""

import _imp
import fcntl
import os
import re
import sys
import zipimport
from functools import cache
from importlib import machinery
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from turnout import dag_sources, settings, written_files
from turnout.core.records import Placement

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)

_SHELL_OUTPUT = r"""(?:>|\btee\s+(?:-a\s)?|\s(?:-o|-O|--output)[\s=])\s*([^\s;|&<>]*[^\s;|&<>)"'])"""

placement: Placement | None = None
_source = ""


def install(new: Placement, source: str) -> None:
    global placement, _source
    # The lock lasts as long as this process and its forks, and keeps the copy from being removed.
    fcntl.flock(os.open(os.path.dirname(new.files), os.O_RDONLY), fcntl.LOCK_SH)
    placement, _source = new, source
    sys.addaudithook(_note_write)
    sys.path_hooks.insert(0, _finder_for)
    for folder in list(filter(_leads_to_source, sys.path_importer_cache)):
        del sys.path_importer_cache[folder]


def in_snapshot(path: str) -> str | None:
    """Where the snapshot's copy of this path would be. None for a path outside the source."""
    path = os.path.abspath(path)
    # The copy is inside a source that is the home.
    if placement and not _is_within(path, placement.files):
        for root in placement.roots:
            if _is_within(path, root):
                return placement.files + path.removeprefix(root)
    return None


def root_of(path: str) -> Path:
    """The root of the source that has this DAG file."""
    return bundle_of(path).path


class Bundle(NamedTuple):
    """A source, as Airflow 3's `ti.bundle_instance` describes it."""

    name: str
    version: str | None
    path: Path


def bundle_of(path: str) -> Bundle:
    if placement and in_snapshot(path):
        return Bundle(_source, placement.commit, Path(placement.roots[0]))
    source = dag_sources.containing(path) or dag_sources.default()
    return Bundle(source.name, source.commit(), source.root)


def dags_folder() -> str:
    """A try that runs in a copy of the DAGs folder is told that this is the DAGs folder."""
    folder = str(settings.path("core", "dags_folder"))
    return placement.roots[0] if placement and folder in placement.roots else folder


def as_on_record(path: str) -> str:
    """The path that a file has in the run's graph, wherever this process has it."""
    kept = in_snapshot(path)
    return placement.roots[-1] + kept.removeprefix(placement.files) if placement and kept else path


def is_written_by_tasks(kept: str) -> bool:
    """For a path that `in_snapshot` gave."""
    return placement is not None and os.path.relpath(kept, placement.files) in written_files.of_source(_source)


def _note_write(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        path = arguments[0] if arguments[2] & (os.O_WRONLY | os.O_RDWR) else None
    elif event == "os.rename":
        path = arguments[1]
    else:
        return
    kept = in_snapshot(os.fsdecode(path)) if isinstance(path, str | bytes | os.PathLike) else None
    if kept and (written_files.looks_like_code(kept) or os.path.isfile(kept)):
        _add_written(kept)


def note_shell_writes(command: str, began: float) -> None:
    """A file counts if the command names it as an output, and it has changed since. Either alone is not enough."""
    outputs = re.findall(_SHELL_OUTPUT, command) if placement and "." in command else []
    names = {os.path.basename(each).strip("\"'") for each in outputs}
    if placement and (names := set(filter(written_files.looks_like_code, names))):
        for folder, _, files in os.walk(placement.roots[0]):
            for path in (os.path.join(folder, name) for name in names.intersection(files)):
                if os.path.exists(path) and os.stat(path).st_ctime >= began - 1 and (kept := in_snapshot(path)):
                    _add_written(kept)


def _add_written(kept: str) -> None:
    assert placement is not None
    path, known = os.path.relpath(kept, placement.files), _known_writes(os.getpid())
    if path not in known and not written_files.is_module(path):
        known.add(path)
        written_files.add(_source, path)


@cache
def _known_writes(pid: int) -> set[str]:
    """Each process reads the record once, since dbt may write thousands of files."""
    return written_files.of_source(_source)


def _is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def _leads_to_source(folder: str) -> bool:
    """The folder above the source counts, since teams import `dags.helpers` from there."""
    above = map(os.path.dirname, placement.roots if placement else ())
    return bool(in_snapshot(folder)) or os.path.abspath(folder) in above


def _finder_for(folder: str) -> "_Finder | zipimport.zipimporter":
    if not _leads_to_source(folder):
        raise ImportError
    if (kept := in_snapshot(folder)) and ".zip/" in f"{kept.lower()}/":
        return zipimport.zipimporter(kept)
    # runpy would take a script that has a finder for a package.
    if os.path.isfile(folder):
        raise ImportError
    return _Finder(os.path.abspath(folder), *_LOADERS)


class _Finder(FileFinder):
    """It is a FileFinder so that pkgutil can list its modules."""

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (kept := in_snapshot(path := os.path.join(self.path, fullname.rpartition(".")[2]))):
            return super().find_spec(fullname, target)
        for ending in ("/__init__.py", *machinery.EXTENSION_SUFFIXES, ".py"):
            if os.path.isfile(kept + ending):
                if not ending.endswith(".py"):
                    return spec_from_file_location(fullname, kept + ending)
                return spec_from_file_location(fullname, path + ending, loader=_Loader(fullname, path + ending))
        spec = super().find_spec(fullname, target)
        if os.path.isdir(kept) and (not spec or spec.submodule_search_locations):
            spec = ModuleSpec(fullname, None)
            spec.submodule_search_locations = [path]
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        if code := SourceFileLoader(fullname, in_snapshot(self.path) or self.path).get_code(fullname):
            _imp._fix_co_filename(code, self.path)  # type: ignore[attr-defined]
        return code

    def get_data(self, path: str) -> bytes:
        return super().get_data((path == self.path and in_snapshot(path)) or path)

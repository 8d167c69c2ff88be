"""The module of a DAG file. Stored values refer to its classes by its name, and so do pickles."""

import linecache
import os
import re
import sys
import zlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

import msgspec

from turnout import dag_folder
from turnout.core.records import DagFile
from turnout.sdk.definition import pinned_code

_PACKAGE = "turnout_dags"
# Tells a task's child processes which file the task is of.
_VARIABLE = "TURNOUT_DAG_FILE"
# The second form is that of earlier releases.
_NAME = re.compile(rf"{_PACKAGE}\.(\w*)_\w{{8}}|dag_file_\w{{8}}_(\w*)")


def name_of(file: DagFile) -> str:
    """It depends only on the file's path within its source."""
    relative = os.path.relpath(file.path, file.root or ".")
    stem = re.sub(r"\W", "_", os.path.splitext(os.path.basename(relative))[0])
    return f"{_PACKAGE}.{stem}_{zlib.crc32(os.fsencode(relative)):08x}"


def current_name(stored: str) -> str:
    """The file may have been in another subfolder when the name was stored."""
    if stored in sys.modules or not (stem := _stem(stored)):
        return stored
    return next((name for name in list(sys.modules) if _stem(name) == stem), stored)


def _stem(name: str) -> str | None:
    return (match[1] or match[2]) if (match := _NAME.fullmatch(name)) else None


def execute(file: DagFile, module: ModuleType) -> None:
    module.__file__ = file.path
    # An entry with no mtime is never checked against the disk, so tracebacks show the text that ran.
    linecache.cache[file.path] = (len(file.text), None, file.text.splitlines(keepends=True), file.path)
    exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))


def enter(file: DagFile) -> None:
    """This process is for the file from now on, and so are its children."""
    os.environ[_VARIABLE] = msgspec.json.encode(msgspec.structs.replace(file, text="")).decode()
    if file.placement and not file.placement.error and file.placement != pinned_code.placement:
        pinned_code.install(file.placement, file.source)


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (name.startswith(f"{_PACKAGE}.") and _VARIABLE in os.environ):
            return None
        file = msgspec.json.decode(os.environ[_VARIABLE], type=DagFile)
        return ModuleSpec(name, self, loader_state=file) if name == name_of(file) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        enter(file := module.__spec__.loader_state)
        text = dag_folder.read(pinned_code.in_snapshot(file.path) or file.path, file.root).text
        execute(msgspec.structs.replace(file, text=text), module)

"""Keeps a process that has imported a library from importing parts of a later release of it.

The supervisor starts no new work in such a process. This is for the work that was running during the upgrade.
"""

import os
import sys
import time
from collections.abc import Sequence
from importlib.machinery import PathFinder
from types import ModuleType

from turnout import interpreters
from turnout.interpreters import runtime_folder
from turnout.interpreters.installed import InstalledPackages


class LibraryChanged(RuntimeError):
    """It is no ImportError, since code that falls back on something else would hide that."""


def install() -> None:
    """The libraries that the server lends are imported by the paths of their links."""
    links = [folder.first, folder.last] if (folder := runtime_folder.current()) else []
    sys.meta_path.insert(0, UpgradeGuard([*interpreters.watched_folders(sys.executable), *links]))


class UpgradeGuard:
    """An import hook that finds nothing. While no package changes, it costs an import one stat of each folder."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._take_as_loaded(folders)
        # The name of a module that was imported from a file which has been replaced since.
        self._outdated: str | None = None

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        if not self._outdated and self._packages.have_changed():
            self._outdated = next((each for each in list(sys.modules) if self._is_outdated(each)), None)
            if not self._outdated:
                # As when a task installs a package for itself. What is loaded is what a new process would load.
                self._take_as_loaded(self._packages.folders)
        # Tasks outlive an upgrade of Turnout, and one that has done its work must still be able to report that.
        if not self._outdated or name.partition(".")[0] == "turnout":
            return
        package, spec = name.rpartition(".")[0], PathFinder.find_spec(name, path)
        if self._is_replaced(spec.origin) if spec else self._is_outdated(package):
            old = package if self._is_outdated(package) else self._outdated
            raise LibraryChanged(
                f"{name} cannot be imported, since the installed packages have changed under this process, which "
                f"still has the old {old}. The next try will get only the new ones."
            )

    def _take_as_loaded(self, folders: Sequence[str]) -> None:
        self._since, self._packages = time.time_ns(), InstalledPackages(folders)
        self._real_folders = {os.path.join(folder, ""): os.path.realpath(folder) for folder in folders}

    def _is_outdated(self, name: str) -> bool:
        module = sys.modules.get(name)
        # A lazy module would load itself if it were asked for an attribute.
        is_module = issubclass(type(module), ModuleType)
        return is_module and self._is_replaced(object.__getattribute__(module, "__dict__").get("__file__"))

    def _is_replaced(self, file: object) -> bool:
        if not isinstance(file, str):
            return False
        for folder, real_folder in self._real_folders.items():
            if file.startswith(folder):
                # A deploy may move a link to the environment.
                return os.path.realpath(folder) != real_folder or self._is_new_or_gone(os.path.realpath(file))
        return False

    def _is_new_or_gone(self, file: str) -> bool:
        """Installers may keep a file's mtime. Its ctime alone also changes when uv links it into another venv."""
        try:
            return min(os.stat(each).st_ctime_ns for each in (file, os.path.dirname(file))) > self._since
        except OSError:
            return True

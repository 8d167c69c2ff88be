"""Noticing that a package was installed, upgraded or removed."""

import contextlib
import os
from collections.abc import Iterable

_OF_INSTALLERS = (".dist-info", ".egg-info", ".egg-link", ".pth")


class InstalledPackages:
    """What is installed in some folders at one moment."""

    def __init__(self, folders: Iterable[str]) -> None:
        self.folders = tuple(dict.fromkeys(folders))
        self._stamps = self._stamp_folders()
        self.listing = self._list()

    def have_changed(self) -> bool:
        """It costs one stat of each folder, unless something was added to that or removed, such as __pycache__."""
        if (stamps := self._stamp_folders()) == self._stamps:
            return False
        if self._list() != self.listing:
            return True
        self._stamps = stamps
        return False

    def _stamp_folders(self) -> list[tuple[int, int] | None]:
        return [_stamp(folder) for folder in self.folders]

    def _list(self) -> list[tuple[str, tuple[int, int] | None]]:
        """The stamps tell a package that was installed again under the same version."""
        paths = []
        for folder in self.folders:
            with contextlib.suppress(OSError):
                paths += [f"{folder}/{name}" for name in os.listdir(folder) if name.endswith(_OF_INSTALLERS)]
        return [(path, _stamp(path)) for path in sorted(paths)]


def package_folders(path: Iterable[str]) -> list[str]:
    """The entries of a sys.path that installers write to, which includes those of `pip install --target`."""
    return [each for each in path if each.endswith(("site-packages", "dist-packages")) or _has_packages(each)]


def _has_packages(folder: str) -> bool:
    try:
        return any(name.endswith(".dist-info") for name in os.listdir(folder))
    except OSError:
        return False


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns

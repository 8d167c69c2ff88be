"""The files that an import depends on: those that it reads, the folders that it lists, and what it does not find."""

import builtins
import contextlib
import functools
import io
import operator
import os
import sys
import time
import tokenize
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from turnout import dag_archives, dag_folder, extensions
from turnout.core.records import Stamp
from turnout.runner.libraries.preloaded import libraries
from turnout.sdk.definition.scope import OUR_FOLDER, running_module
from turnout.sdk.runtime import tracebacks

_INSTALLED = (OUR_FOLDER, *(os.path.join(prefix, "lib", "python") for prefix in (sys.prefix, sys.base_prefix)))
# These list every folder on sys.path, so any new file in a source would count as a change.
_PACKAGE_FINDERS = ("importlib", "pkg_resources", "turnout.extensions", "turnout.dag_folder", "turnout.runner")
_PATH_MODULES = ("os", "genericpath", "posixpath", "pathlib", "glob")
# In Python 3.10 and 3.13, pathlib calls the functions of `os` through these classes.
_HOLDERS = (("pathlib", "_NormalAccessor"), ("glob", "_StringGlobber"))
# The scheduler polls what is outside the folders that it watches, and an import may walk a whole disk.
_MOST_OUTSIDE = 500
_CAPABILITIES = (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks)


class _Wrapper:
    """Code may keep it. So, like the built-in function, it can be pickled, and does not become a method in a class."""

    def __init__(self, call: Callable[..., Any], real: Callable[..., Any]) -> None:
        self._call, self._real = call, real
        functools.update_wrapper(self, real)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self._real,), 0)


class FileUses:
    # A preloaded library may have kept a wrapper from an earlier import, so each reports to the present one.
    _current: "FileUses | None" = None

    def __init__(self, root: str) -> None:
        self._modules = set(sys.modules)
        self._root, self._real_root, self._began_ns = root, os.path.realpath(root), time.time_ns()
        own = [root, *map(str, [extensions.plugins_folder(), *extensions.config_folders()])]
        self._own_folders = tuple(os.path.join(folder, "") for folder in own)
        # Each path as it was when first used, since a deploy may be changing it during the import.
        self._used: dict[str, Stamp] = {}
        self._written: set[str] = set()
        self._room_outside = _MOST_OUTSIDE
        # By name, where the modules that libraries did not find would have been.
        self._missed: dict[str, list[str]] = {}
        # `Path(__file__).resolve()` leads into one checkout, which the next commit leaves as it is.
        links = [Path(root), *Path(root).parents] if root != self._real_root else []
        self._links = [(os.path.join(os.path.realpath(each), ""), os.path.join(each, "")) for each in links]
        self._looked_at: set[str] = set()
        self._volatile: str | None = None

    def deed(self, stamps: Iterable[Stamp]) -> str | None:
        """Completes "its top level ...", if it did something to a file that no stamp stands for."""
        if written := sorted(path for path in self._written if not _is_installed(path)):
            return f"writes to {written[0]}"
        if self._room_outside < 0:
            return f"uses more than {_MOST_OUTSIDE} files outside its source"
        if looked_at := sorted(self._looked_at and self._looked_at - self._with_folders(stamps)):
            return f"looks at {looked_at[0]}"
        return self._volatile and f"reads {self._volatile}"

    def _with_folders(self, stamps: Iterable[Stamp]) -> set[str]:
        """A file's stamp also shows whether the folders above it are there."""
        paths = {self._root, self._real_root, *(stamp.path for stamp in stamps)}
        return {str(each) for path in map(Path, paths) for each in (path, *path.parents)}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        # An audit hook would see more, but it cannot be removed, and would slow every task.
        noting = {
            (builtins, "open"): FileUses._on_open,
            (io, "open"): FileUses._on_open,
            (tokenize, "_builtin_open"): FileUses._on_open,
            (os, "listdir"): FileUses._on_listing,
            (os, "scandir"): FileUses._on_listing,
            (os, "mkdir"): FileUses._on_write,
            (os, "stat"): None,
            (os, "lstat"): None,
            (os, "readlink"): None,
        }
        real = {place: getattr(*place) for place in noting}
        ours = {real[place]: self._wrapped(real[place], note) for place, note in noting.items()}
        holders = [getattr(sys.modules.get(module), name, None) for module, name in _HOLDERS]
        held = [
            (each, name)
            for each in holders
            for _, name in real
            if each and name in vars(each) and getattr(each, name) in ours
        ]
        real |= {place: getattr(*place) for place in held}
        for (owner, name), function in real.items():
            setattr(owner, name, ours[function])
        sys.meta_path.append(self)
        FileUses._current = self
        try:
            yield
        finally:
            FileUses._current = None
            with contextlib.suppress(ValueError):
                sys.meta_path.remove(self)
            for (owner, name), function in real.items():
                if vars(owner).get(name) is ours[function]:
                    setattr(owner, name, function)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        """Python asks this last, when it has not found a module. Libraries try many that are never there."""
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
            frame = frame.f_back
        folders = filter(os.path.isabs, map(str, path or sys.path))
        stems = [os.path.join(folder, name.rpartition(".")[2]) for folder in folders]
        places = self._missed[name] = [*stems, *(f"{stem}.py" for stem in stems)]
        for place in places if frame and not _is_installed(frame.f_code.co_filename) else ():
            self._note(place)

    def stamps(self, error: BaseException | None, files_run: Iterable[str] = ()) -> tuple[Stamp, ...]:
        others = libraries.other_modules()
        modules = [getattr(module, "__dict__", {}) for name, module in others.items() if name not in self._modules]
        paths = {module.get("__file__") for module in modules} | set(filter(os.path.isfile, files_run))
        for spec in (module.get("__spec__") for module in modules if not module.get("__file__")):
            # A package whose __init__.py has not arrived yet imports, and is empty.
            paths |= {f"{folder}/__init__.py" for folder in getattr(spec, "submodule_search_locations", None) or ()}
        if error:
            # A module that failed to import is not in sys.modules, but fixing it must count as a change.
            import traceback

            paths |= {frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)}
            paths.add(getattr(error, "filename", None))
            for cause in (error, error.__cause__, error.__context__):
                paths.update(self._missed.get(cause.name or "", ()) if isinstance(cause, ImportError) else ())
        loaded = {self._as_watched(path) for path in paths if isinstance(path, str)}
        found = {
            path: self._stamp_of_loaded(path) for path in loaded if os.path.isabs(path) and not _is_installed(path)
        }
        # What the import itself has changed must not make it stale, or it would be repeated for ever.
        changed_here = self._written | {os.path.join(os.path.dirname(path), "") for path in self._written}
        for path, first in self._used.items():
            is_as_used = path.startswith(self._own_folders) and path not in changed_here
            found[path] = first if is_as_used else dag_folder.stamp(path)
        return tuple(found[path] for path in sorted(found))

    def _stamp_of_loaded(self, path: str) -> Stamp:
        """If a module may have changed since Python read it, its stamp matches no file."""
        stamp = dag_folder.stamp(path)
        if not path.startswith(self._own_folders) or path in self._written or stamp.size < 0:
            return stamp
        is_new = self._began_ns < stamp.modified_ns <= time.time_ns() or os.path.realpath(self._root) != self._real_root
        return Stamp(path, 0, stamp.size) if is_new else stamp

    @staticmethod
    def _wrapped(real: Callable[..., Any], note: Callable[..., None] | None) -> Callable[..., Any]:
        """With no `note`, the function only looks at a path."""

        def call(*args: Any, **kwargs: Any) -> Any:
            if not (uses := FileUses._current) or kwargs.get("dir_fd") is not None:
                return real(*args, **kwargs)
            given = args[0] if args else kwargs.get("file", kwargs.get("path", "."))
            path = _absolute(given)
            if path and note:
                note(uses, path, args[1] if len(args) > 1 else kwargs.get("mode", "r"))
            try:
                result = real(*args, **kwargs)
            except FileNotFoundError:
                if path and not note and not _is_package_finder(sys._getframe(2)):
                    uses._note(path)
                raise
            if path and not note and not _is_installed(path) and not _is_package_finder(sys._getframe(2)):
                uses._on_look(path, sys._getframe(2))
            return result

        wrapper = _Wrapper(call, real)
        for capable in _CAPABILITIES:
            # shutil looks in these to choose its safer ways.
            capable.update([wrapper] if real in capable else [])
        return wrapper

    def _on_look(self, path: str, caller: FrameType) -> None:
        """Libraries and our runner look at many folders and modules, so for them only a data file counts."""
        while caller.f_back and str(caller.f_globals.get("__name__")).partition(".")[0] in _PATH_MODULES:
            caller = caller.f_back
        with self._paused():
            is_data = os.path.isfile(path) and not path.endswith((".py", ".zip"))
            if "__pycache__" not in path and (is_data or tracebacks.is_users(caller.f_code.co_filename)):
                self._looked_at.add(self._as_watched(path))

    def _on_open(self, path: str, mode: object) -> None:
        if mode in ("r", "rb", "rt"):
            self._note(path)
            if _is_volatile(path) and tracebacks.is_users(running_module()):
                self._volatile = path
        else:
            self._written.add(self._as_watched(path))

    def _on_write(self, path: str, mode: object) -> None:
        self._written.add(self._as_watched(path))

    def _on_listing(self, path: str, mode: object) -> None:
        if not _is_package_finder(sys._getframe(3)):
            self._note(os.path.join(path, ""))

    def _note(self, path: str) -> None:
        if FileUses._current and path not in self._used and not _is_installed(path) and "__pycache__" not in path:
            with self._paused():
                path = self._as_watched(path)
                self._room_outside -= not path.startswith(self._own_folders) and path not in self._used
                if path not in self._used and (self._room_outside >= 0 or path.startswith(self._own_folders)):
                    self._used[path] = dag_folder.stamp(path)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        FileUses._current = None
        try:
            yield
        finally:
            FileUses._current = self

    def _as_watched(self, path: str) -> str:
        """By way of the source's own links, and with a zip file in place of what is in it."""
        path = next((link + path.removeprefix(real) for real, link in self._links if path.startswith(real)), path)
        return str(dag_archives.archive_of(path) or path)


def _absolute(given: object) -> str | None:
    try:
        path = os.path.abspath(given) if isinstance(given, str | os.PathLike) else None
    except (OSError, TypeError):
        return None
    # A stamp is stored as JSON.
    return path if isinstance(path, str) and path.isprintable() else None


def _is_installed(path: str) -> bool:
    return path.startswith(_INSTALLED) or _is_volatile(path) or "/site-packages/" in path


def _is_volatile(path: str) -> bool:
    return path.startswith(("/dev/", "/proc/", "/sys/")) and not path.startswith("/dev/shm/")


def _is_package_finder(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_PACKAGE_FINDERS)

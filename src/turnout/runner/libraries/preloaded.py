"""The libraries that the fork server has imported, and the import hook that puts one into use."""

import atexit
import logging
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType

from turnout.runner.libraries import entropy
from turnout.runner.libraries.effects import Effects

log = logging.getLogger("airflow.task")

# Compiled code reads these when it is loaded, where we cannot see it. scikit-learn sets the two that are left out
# whenever it is imported, for an OpenMP that it may load itself.
NATIVE_VARIABLES = re.compile(
    r"(?!KMP_DUPLICATE_LIB_OK|KMP_INIT_AT_FORK)"
    r"(OMP|GOMP|KMP|OPENBLAS|GOTO|MKL|BLIS|VECLIB|NUMEXPR|NUMBA|NPY|ARROW|POLARS|RAYON|GRPC|OPENSSL|CUDA|TF|XLA|JAX"
    r"|TORCH|PYTORCH)_\w+"
)


@dataclass(eq=False)
class Library:
    """What one import brought in. A library that it imported in turn is a Library of its own."""

    name: str
    modules: dict[str, ModuleType] = field(default_factory=dict)
    # The names that it searched for. A module of any other name is an alias.
    found: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)
    needs: list["Library"] = field(default_factory=list)
    effects: Effects = field(default_factory=Effects)
    variables_read: dict[str, str | None] = field(default_factory=dict)
    reads_all_variables: bool = False
    exit_hooks: list[Callable[[], object]] = field(default_factory=list)
    reseeders: list[Callable[[], object]] = field(default_factory=list)
    # Compiled code cannot be loaded twice in one process.
    is_native: bool = False
    # Nor can it forget what this library has registered with it, so a second import of this one may fail.
    uses_native: bool = False
    compiled_modules: list[str] = field(default_factory=list)

    @property
    def is_native_package(self) -> bool:
        return self.is_native and self.name.partition(".")[0] not in sys.stdlib_module_names

    def reads(self, variable: str) -> bool:
        return (
            self.reads_all_variables
            or variable in self.variables_read
            or (self.is_native_package and bool(NATIVE_VARIABLES.fullmatch(variable)))
        )


class Conflict(BaseException):
    """A preloaded library differs from what an import would now give, and cannot be imported again."""


class Preloaded:
    """It is first in sys.meta_path, so it hears of every module that is not in sys.modules."""

    def __init__(self) -> None:
        self.by_module: dict[str, Library] = {}
        self.module_of_file: dict[str, str] = {}
        self.in_use: dict[Library, None] = {}
        # The modules that were asked for from outside their own packages, and whether each was preloaded.
        self.imported: dict[str, bool] = {}
        # When a module that was not preloaded was first asked for.
        self.missed_at: float | None = None
        # While a file is being imported, a conflict is raised, so that another fork server can take over.
        self.raises = False
        self.conflict: str | None = None
        # Set while a library is being preloaded.
        self.on_search: Callable[[str, bool], object] | None = None
        self.on_use: Callable[[Library], object] | None = None
        self._dropped: set[Library] = set()
        self._lock = threading.RLock()
        self._path: list[str] = []
        self._variables: dict[bytes, bytes] = {}

    def install(self) -> None:
        self._path, self._variables = list(sys.path), dict(_environment())
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        caller = sys._getframe(2)
        # Any other caller wants to know where the module is, or to load it in a way of its own.
        is_import = caller.f_code.co_name == "_find_and_load_unlocked"
        is_from_outside = is_import and not _is_from_own_package(name, caller)
        if self.on_search:
            self.on_search(name, is_from_outside)
        if not is_import:
            return None
        with self._lock:
            library = self.by_module.get(name)
            is_preloaded = library is not None and self._can_use(library)
        if not is_preloaded and self.missed_at is None:
            self.missed_at = time.monotonic()
        if is_from_outside:
            self.imported[name] = is_preloaded
        return ModuleSpec(name, self, loader_state=library) if is_preloaded else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Python hands out whatever is in sys.modules afterwards, and not the empty module that it made."""
        assert module.__spec__ is not None
        with self._lock:
            self._use(library := module.__spec__.loader_state)
            sys.modules[module.__spec__.name] = library.modules[module.__spec__.name]

    def unused(self) -> set[Library]:
        return set(self.by_module.values()) - self.in_use.keys()

    def other_modules(self) -> dict[str, object]:
        """Those of sys.modules that are not preloaded. A look inside a preloaded one would copy its memory pages."""
        find = self.by_module.get
        return {
            name: module
            for name, module in sys.modules.copy().items()
            if not (library := find(name)) or library.modules[name] is not module
        }

    def look_at_path(self) -> None:
        """Does once, for all forks, what each would do at its first import."""
        _modules_in(tuple(sys.path), tuple(self._path))

    def _can_use(self, library: Library) -> bool:
        # User code that takes a module out of sys.modules wants it imported anew.
        if library in self.in_use or library in self._dropped:
            return False
        if self.on_use or not (why := next(self._obstacles(library), None)):
            return True
        if library.is_native or library.uses_native:
            self.conflict = f"{library.name} is preloaded, but {why}"
            if self.raises:
                raise Conflict(self.conflict)
        if not library.is_native:
            self._dropped.add(library)
            return False
        log.warning("%s. Later tries of this file will import their libraries themselves.", self.conflict)
        return True

    def _obstacles(self, library: Library) -> Iterator[str]:
        changed = self._changed_variables()
        in_front, anywhere = _modules_in(tuple(sys.path), tuple(self._path))
        for each in self._with_needs(library, {}):
            if each in self._dropped:
                yield f"{each.name}, which it uses, has been imported anew"
            for name in changed:
                is_as_seen = name in each.variables_read and each.variables_read[name] == os.environ.get(name)
                if not is_as_seen and each.reads(name):
                    yield f"{each.name} reads {name}, which has been set since"
            for name in (each.found & in_front) | (each.missing & anywhere):
                yield f"{each.name} would now find another module {name}"
            for name in sys.modules.keys() & each.found:
                yield f"another module {name} is in use"
            if clash := each.effects.clash():
                yield clash

    def _changed_variables(self) -> set[str]:
        """Those of the task's context are left out. A library that reads them at its import gets nothing in Airflow."""
        changed = {os.fsdecode(name) for name, _ in _environment().items() ^ self._variables.items()}
        by_libraries = {name: value for each in self.in_use for name, value in each.effects.variables.items()}
        return {
            name
            for name in changed
            if not name.startswith(("AIRFLOW_CTX_", "_AIRFLOW_", "TURNOUT_"))
            and by_libraries.get(name, "") != os.environ.get(name)
        }

    def _with_needs(self, library: Library, found: dict[Library, None]) -> dict[Library, None]:
        """Those that are not yet in use, each after all that it needs."""
        if library not in self.in_use and library not in found:
            for needed in library.needs:
                self._with_needs(needed, found)
            found[library] = None
        return found

    def _use(self, library: Library) -> None:
        for each in self._with_needs(library, {}):
            if each not in self._dropped:
                self.in_use[each] = None
                sys.modules.update(each.modules)
                if self.on_use:
                    self.on_use(each)
                else:
                    entropy.adopt(each.reseeders)
                    for hook in each.exit_hooks:
                        atexit.register(hook)
                each.effects.apply()


def _environment() -> Mapping[bytes, bytes]:
    """Going through os.environ decodes every name and value, which takes longer than the rest of an import."""
    return getattr(os.environ, "_data", os.environ)  # type: ignore[arg-type]


def _is_from_own_package(name: str, frame: FrameType | None) -> bool:
    """Whether the module that is being executed is of the same package. A namespace, such as `google`, is none."""
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    package = ""
    for part in str(frame.f_globals.get("__name__") if frame else "").split("."):
        package += part
        if "__file__" in getattr(sys.modules.get(package), "__dict__", ()):
            break
        package += "."
    return name.startswith(f"{package.rstrip('.')}.")


@cache
def _modules_in(path: tuple[str, ...], servers: tuple[str, ...]) -> tuple[set[str], set[str]]:
    """The names in the folders that user code has added: those before the installed packages, and all."""
    in_front, anywhere = set[str](), set[str]()
    last = max((index for index, folder in enumerate(path) if folder in servers), default=0)
    for index, folder in enumerate(path):
        if folder not in servers and os.path.isdir(folder) and os.access(folder, os.R_OK):
            anywhere |= (names := {name.partition(".")[0] for name in os.listdir(folder)})
            in_front |= names if index < last else set()
    return in_front, anywhere


libraries = Preloaded()

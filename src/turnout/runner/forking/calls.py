"""Whether a file's top level did anything that could go differently, or be seen, if it ran again.

Python's own profiler lists every function that was called, compiled ones too, at little cost.
"""

import contextlib
import importlib._bootstrap
import logging
import re
import sys
from _lsprof import Profiler
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from types import CodeType, ModuleType
from typing import Any

from turnout.runner.libraries.preloaded import libraries
from turnout.sdk.definition.scope import OUR_FOLDER
from turnout.sdk.parsing_context import get_parsing_context
from turnout.sdk.runtime import tracebacks

_STEADY = (
    r"fspath|_path_\w+|getcwdb?|chdir|umask|putenv|unsetenv|get(e?[ug]id|groups|login)|uname|cpu_count|sched_getaffinity"
    r"|sysconf|confstr|strerror|fstat|close|DirEntry\.(is_\w+|__fspath__)|ScandirIterator\.\w+"
)
# Patterns for the profiler's names of compiled functions.
_DEEDS = {
    "reads the clock": r"time\.(time|monotonic|perf_counter|process_time|clock_gettime)(_ns)?"
    r"|time\.(localtime|gmtime|ctime|asctime|strftime)|now|utcnow|today",
    "uses random numbers": r"posix\.(urandom|getrandom)|_random\.Random\.\w+|_uuid\.\w+|_ssl\.RAND_\w+",
    "uses the network": r"_socket\.(getaddrinfo|gethostbyname\w*|socket\.(connect\w*|bind|send\w*))",
    "starts a process or a thread": r"posix\.(system|fork\w*|posix_spawnp?)|_posixsubprocess\.\w+|_thread\.start\w+",
    "changes a file": r"posix\.(mkdir|remove|unlink|rename|replace|rmdir|symlink|link|chmod|chown|utime|truncate|open)",
    "opens a database": r"_sqlite3\.connect|_dbm\.open|_gdbm\.open",
    "uses its process id": r"posix\.(getpid|getppid|register_at_fork)",
    "prints": r"builtins\.print|posix\.write|_io\.(TextIOWrapper|BufferedWriter)\.write(lines)?",
    "takes a lock or handles a signal": r"fcntl\.(flock|lockf)|_signal\.(signal|alarm|setitimer)",
    # Whatever is not known to give the same in every process. What FileUses sees of files is not counted here.
    "asks the system": rf"_?io\.(open|FileIO\.\w+)|posix\.(?!({_STEADY})$)[\w.]+",
}
_PATTERNS = {deed: re.compile(pattern) for deed, pattern in _DEEDS.items()}
_LABEL = re.compile(r"<method '(\w+)' of '([\w.]+)' objects>|<function ([\w.]+) .*")
# Compiled code may call these, as pydantic does with a default_factory, and the profiler does not see that.
_DATE_FUNCTIONS = frozenset(("now", "utcnow", "today"))
_OUR_MACHINERY = ("libraries/preloaded.py", "libraries/effects.py", "ipc/", "alarm.py", "forking/file_uses.py")
_MACHINERY = ("<frozen importlib", *(f"{OUR_FOLDER}runner/{each}" for each in _OUR_MACHINERY))
# Their compiled code only works on what it is given.
_PURE_LIBRARIES = (
    *("msgspec", "pendulum", "yaml", "_yaml", "markupsafe", "pydantic", "pydantic_core", "rpds", "sqlalchemy"),
    *("lazy_object_proxy", "wrapt", "re2", "google", "orjson", "ujson", "simplejson", "regex", "charset_normalizer"),
)
_HARMLESS = {*sys.stdlib_module_names, *_PURE_LIBRARIES}
# Parts of Python itself that can do anything, or share memory with a fork.
_IMPURE_MODULES = ("ctypes", "mmap")


class _Profile:
    """It can be started and stopped many times, and gives way to any other profiler."""

    def __init__(self) -> None:
        self._profiler = Profiler(subcalls=True, builtins=True)
        self._is_on = False
        self.has_gaps = False

    def start(self) -> None:
        # From Python 3.12 on, the user's profiler could not be started while ours is on.
        if sys.getprofile() is None and "cProfile" not in sys.modules:
            with contextlib.suppress(ValueError):
                self._profiler.enable()
                self._is_on = True
        self.has_gaps |= not self._is_on

    def stop(self) -> None:
        is_displaced = sys.version_info < (3, 12) and sys.getprofile() is not self._profiler  # type: ignore[comparison-overlap]
        self.has_gaps |= is_displaced
        if self._is_on and not is_displaced:
            self._profiler.disable()
        self._is_on = False

    @cached_property
    def entries(self) -> list[Any]:
        """Read it only after the last stop."""
        return self._profiler.getstats()


class LibraryCalls(_Profile):
    """What libraries do when they are imported."""

    def date_reader(self) -> str | None:
        """A file that asks for the date, and so may keep it. Many time themselves, so time.time() does not count."""
        for entry in self.entries:
            called = {_name_of(call.code) for call in entry.calls or () if isinstance(call.code, str)}
            path = getattr(entry.code, "co_filename", "")
            # _strptime only finds out how the locale spells dates.
            if path and called & {*_DATE_FUNCTIONS, "time.strftime"} and not path.endswith("/_strptime.py"):
                return path.rpartition("/site-packages/")[2]
        return None


class Calls:
    def __init__(self) -> None:
        self._own, self._of_libraries = _Profile(), LibraryCalls()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """What an installed library does when it is imported is kept apart. It is judged as a library."""
        bootstrap: Any = importlib._bootstrap
        load = bootstrap._load_unlocked

        def load_apart(spec: ModuleSpec) -> ModuleType:
            if spec.has_location and tracebacks.is_users(str(spec.origin)):
                return load(spec)  # type: ignore[no-any-return]
            stop()
            self._of_libraries.start()
            try:
                return load(spec)  # type: ignore[no-any-return]
            finally:
                self._of_libraries.stop()
                start()

        def start() -> None:
            bootstrap._load_unlocked = load_apart
            self._own.start()

        def stop() -> None:
            self._own.stop()
            bootstrap._load_unlocked = load

        start()
        try:
            yield
        finally:
            stop()

    def files_run(self) -> set[str]:
        """Among them are those that never enter sys.modules, as with runpy."""
        return {code.co_filename for code in _codes(self._own.entries) if code.co_name == "<module>"}

    def deed(self) -> str | None:
        """Completes "its top level ..."."""
        if self._own.has_gaps:
            return "cannot be watched, since a profiler is running"
        codes = _codes(entries := self._own.entries)
        if any(code is get_parsing_context.__code__ for code in codes):
            return "asks which DAG and task it is imported for"
        if any(code is logging.LogRecord.__init__.__code__ for code in codes):
            return "logs"
        if any(code.co_name == "seed" for code in codes):
            return "seeds a random generator"
        functions = list(_compiled_functions(entries))
        for deed, pattern in _PATTERNS.items():
            if name := next(filter(pattern.fullmatch, functions), None):
                return f"{deed} ({name.replace('posix.', 'os.')})"
        named = {name for code in codes if tracebacks.is_users(code.co_filename) for name in code.co_names}
        if name := min(named & _DATE_FUNCTIONS, default=None):
            return f"may read the clock ({name})"
        if reader := self._of_libraries.date_reader():
            return f"imports a library that reads the date ({reader})"
        library = _compiled_library_used(codes, functions)
        return library and f"uses {library}, whose compiled code cannot be watched"


def _codes(entries: list[Any]) -> list[CodeType]:
    """No set, since the code of two files with the same text is equal."""
    return [entry.code for entry in entries if isinstance(entry.code, CodeType)]


def _compiled_functions(entries: list[Any]) -> Iterator[str]:
    """Those that only Python's import system or our own runner has called are left out."""
    by_importing = Counter[object]()
    for entry in entries:
        if isinstance(entry.code, CodeType) and entry.code.co_filename.startswith(_MACHINERY):
            by_importing.update({call.code: call.callcount for call in entry.calls or ()})
    for entry in entries:
        if isinstance(entry.code, str) and entry.callcount > by_importing[entry.code]:
            yield _name_of(entry.code)


def _name_of(label: str) -> str:
    if match := _LABEL.fullmatch(label):
        return match[3] or f"{match[2]}.{match[1]}"
    return label.removeprefix("<built-in method ").strip("<>")


def _compiled_library_used(codes: Iterable[CodeType], functions: Iterable[str]) -> str | None:
    """The profiler does not see a call to Cython's code, so it is enough that the user's code names the library."""
    modules = {name: _namespace(module) for name, module in libraries.other_modules().items()}
    files = {name: str(namespace.get("__file__")) for name, namespace in modules.items()}
    compiled = {_package(name) for name, file in files.items() if file.endswith(tuple(EXTENSION_SUFFIXES))}
    compiled |= {_package(name) for library in libraries.in_use for name in library.compiled_modules}
    compiled = compiled - _HARMLESS | (sys.modules.keys() & _IMPURE_MODULES)
    if not compiled:
        return None
    module_of = {file: name for name, file in files.items()}
    used = set(map(_package, functions))
    for code in codes:
        if (name := module_of.get(code.co_filename)) and tracebacks.is_users(code.co_filename):
            used |= _packages_named(code, modules[name], compiled)
        elif name := name or libraries.module_of_file.get(code.co_filename):
            used.add(_package(name))
    return min(used & compiled, default=None)


def _packages_named(code: CodeType, namespace: dict[str, object], wanted: set[str]) -> set[str]:
    homes = {name: _package_of(namespace[name]) for name in code.co_names if name in namespace}
    imported = {name: _package(name) for name in code.co_names if code.co_name != "<module>"}
    if wanted.isdisjoint([*homes.values(), *imported.values()]):
        return set()
    import dis

    sources = {"LOAD_NAME": homes, "LOAD_GLOBAL": homes, "IMPORT_NAME": imported}
    steps = (step for step in dis.get_instructions(code) if step.opname in sources)
    return {sources[step.opname].get(step.argval, "") for step in steps}


def _package_of(value: object) -> str:
    if issubclass(type(value), ModuleType):
        return _package(str(_namespace(value).get("__name__")))
    try:
        return _package(str(object.__getattribute__(value, "__module__")))
    except AttributeError:
        # A ufunc of NumPy, or a compiled method, has none of its own.
        return _package(type(getattr(value, "__self__", value)).__module__)


def _package(module: str) -> str:
    return module.partition(".")[0]


def _namespace(module: object) -> dict[str, Any]:
    # A lazy module would load itself if it were asked for an attribute.
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}

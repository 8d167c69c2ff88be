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
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from types import CodeType, ModuleType
from typing import Any

from turnout.sdk.definition.scope import OUR_FOLDER
from turnout.sdk.parsing_context import get_parsing_context
from turnout.sdk.runtime import tracebacks

# Patterns for the profiler's names of compiled functions.
_DEEDS = {
    "reads the clock": r"time\.(time|monotonic|perf_counter|process_time|clock_gettime)(_ns)?"
    r"|time\.(localtime|gmtime|ctime|asctime|strftime)|now|utcnow|today",
    "uses random numbers": r"posix\.(urandom|getrandom)|_random\.Random\.\w+|_uuid\.\w+",
    "uses the network": r"_socket\.(getaddrinfo|gethostbyname\w*|socket\.(connect\w*|bind|send\w*))",
    "starts a process or a thread": r"posix\.(system|fork\w*|posix_spawnp?)|_posixsubprocess\.\w+|_thread\.start\w+",
    "changes a file": r"posix\.(mkdir|remove|unlink|rename|replace|rmdir|symlink|link|chmod|chown|utime|truncate|open)",
    "opens a database": r"_sqlite3\.connect|_dbm\.open|_gdbm\.open",
    "uses its process id": r"posix\.(getpid|getppid|register_at_fork)",
    "prints": r"builtins\.print|posix\.write",
    "takes a lock or handles a signal": r"fcntl\.(flock|lockf)|_signal\.(signal|alarm|setitimer)",
}
_MACHINERY = ("<frozen importlib", *(f"{OUR_FOLDER}runner/{each}" for each in ("libraries/", "ipc/", "alarm.py")))
# Their compiled code only works on what it is given.
_PURE_LIBRARIES = (
    *("msgspec", "pendulum", "yaml", "_yaml", "markupsafe", "pydantic", "pydantic_core", "rpds", "sqlalchemy"),
    *("lazy_object_proxy", "wrapt", "re2", "google", "orjson", "ujson", "simplejson", "regex", "charset_normalizer"),
)


class Calls:
    def __init__(self) -> None:
        self._profiler = Profiler(subcalls=True, builtins=True)
        self._is_blind = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """What an installed library does when it is imported is left out. It is judged as a library."""
        bootstrap: Any = importlib._bootstrap
        load = bootstrap._load_unlocked

        def load_unwatched(spec: ModuleSpec) -> ModuleType:
            if spec.has_location and tracebacks.is_users(str(spec.origin)):
                return load(spec)  # type: ignore[no-any-return]
            stop()
            try:
                return load(spec)  # type: ignore[no-any-return]
            finally:
                start()

        def start() -> None:
            bootstrap._load_unlocked = load_unwatched
            try:
                self._profiler.enable()
            except ValueError:
                self._is_blind = True

        def stop() -> None:
            self._is_blind |= not isinstance(sys.getprofile(), Profiler | None)
            self._profiler.disable()
            bootstrap._load_unlocked = load

        self._is_blind |= sys.getprofile() is not None
        start()
        try:
            yield
        finally:
            stop()

    def deed(self) -> str | None:
        """Completes "its top level ..."."""
        if self._is_blind:
            return "cannot be watched, since a profiler is running"
        entries = self._profiler.getstats()
        codes = {entry.code for entry in entries if isinstance(entry.code, CodeType)}
        if get_parsing_context.__code__ in codes:
            return "asks which DAG and task it is imported for"
        if logging.LogRecord.__init__.__code__ in codes:
            return "logs"
        if any(code.co_name == "seed" for code in codes):
            return "seeds a random generator"
        functions = list(_compiled_functions(entries))
        for deed, pattern in _DEEDS.items():
            if name := next((each for each in functions if re.fullmatch(pattern, each)), None):
                return f"{deed} ({name.replace('posix.', 'os.')})"
        library = _compiled_library_used(codes, functions)
        return library and f"uses {library}, whose compiled code cannot be watched"


def _compiled_functions(entries: list[Any]) -> Iterator[str]:
    """Those that only Python's import system or our own runner has called are left out."""
    by_importing = Counter[object]()
    for entry in entries:
        if isinstance(entry.code, CodeType) and entry.code.co_filename.startswith(_MACHINERY):
            by_importing.update({call.code: call.callcount for call in entry.calls or ()})
    for entry in entries:
        if isinstance(entry.code, str) and entry.callcount > by_importing[entry.code]:
            if match := re.fullmatch(r"<method '(\w+)' of '([\w.]+)' objects>|<function ([\w.]+) .*", entry.code):
                yield match[3] or f"{match[2]}.{match[1]}"
            else:
                yield entry.code.removeprefix("<built-in method ").strip("<>")


def _compiled_library_used(codes: Iterable[CodeType], functions: Iterable[str]) -> str | None:
    """The profiler does not see a call to Cython's code, so it is enough that the user's code names the library."""
    modules = {name: _namespace(module) for name, module in list(sys.modules.items())}
    files = {name: str(namespace.get("__file__")) for name, namespace in modules.items()}
    compiled = {_package(name) for name, file in files.items() if file.endswith(tuple(EXTENSION_SUFFIXES))}
    if not (compiled := compiled - {*sys.stdlib_module_names, *_PURE_LIBRARIES}):
        return None
    module_of = {file: name for name, file in files.items()}
    used = set(map(_package, functions))
    for code in codes:
        if (name := module_of.get(code.co_filename)) and tracebacks.is_users(code.co_filename):
            used |= _packages_named(code, modules[name], compiled)
        elif name:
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

"""Scans the code that can be reached from some objects, such as their helpers, classes and modules, for signs."""

import dis
import functools
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from enum import Flag, auto
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import NamedTuple

from turnout.sdk.decorators.base import TaskDecorator
from turnout.sdk.definition.xcom_arg import MapXComArg, XComArg
from turnout.sdk.exceptions import AirflowSkipException
from turnout.sdk.static_analysis.source import outer_value


class Sign(Flag):
    """Something that the scanned code may do when it runs."""

    RAISES_SKIP = auto()
    BRANCHES = auto()
    SKIPS_OTHERS = auto()
    # sys.exit(0) is a success that decides nothing.
    EXITS = auto()
    USES_DATES = auto()
    # It leads to code that was not read.
    OPAQUE = auto()


NOTHING = Sign(0)
DATE_NAMES = ("ds", "ds_nodash", "ts", "logical_date", "execution_date", "data_interval_start", "data_interval_end")
_SKIP_NAMES = ("AirflowSkipException", "TaskSkippedEvent")
_SIGNS_OF_NAMES = {
    **dict.fromkeys(["skip_all_except", "do_branch"], Sign.BRANCHES),
    "skip": Sign.SKIPS_OTHERS,
    **dict.fromkeys(["exit", "quit", "SystemExit"], Sign.EXITS),
    **dict.fromkeys(["eval", "exec", "globals", "__import__", "import_module", "import_string"], Sign.OPAQUE),
    **dict.fromkeys(["user_defined_macros", "user_defined_filters"], Sign.OPAQUE),
    # A trigger may end its task, and an operator may be run by hand inside another.
    **dict.fromkeys(["defer", "TaskDeferred", "poke"], Sign.OPAQUE),
}
# With these, a function may take any member of a module.
_LOOKUPS = ("getattr", "vars", "__dict__", "getmembers")
# An operator's settings that make it skip.
SKIP_SETTINGS = ("soft_fail", "never_fail", "skip_when_already_exists", "skipped_states")
# Cosmos gives every task a skip_exit_code, with which dbt never exits.
_SKIP_CONDITIONS = (*SKIP_SETTINGS, "skip_on_exit_code", "skip_exit_code")
_LIBRARIES = tuple({sysconfig.get_path("purelib"), sysconfig.get_path("platlib")})
_PLAIN = (str, bytes, int, float, bool, type(None))
_MOST_OBJECTS = 5000


class Skipper(NamedTuple):
    """A function that names skip exceptions. Whether it can raise one may depend on a task's settings."""

    function: FunctionType
    names: frozenset[str]


class Scan(NamedTuple):
    signs: Sign
    skippers: tuple[Skipper, ...]


class SignScanner:
    """Scans objects for signs, and caches the results, since many tasks share a function or a class."""

    def __init__(self) -> None:
        # The object is kept alive, so that no other object can get its id.
        self._known: dict[int, tuple[object, Scan]] = {}

    def scan(self, roots: Iterable[object]) -> Scan:
        found = Scan(NOTHING, ())
        for root in roots:
            if type(root) not in _PLAIN:
                if id(root) not in self._known:
                    self._known[id(root)] = root, _walk(root)
                more = self._known[id(root)][1]
                found = Scan(found.signs | more.signs, found.skippers + more.skippers)
        return found


def is_ours(thing: Callable[..., object]) -> bool:
    module = sys.modules.get(thing.__module__)
    # The `airflow` modules that Turnout builds have no file, and those of providers do.
    is_built_by_us = thing.__module__.partition(".")[0] == "airflow" and not getattr(module, "__file__", None)
    return is_built_by_us or thing.__module__.partition(".")[0] == "turnout"


def _walk(root: object) -> Scan:
    found, seen, stack = NOTHING, {id(root): root}, [root]
    skippers: list[Skipper] = []
    while stack:
        for each in _parts(stack.pop(), is_root=len(seen) == 1):
            if isinstance(each, Sign):
                found |= each
            elif type(each) is Skipper:
                skippers.append(each)
            elif type(each) not in _PLAIN and id(each) not in seen:
                if len(seen) > _MOST_OBJECTS:
                    return Scan(found | Sign.OPAQUE, tuple(skippers))
                seen[id(each)] = each
                stack.append(each)
    return Scan(found, tuple(skippers))


def _parts(thing: object, *, is_root: bool) -> Iterator[object]:
    """Yields the signs in the object, and the objects that it refers to. Library code is read only at the root."""
    # This uses type(), since isinstance() would run the code of a lazy proxy.
    kind = type(thing)
    if kind is FunctionType:
        assert isinstance(thing, FunctionType)
        yield from _function_parts(thing, is_root=is_root)
    elif issubclass(kind, type):
        assert isinstance(thing, type)
        yield from _class_parts(thing, is_root=is_root)
    elif issubclass(kind, ModuleType):
        yield _module_sign(str(vars(thing).get("__name__")), thing)
    elif issubclass(kind, dict | list | tuple | set | frozenset):
        assert isinstance(thing, Iterable)
        yield from thing.values() if isinstance(thing, dict) else thing
        yield kind
    elif issubclass(kind, MethodType | functools.partial | property | staticmethod | classmethod):
        names = ("__func__", "__self__", "func", "args", "keywords", "fget", "fset")
        yield from (getattr(thing, name, None) for name in names)
    elif issubclass(kind, TaskDecorator | XComArg):
        names_ = ("_parts", "_function") if issubclass(kind, MapXComArg) else ("_parts", "function")
        yield from (vars(thing).get(name) for name in names_)
    else:
        yield kind
        if not is_ours(kind) and not _is_library(kind.__module__):
            yield inspect.getattr_static(thing, "__dict__", None) and vars(thing)


def _function_parts(function: FunctionType, *, is_root: bool) -> Iterator[object]:
    module = str(function.__globals__.get("__name__"))
    closure = [outer_value(function, name) for name in function.__code__.co_freevars]
    yield from closure
    # Turnout's functions are read only if they are closures, such as the hook that @task.skip_if makes.
    is_trusted = _is_standard(module) or (module.startswith("turnout.") and not closure)
    if is_trusted or (_is_library(module) and not is_root):
        yield NOTHING if is_trusted else Sign.OPAQUE
        return
    names, words, imported = _vocabulary(function.__code__)
    if skips := {name for name in names if name in _SKIP_NAMES or _is_skip(function.__globals__.get(name))}:
        # A provider's operator skips only if the task has that setting, which is read from the task.
        if not _is_library(module) or names.isdisjoint(_SKIP_CONDITIONS):
            yield Skipper(function, frozenset(skips))
        names -= skips
    yield from (_SIGNS_OF_NAMES[name] for name in names & _SIGNS_OF_NAMES.keys())
    yield NOTHING if words.isdisjoint(DATE_NAMES) else Sign.USES_DATES
    yield from (NOTHING if _is_standard(name) or name.startswith("airflow") else Sign.OPAQUE for name in imported)
    yield from (Sign.OPAQUE for name in imported if name.startswith("airflow.providers"))
    yield from (function.__defaults__, function.__kwdefaults__)
    outer = [*closure, *(function.__globals__[name] for name in names & function.__globals__.keys())]
    yield from outer
    for each in outer:
        if type(each) is ModuleType and _module_sign(each.__name__, each) is NOTHING:
            yield from (vars(each)[name] for name in names & vars(each).keys())
            if not (names.isdisjoint(_LOOKUPS) or _is_standard(each.__name__)):
                yield Sign.OPAQUE


def _is_skip(thing: object) -> bool:
    return issubclass(type(thing), type) and AirflowSkipException in getattr(thing, "__mro__", ())


def _class_parts(cls: type, *, is_root: bool) -> Iterator[object]:
    if issubclass(cls, AirflowSkipException):
        yield Sign.RAISES_SKIP
    elif is_ours(cls):
        yield Sign.OPAQUE if hasattr(cls, "execute") and not is_root else NOTHING
    elif not _is_standard(cls.__module__):
        if _is_library(cls.__module__):
            yield Sign.OPAQUE
        if is_root or not _is_library(cls.__module__):
            bases = [base for base in cls.__mro__ if not is_ours(base) and not _is_standard(base.__module__)]
            for member in [member for base in bases for member in vars(base).values()]:
                yield from _function_parts(member, is_root=is_root) if type(member) is FunctionType else [member]


def _module_sign(name: str, module: object) -> Sign:
    """A user's module is read through the names that a function uses. Libraries and packages are opaque."""
    if _is_standard(name) or name.partition(".")[0] == "turnout":
        return NOTHING
    return Sign.OPAQUE if _is_library(name) or "__path__" in vars(module) else NOTHING


def _is_standard(module: str) -> bool:
    # pendulum and dateutil count as standard, since every DAG file uses them and they know nothing of Airflow.
    return module.partition(".")[0] in sys.stdlib_module_names or module.partition(".")[0] in ("pendulum", "dateutil")


def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return file.startswith(_LIBRARIES) or "site-packages" in file


@functools.lru_cache(maxsize=1024)
def _vocabulary(code: CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """Returns the globals and attributes, possible context keys, and imports that the code or its inner code uses."""
    names: set[str] = set()
    words: set[str] = set()
    imported: set[str] = set()
    codes = [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if isinstance(constant, CodeType)]
        names.update(each.co_names)
        words.update(each.co_varnames, (text for text in each.co_consts if isinstance(text, str)))
        for step in dis.get_instructions(each):
            if step.opname == "IMPORT_NAME":
                imported.add(step.argval)
            elif step.opname == "LOAD_ATTR":
                words.add(step.argval)
    return frozenset(names), frozenset(words), frozenset(imported)

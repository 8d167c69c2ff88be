"""Importing libraries into a fork server, and finding out which of them cannot be forked."""

import atexit
import contextlib
import importlib
import locale
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Collection, Iterator
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any, NoReturn

from turnout.core.records import Stamp
from turnout.runner.forking.calls import LibraryCalls
from turnout.runner.forking.footprint import Footprint
from turnout.runner.ipc.protocol import Refusal
from turnout.runner.libraries import entropy, usage
from turnout.runner.libraries.effects import Baseline
from turnout.runner.libraries.preloaded import Library, libraries
from turnout.sdk.runtime import client, tracebacks

# Modules that import each other may work only if the right one begins. `_asyncio` before `asyncio` breaks both.
_EARLY = "it imports a module that imported it"
_COMPILED = tuple(EXTENSION_SUFFIXES)


class Unshareable(BaseException):
    """It is a BaseException, so that the library does not take it for a missing module and go on."""


class Preloader:
    def __init__(self, unshared: Collection[str], in_order: Collection[str]) -> None:
        # Watching these needs them imported, so they are never taken out of sys.modules.
        importlib.import_module("random")
        self._unshared, self._later = unshared, set(in_order)
        # The fork server may have used a library itself, which then stays in use.
        self._visible, self._in_use = dict(sys.modules), dict(libraries.in_use)
        own = {name for name in self._visible if name.startswith(("turnout.runner.libraries", __name__))}
        self._baseline = Baseline(module for name, module in self._visible.items() if name not in own)
        # The files outside the installed packages that the libraries have read.
        self.files_read: set[Stamp] = set()

    def load(self, name: str) -> Refusal | None:
        self._later.discard(name)
        if name in libraries.by_module or name in sys.modules:
            return None
        library, footprint, before = Library(name), Footprint(os.devnull), _settings_of_process()
        reasons, failure, calls, numpy_state = list[str](), None, LibraryCalls(), _numpy_state()
        with self._watching(library, reasons), entropy.watching() as draws, footprint.files.watching():
            calls.start()
            try:
                importlib.import_module(name)
            except BaseException as error:
                failure = f"it raises {type(error).__name__}: {tracebacks.message(error, 200)}"
            calls.stop()
        reasons += [f"{draws.kept_by} keeps something random"] if draws.kept_by else []
        reasons += [f"{reader} reads the date"] if (reader := calls.date_reader()) else []
        reasons += ["it uses NumPy's global generator"] if _numpy_state() != numpy_state else []
        lasting = [f"it changes {what}" for what, value in _settings_of_process().items() if value != before[what]]
        lasting += filter(None, [footprint.left_behind()])
        lasting += [f"it replaces {each}" for each, old in self._visible.items() if sys.modules.get(each) is not old]
        files_read, used = footprint.files.stamps(None), self._take_out(library)
        reasons += [f"it imports {path}" for path in _files_of(library) if tracebacks.is_users(path)]
        try:
            library.effects = self._baseline.reset([each.effects for each in used])
        except Exception as error:
            lasting.append(f"its changes cannot be undone: {error}")
        # What has run will run again, and a registry such as protobuf's takes no name twice.
        spoils = bool(lasting or library.modules or library.needs)
        if reasons[:1] == [_EARLY]:
            return Refusal(name, _EARLY, spreads=False, spoils=spoils, is_early=True)
        if reason := next(iter(lasting + reasons), failure):
            # A module that fails by itself may work when its own package imports it.
            return Refusal(name, reason, bool(lasting or reasons), spoils=spoils)
        library.reseeders = list(draws.reseeders.values())
        libraries.by_module |= dict.fromkeys(library.found, library)
        libraries.module_of_file |= _files_of(library)
        self.files_read.update(files_read)
        return None

    def _take_out(self, library: Library) -> list[Library]:
        """Gives it its modules, and empties sys.modules of them and of those that it used. Returns the latter."""
        used = [each for each in libraries.in_use if each not in self._in_use]
        of_others = {name: module for each in used for name, module in each.modules.items()}
        for name in [name for name in sys.modules if name not in self._visible]:
            if (module := sys.modules.pop(name)) is not of_others.get(name, ...):
                library.modules[name] = module
        searched = library.found - of_others.keys()
        library.found = searched & library.modules.keys()
        library.missing = {name for name in searched - library.found if "." not in name}
        library.compiled_modules = [name for path, name in _files_of(library).items() if path.endswith(_COMPILED)]
        library.is_native = any([*library.compiled_modules, *(name.startswith("turnout.") for name in library.modules)])
        libraries.in_use, libraries.imported, libraries.missed_at = dict(self._in_use), {}, None
        return used

    @contextlib.contextmanager
    def _watching(self, library: Library, reasons: list[str]) -> Iterator[None]:
        """A library may keep one of these functions, so each goes on working afterwards."""
        environ, is_on = type(os.environ), [True]
        register, read, iterate = atexit.register, environ.__getitem__, environ.__iter__

        def refuse(reason: str) -> NoReturn:
            reasons.append(reason)
            raise Unshareable(reason)

        def on_search(name: str, is_from_outside: bool) -> None:
            if usage.is_among(name, self._unshared):
                refuse(f"it imports {name}, which is not shared")
            # What a package imports of its own is not on record in its turn, but only once some file asks for it.
            if is_from_outside and name in self._later and name not in libraries.by_module:
                refuse(_EARLY)
            library.found.add(name)

        def on_use(used: Library) -> None:
            library.needs.append(used)
            library.uses_native |= used.uses_native or used.is_native_package
            self._baseline.watch(used.modules.values())

        def noting_register(hook: Callable[..., object], /, *arguments: Any, **keywords: Any) -> object:
            # The hook of a module that stays, such as weakref, is registered only once, and is for every task.
            if not is_on or getattr(hook, "__module__", None) in self._visible:
                return register(hook, *arguments, **keywords)
            library.exit_hooks.append(partial(hook, *arguments, **keywords))
            return hook

        def noting_read(variables: Any, name: Any) -> Any:
            with contextlib.suppress(KeyError):
                library.variables_read.setdefault(os.fsdecode(name), None)
                library.variables_read[os.fsdecode(name)] = os.fsdecode(read(variables, name))
            return read(variables, name)

        def noting_iterate(variables: Any) -> Any:
            # Our own settings look through all names for their own.
            frame = sys._getframe(1)
            library.reads_all_variables |= not frame.f_globals.get("__name__", "").startswith("turnout.")
            return iterate(variables)

        replacements = [
            (atexit, "register", noting_register),
            (environ, "__getitem__", noting_read),
            (environ, "__iter__", noting_iterate),
        ]
        libraries.on_search, libraries.on_use = on_search, on_use
        with contextlib.ExitStack() as stack:
            for owner, attribute, function in replacements:
                stack.callback(setattr, owner, attribute, getattr(owner, attribute))
                setattr(owner, attribute, function)
            stack.enter_context(client.connected(lambda _: refuse("it reads a Variable or a connection")))
            yield
        libraries.on_search = libraries.on_use = None
        is_on.clear()


def _files_of(library: Library) -> dict[str, str]:
    """With the name of each one's module."""
    return {path: name for name in library.found if (path := usage.file_of(library.modules[name]))}


def _numpy_state() -> object:
    if not (library := libraries.by_module.get("numpy.random")):
        return None
    _, keys, position, *_ = library.modules["numpy.random"].get_state()
    return bytes(keys), position


def _settings_of_process() -> dict[str, object]:
    """What a library cannot change for only those who import it."""
    os.umask(umask := os.umask(0))
    return {
        "a signal handler": list(map(signal.getsignal, signal.valid_signals())),
        "a timer": signal.getitimer(signal.ITIMER_REAL)[0] > 0,
        "the root logger": (logging.root.level, list(logging.root.handlers), list(logging.root.filters)),
        "a standard stream": (sys.stdin, sys.stdout, sys.stderr),
        "the working directory": os.getcwd(),
        "the umask": umask,
        "the locale": locale.setlocale(locale.LC_ALL),
        "the timeout of sockets": socket.getdefaulttimeout(),
        "the recursion limit": sys.getrecursionlimit(),
        "tracing": (sys.gettrace(), sys.getprofile()),
    }

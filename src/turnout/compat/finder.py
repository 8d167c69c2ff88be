"""The import hook that builds `airflow.*` modules from the table. A name is looked up when it is first used."""

import importlib.util
import opcode
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from turnout.compat import providers
from turnout.compat.table import EVERYTHING, MODULES
from turnout.core.errors import did_you_mean

# The files that have imported a name that cannot work in Turnout.
importers_of_placeholders: set[str] = set()
_MACROS = ("airflow.macros", "airflow.sdk.execution_time.macros")


class AirflowModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in self.__dir__() if not each.startswith("_") and not self._is_submodule(each)]
        sources = MODULES[self.__name__]
        source = sources.get(name)
        if source and source.why:
            importers_of_placeholders.add(sys._getframe(1).f_code.co_filename)
            return source.load()
        if source:
            value = source.load()
        elif self._is_submodule(name):
            value = importlib.import_module(f"{self.__name__}.{name}")
        elif name in self.__dir__():
            value = getattr(importlib.import_module(sources[EVERYTHING].module), name)
        elif self.__name__ in _MACROS and (macros := _macro(name)):
            value = macros
        else:
            message = _lacking(f"{self.__name__}.{name}", did_you_mean(name, self.__dir__()))
            # An import statement would replace the message of an AttributeError with its own.
            if _is_importing_name(sys._getframe(1)):
                raise ImportError(f"cannot import name {name!r} from {self.__name__!r}. {message}", name=self.__name__)
            raise AttributeError(message)
        self.__dict__[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing airflow.decorators.task_group must not hide the decorator of that name.
        if not (isinstance(value, AirflowModule) and name in MODULES[self.__name__]):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        sources = MODULES[self.__name__]
        names = set(sources) - {EVERYTHING}
        if everything := sources.get(EVERYTHING):
            names |= {name for name in vars(importlib.import_module(everything.module)) if not name.startswith("_")}
        return sorted(names)

    def _is_submodule(self, name: str) -> bool:
        return f"{self.__name__}.{name}" in MODULES and name not in MODULES[self.__name__]


def _macro(name: str) -> Any:
    """Returns a macro that is imported on first use, or a plugin's module of macros, or None."""
    return getattr(importlib.import_module("turnout.sdk.templates.macros"), name, None)


def _lacking(name: str, guess: str) -> str:
    """Points to the docs even when there is a guess, since an unsupported name often resembles a supported one."""
    return f"Turnout does not have {name}.{guess} docs/compatibility.md lists what is missing."


def _no_module(name: str, why: str) -> ModuleNotFoundError:
    """Starts with Python's usual message, since tests and fallback code look for it."""
    return ModuleNotFoundError(f"No module named {name!r}. {why}", name=name)


def _is_importing_name(frame: FrameType) -> bool:
    return frame.f_code.co_code[frame.f_lasti] == opcode.opmap["IMPORT_FROM"]


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "airflow" and not name.startswith("airflow."):
            return None
        is_providers = providers.owns(name)
        if is_providers and (spec := providers.find(name, path)):
            return spec
        if providers.is_in_table(name) if is_providers else name in MODULES:
            return self.spec(name)
        package, _, last = name.rpartition(".")
        if package in _MACROS and isinstance(macros := _macro(last), ModuleType):
            return ModuleSpec(name, self, loader_state=macros)  # type: ignore[arg-type]
        # A caller of importlib.util.find_spec() only wants to know if the module exists, and expects None.
        if sys._getframe(2).f_code is importlib.util.find_spec.__code__:
            return None
        if is_providers:
            raise _no_module(name, providers.why_missing(name))
        # Only the last parts are compared, since the whole paths of any two modules in a package look alike.
        siblings = (each.rpartition(".")[2] for each in MODULES if each.rpartition(".")[0] == package)
        raise _no_module(name, _lacking(name, did_you_mean(last, siblings, closeness=0.8)))

    def spec(self, name: str) -> ModuleSpec:
        """Returns the spec of a module that is in the table."""
        spec = ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if name == providers.ROOT:
            spec.submodule_search_locations = providers.folders()
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return ModuleType(spec.name) if spec.loader_state else AirflowModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and (macros := module.__spec__.loader_state):
            vars(module).update({name: value for name, value in vars(macros).items() if not name.startswith("__")})

"""Finding the modules of provider packages, which live in airflow/providers folders with no Airflow around them."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from turnout.compat.table import MODULES
from turnout.sdk.extensions import provider_names

ROOT = "airflow.providers"

# Turnout has enough of this provider built in for DAG files that use it only to run on both Airflow 2 and 3.
_OPTIONAL = "common-compat"
# Providers import Asset from here. The real module would import Airflow's web server and database.
_REPLACED = f"{ROOT}.common.compat.assets"


def owns(name: str) -> bool:
    return name.startswith(f"{ROOT}.") and name.split(".")[2] != "standard"


def folders() -> list[str]:
    """Includes folders that do not exist yet, since a provider may be installed while a scheduler runs."""
    return [os.path.join(entry, "airflow", "providers") for entry in sys.path if os.path.isabs(entry)]


def find(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    spec = None if name == _REPLACED else PathFinder.find_spec(name, path or [])
    # Uninstalling can leave a folder of compiled files behind.
    if not spec or (not spec.origin and _is_provider(name)):
        return None
    if MODULES.get(name) and spec.origin and isinstance(spec.loader, SourceFileLoader):
        spec.loader = _RestoringLoader(name, spec.origin)
    return spec


def is_in_table(name: str) -> bool:
    """Whether Turnout can supply a provider's module that is not installed."""
    if _is_provider(name):
        return provider_names.of_module(name) == _OPTIONAL
    return name in MODULES


def why_missing(name: str) -> str:
    provider = provider_names.of_module(name)
    if release := _release(name):
        return f"The {provider} provider has no module {name} in its release {release}."
    return provider_names.how_to_install(provider)


def _release(name: str) -> str | None:
    if not (package := sys.modules.get(_package(name))):
        return None
    if release := vars(package).get("__version__"):
        return str(release)
    # Providers have had a __version__ only since 2023.
    from importlib.metadata import distributions

    return next(
        (each.version for each in distributions(name=provider_names.PREFIX + provider_names.of_module(name))), None
    )


def _package(name: str) -> str:
    parts = name.split(".")
    return ".".join(parts[: 4 if parts[2] in provider_names.FAMILIES else 3])


def _is_provider(name: str) -> bool:
    return name == _package(name) and name.removeprefix(f"{ROOT}.") not in provider_names.FAMILIES


class _WithRetiredNames(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if source := MODULES[self.__name__].get(name):
            return source.load()
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


class _RestoringLoader(SourceFileLoader):
    """Loads an installed provider's module, and adds the names that it has dropped but DAG files still import."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _WithRetiredNames(spec.name)

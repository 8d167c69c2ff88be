"""The installed provider packages, and what they offer. They are loaded on first use."""

import functools
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from turnout.core.errors import did_you_mean
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.extensions import provider_names
from turnout.sdk.utils.helpers import import_string

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

log = logging.getLogger("airflow.providers_manager")


class Provider(NamedTuple):
    version: str
    # The result of the package's get_provider_info().
    data: dict[str, Any]


class HookInfo(NamedTuple):
    hook_class_name: str
    package_name: str
    connection_type: str

    @property
    def connection_id_attribute_name(self) -> str:
        return str(import_string(self.hook_class_name).conn_name_attr)


class DialectInfo(NamedTuple):
    name: str
    dialect_class_name: str
    provider_name: str


_loaded: dict[str, Provider] = {}


@functools.cache
def _unloaded() -> "dict[str, EntryPoint]":
    from importlib.metadata import entry_points

    entries = entry_points(group="apache_airflow_provider")
    named = {provider_names.normalized(entry.dist.name): entry for entry in entries if entry.dist}
    return {name: entry for name, entry in named.items() if name not in provider_names.BUILT_IN}


def installed() -> dict[str, Provider]:
    """Returns the providers by the name of their package."""
    waiting = _unloaded()
    for name in list(waiting):
        # Importing a provider may call this function again, and load the later entries.
        if not (entry := waiting.pop(name, None)) or not entry.dist:
            continue
        # One broken provider must not stop the others from loading.
        try:
            _loaded[name] = Provider(entry.dist.version, entry.load()())
        except Exception as error:
            if _is_being_imported(entry.module.partition(".")[0]):
                waiting[name] = entry
            else:
                log.warning("The provider %s cannot be loaded: %s: %s", name, type(error).__name__, error)
    return dict(sorted(_loaded.items()))


def _is_being_imported(package: str) -> bool:
    """A package that reads a setting while it is imported cannot give its provider info until that import ends."""
    return getattr(getattr(sys.modules.get(package), "__spec__", None), "_initializing", False)


def _offered(kind: str) -> Iterator[tuple[str, Mapping[str, str]]]:
    return ((package, each) for package, provider in installed().items() for each in provider.data.get(kind, ()))


def hooks() -> dict[str, HookInfo]:
    return {
        each["connection-type"]: HookInfo(each["hook-class-name"], package, each["connection-type"])
        for package, each in _offered("connection-types")
    }


def task_decorators() -> dict[str, str]:
    return {each["name"]: each["class-name"] for _, each in _offered("task-decorators")}


def hook_class(conn_type: str | None) -> Any:
    if hook := hooks().get(conn_type or ""):
        return import_string(hook.hook_class_name)
    if provider := provider_names.of_connection_type(conn_type or ""):
        hint = f" {provider_names.how_to_install(provider)}"
    else:
        hint = did_you_mean(conn_type or "", hooks())
    raise AirflowException(f"No installed provider has a hook for the connection type {conn_type!r}.{hint}")


def for_assets(part: Literal["factory", "handler", "to_openlineage_converter"]) -> dict[str, str]:
    """By scheme: the path of the function that makes an asset, checks its URI, or converts it for OpenLineage."""
    offers = (*_offered("dataset-uris"), *_offered("asset-uris"))
    return {scheme: each[part] for _, each in offers if each.get(part) for scheme in each["schemes"]}


def _on_first_call(path: str) -> Callable[..., Any]:
    return lambda *arguments: import_string(path)(*arguments)


@functools.cache
def default_settings() -> dict[tuple[str, str], str]:
    return {
        (section, key): str(option["default"])
        for provider in installed().values()
        for section, described in provider.data.get("config", {}).items()
        for key, option in described.get("options", {}).items()
        if option.get("default") is not None
    }


class ProvidersManager:
    """Airflow's interface to the functions above, which providers use."""

    @property
    def providers(self) -> dict[str, Provider]:
        return installed()

    @property
    def hooks(self) -> dict[str, HookInfo]:
        return hooks()

    @property
    def asset_to_openlineage_converters(self) -> dict[str, Callable[..., Any]]:
        return {scheme: _on_first_call(path) for scheme, path in for_assets("to_openlineage_converter").items()}

    @property
    def dialects(self) -> dict[str, DialectInfo]:
        return {
            each["dialect-type"]: DialectInfo(each["dialect-type"], each["dialect-class-name"], package)
            for package, each in _offered("dialects")
        }

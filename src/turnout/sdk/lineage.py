"""The assets that hooks report having read and written. They are kept for callbacks and listeners, and not stored."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from turnout.sdk.assets.declarations import Asset
from turnout.sdk.extensions import providers
from turnout.sdk.utils.helpers import import_string

# The lists are capped, since a task may run a million statements.
_MOST_KEPT = 100


class AssetLineageInfo(NamedTuple):
    asset: Asset
    context: object


class ExtraLineageInfo(NamedTuple):
    key: str
    value: Any
    context: object


class HookLineage(NamedTuple):
    inputs: list[AssetLineageInfo]
    outputs: list[AssetLineageInfo]
    extra: list[ExtraLineageInfo]


# A hook, and the arguments with which it described an asset.
_Mention = tuple[object, dict[str, Any]]


class HookLineageCollector:
    """Builds the assets only when they are read, so that a task which never reads them does not load every provider."""

    def __init__(self) -> None:
        self._inputs: list[_Mention] = []
        self._outputs: list[_Mention] = []
        # Providers replace the methods of a collector that has no attribute of this name.
        self._extra: list[ExtraLineageInfo] = []

    def add_input_asset(self, context: object, **description: Any) -> None:
        _keep(self._inputs, (context, description))

    def add_output_asset(self, context: object, **description: Any) -> None:
        _keep(self._outputs, (context, description))

    def add_input_dataset(self, context: object, **description: Any) -> None:
        self.add_input_asset(context, **_with_asset_names(description))

    def add_output_dataset(self, context: object, **description: Any) -> None:
        self.add_output_asset(context, **_with_asset_names(description))

    def add_extra(self, context: object, key: str, value: Any) -> None:
        _keep(self._extra, ExtraLineageInfo(key, value, context))

    def create_asset(
        self,
        *,
        scheme: str | None = None,
        uri: str | None = None,
        name: str | None = None,
        group: str | None = None,
        asset_kwargs: Mapping[str, Any] | None = None,
        asset_extra: dict[str, Any] | None = None,
    ) -> Asset | None:
        given: dict[str, Any] = {"uri": uri, "name": name, "group": group, "extra": asset_extra}
        if uri or name:
            return Asset(**{key: value for key, value in given.items() if value})
        factory = providers.for_assets("factory").get(scheme or "")
        return import_string(factory)(**asset_kwargs or {}, extra=asset_extra) if factory else None

    @property
    def has_collected(self) -> bool:
        return bool(self._inputs or self._outputs or self._extra)

    @property
    def collected_assets(self) -> HookLineage:
        return HookLineage(self._assets(self._inputs), self._assets(self._outputs), list(self._extra))

    def _assets(self, mentions: list[_Mention]) -> list[AssetLineageInfo]:
        return [AssetLineageInfo(asset, hook) for hook, fields in mentions if (asset := self.create_asset(**fields))]


class HookLineageReader:
    def retrieve_hook_lineage(self) -> HookLineage:
        return get_hook_lineage_collector().collected_assets


def scheme_of(uri: str) -> str:
    return uri.partition("://")[0].lower() if "://" in uri else ""


def _with_asset_names(description: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("dataset", "asset"): value for key, value in description.items()}


def _keep(entries: list[Any], entry: object) -> None:
    if len(entries) < _MOST_KEPT:
        entries.append(entry)


@functools.cache
def get_hook_lineage_collector() -> HookLineageCollector:
    return HookLineageCollector()

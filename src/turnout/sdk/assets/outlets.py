"""`outlet_events`: what a running task says about the assets that it updates."""

import logging
from collections.abc import Generator, Iterator, Mapping
from typing import Any

from turnout.core import assets
from turnout.core.task_requests import FindAsset
from turnout.sdk.assets.declarations import Asset, AssetAlias, BaseAsset, Metadata, frozen_targets
from turnout.sdk.exceptions import AirflowNotFoundException
from turnout.sdk.runtime import client
from turnout.sdk.runtime.xcom_limits import stored_form

log = logging.getLogger("airflow.task")


def target_of(key: object) -> assets.Target:
    """A string is taken as a URI, since Airflow 2 accepts one wherever it accepts a dataset."""
    if isinstance(key, str):
        key = Asset.ref(uri=key)
    target = key._frozen() if isinstance(key, BaseAsset) else None
    if not isinstance(target, assets.Target):
        raise TypeError(f"Expected one asset, alias or Asset.ref(), but got {key!r}.")
    return target


def reference_to(key: object) -> assets.ByName | assets.ByUri | assets.Alias:
    target = target_of(key)
    return assets.ByUri(target.uri) if isinstance(target, assets.AssetSpec) else target


def named(name: str | None, uri: str | None) -> BaseAsset:
    return Asset(name, uri) if name and uri else Asset.ref(name=name or "", uri=uri or "")


def declared(reference: assets.ByName | assets.ByUri) -> assets.AssetSpec:
    spec: assets.AssetSpec | None = client.request(FindAsset(reference), assets.AssetSpec | None)
    if spec is None:
        wanted = f"named {reference.name!r}" if isinstance(reference, assets.ByName) else f"at {reference.uri!r}"
        raise AirflowNotFoundException(f"No DAG declares an asset {wanted}. Check the spelling, or declare it.")
    return spec


class OutletEvent:
    def __init__(self, key: object) -> None:
        self.extra: dict[str, Any] = {}
        # In Airflow 2, a string key may be the name of an alias.
        self._may_be_alias = isinstance(key, AssetAlias | str)
        self._added: list[tuple[assets.Target, Mapping[str, Any] | None]] = []

    def add(self, asset: BaseAsset | str, extra: Mapping[str, Any] | None = None) -> None:
        """Updates an asset through this alias."""
        added = target_of(Asset(asset) if isinstance(asset, str) else asset)
        if not self._may_be_alias or isinstance(added, assets.Alias):
            raise TypeError("add() puts an asset under an alias: outlet_events[AssetAlias(...)].add(Asset(...)).")
        self._added.append((added, extra))


class OutletEvents(Mapping[Any, OutletEvent]):
    def __init__(self) -> None:
        self._events: dict[assets.Target, OutletEvent] = {}
        self._keys: list[object] = []

    def __getitem__(self, key: object) -> OutletEvent:
        if (identity := reference_to(key)) not in self._events:
            self._events[identity] = OutletEvent(key)
            self._keys.append(key)
        return self._events[identity]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> OutletEvent:
        return self[named(name, uri)]

    def for_asset_alias(self, *, name: str) -> OutletEvent:
        return self[AssetAlias(name)]

    def collect(self, yielded: Generator[Any, None, Any]) -> Any:
        """Runs a generator to its end, records the Metadata that it yields, and returns its return value."""
        while True:
            try:
                item = next(yielded)
            except StopIteration as end:
                return end.value
            if not isinstance(item, Metadata):
                log.warning("The task yielded %.200r, which is ignored: only Metadata can be yielded.", item)
                continue
            if item.alias:
                alias = AssetAlias(item.alias) if isinstance(item.alias, str) else item.alias
                self[alias].add(item.asset, item.extra)
            self[item.asset].extra.update(item.extra)

    def _extra_of(self, asset: assets.AssetSpec) -> dict[str, Any]:
        recorded = (self._events.get(key) for key in (assets.ByName(asset.name), assets.ByUri(asset.uri)))
        return {name: value for event in recorded if event for name, value in event.extra.items()}

    def _updates(self, outlet: assets.Target) -> Iterator[tuple[assets.AssetSpec, Mapping[str, Any]]]:
        if not isinstance(outlet, assets.Alias):
            asset = _resolved(outlet)
            yield asset, self._extra_of(asset)
            return
        for event in filter(None, map(self._events.get, (outlet, target_of(outlet.name)))):
            for added, extra in event._added:
                yield _resolved(added), extra or {}


def _resolved(target: assets.Target) -> assets.AssetSpec:
    assert not isinstance(target, assets.Alias)
    return target if isinstance(target, assets.AssetSpec) else declared(target)


def emitted(context: Mapping[str, Any]) -> list[assets.AssetEvent]:
    """Returns a successful task's updates: one for each asset and `extra`, however many outlets named it."""
    recorded: OutletEvents = context["outlet_events"]
    events: dict[tuple[str, str], assets.AssetEvent] = {}
    for outlet in frozen_targets(context["task"].outlets):
        for asset, extra in recorded._updates(outlet):
            stored = stored_form(dict(sorted(extra.items(), key=lambda item: str(item[0]))))
            event = events.get((asset.uri, stored), assets.AssetEvent(asset, stored))
            if isinstance(outlet, assets.Alias) and outlet.name not in event.aliases:
                event = assets.AssetEvent(event.asset, stored, (*event.aliases, outlet.name))
            events[asset.uri, stored] = event
    return list(events.values())

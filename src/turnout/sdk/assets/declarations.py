"""Assets, references to them, and conditions over them."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from turnout.core import assets
from turnout.sdk.runtime.serialization import decode, encode
from turnout.sdk.triggers.base import BaseTrigger

# PostgreSQL could not index a much longer name or URI. Airflow's limit is 1,500 characters.
_LONGEST_NAME = 2000


class BaseAsset:
    def __and__(self, other: "BaseAsset") -> "AssetAll":
        return AssetAll(self, other)

    def __or__(self, other: "BaseAsset") -> "AssetAny":
        return AssetAny(self, other)

    def _frozen(self) -> assets.Condition:
        raise NotImplementedError


@dataclass
class AssetWatcher:
    name: str
    trigger: BaseTrigger

    def __post_init__(self) -> None:
        if not isinstance(self.trigger, BaseTrigger):
            raise TypeError(f"A watcher needs a trigger, made from a BaseEventTrigger class, not {self.trigger!r}.")

    def _frozen(self) -> assets.Watcher:
        own = type(self.trigger)
        return assets.Watcher(self.name, f"{own.__module__}:{own.__qualname__}", encode(self.trigger.serialize()[1]))


class Asset(BaseAsset):
    """Two assets with the same URI are the same asset. The name and the URI each default to the other."""

    asset_type: ClassVar[str] = "asset"

    def __init__(
        self,
        name: str | None = None,
        uri: str | os.PathLike[str] | None = None,
        *,
        group: str | None = None,
        extra: Mapping[str, Any] | None = None,
        watchers: Iterable[AssetWatcher] | None = None,
    ) -> None:
        if name is None and uri is None:
            raise TypeError("Give the asset a name or a uri.")
        given_uri = _identifier(name if uri is None else uri, "name" if uri is None else "uri")
        self.uri = assets.normal_uri(given_uri)
        # A name that defaults to the URI must not keep the password, which the URI has had removed.
        self.name = (
            _identifier(name, "name") if name is not None and uri is not None else assets.without_password(given_uri)
        )
        self.group = group or self.asset_type
        self.extra = dict(extra or {})
        self.watchers = list(watchers or ())

    @staticmethod
    def ref(*, name: str = "", uri: str = "") -> "AssetRef":
        if bool(name) == bool(uri):
            raise TypeError("Give Asset.ref() either a name or a uri.")
        return AssetNameRef(name) if name else AssetUriRef(uri)

    @property
    def normalized_uri(self) -> str | None:
        """As the provider for its scheme spells it. None if there is no such provider, or if that refuses it."""
        from urllib.parse import urlsplit, urlunsplit

        from turnout.sdk.extensions import providers
        from turnout.sdk.utils.helpers import import_string

        if handler := providers.for_assets("handler").get((parts := urlsplit(self.uri)).scheme):
            with contextlib.suppress(ValueError):
                return str(urlunsplit(import_string(handler)(parts)))
        return None

    def __fspath__(self) -> str:
        return self.uri

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Asset) and self.uri == other.uri

    def __hash__(self) -> int:
        return hash(self.uri)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r}, uri={self.uri!r})"

    def serialize(self) -> dict[str, Any]:
        """Together with deserialize(), this lets a task pass an asset in an XCom."""
        return {"name": self.name, "uri": self.uri, "group": self.group, "extra": self.extra}

    @staticmethod
    def deserialize(data: dict[str, Any], version: int) -> "Asset":
        return Asset(**data)

    def _frozen(self) -> assets.AssetSpec:
        watchers = tuple(watcher._frozen() for watcher in self.watchers)
        return assets.AssetSpec(self.name, self.uri, self.group, encode(self.extra), watchers)


class Dataset(Asset):
    """Airflow 2 passes `extra` second, where Airflow 3 passes the URI."""

    asset_type = "dataset"

    def __init__(self, name: str | None = None, uri: Any = None, **kwargs: Any) -> None:
        if isinstance(uri, Mapping):
            uri, kwargs["extra"] = None, uri
        super().__init__(name, uri, **kwargs)


class Model(Asset):
    asset_type = "model"


class AssetRef(BaseAsset):
    """Names an asset that is declared elsewhere."""


@dataclass(frozen=True)
class AssetNameRef(AssetRef):
    name: str

    def _frozen(self) -> assets.ByName:
        return assets.ByName(self.name)


@dataclass(frozen=True)
class AssetUriRef(AssetRef):
    uri: str

    def _frozen(self) -> assets.ByUri:
        return assets.ByUri(assets.normal_uri(self.uri))


@dataclass(frozen=True)
class AssetAlias(BaseAsset):
    name: str
    _: KW_ONLY
    group: str = field(default="asset", compare=False)

    def __post_init__(self) -> None:
        _identifier(self.name, "name")

    def _frozen(self) -> assets.Alias:
        return assets.Alias(self.name)


class _Combination(BaseAsset):
    _frozen_type: ClassVar[type[assets.AllOf | assets.AnyOf]]

    def __init__(self, *objects: BaseAsset) -> None:
        if wrong := [each for each in objects if not isinstance(each, BaseAsset)]:
            raise TypeError(f"Only assets can be combined, and {wrong[0]!r} is not one. Write Asset({wrong[0]!r}).")
        # Nested combinations are flattened, so that a long chain of & or | does not nest deeply.
        self.objects: tuple[BaseAsset, ...] = tuple(
            term for each in objects for term in (each.objects if isinstance(each, type(self)) else (each,))
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.objects == other.objects

    def __hash__(self) -> int:
        return hash(self.objects)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.objects))})"

    def _frozen(self) -> assets.Condition:
        return self._frozen_type(tuple(each._frozen() for each in self.objects))


class AssetAll(_Combination):
    _frozen_type = assets.AllOf


class AssetAny(_Combination):
    _frozen_type = assets.AnyOf


@dataclass
class Metadata:
    """A task's function yields this to attach `extra` to the update of an asset."""

    asset: BaseAsset | str
    extra: dict[str, Any] = field(default_factory=dict)
    alias: AssetAlias | str | None = None


def asset_from_spec(spec: assets.AssetSpec) -> Asset:
    return Asset(spec.name, spec.uri, group=spec.group, extra=decode(spec.extra))


def frozen_targets(declared: Iterable[object]) -> tuple[assets.Target, ...]:
    """Returns the assets among a task's inlets or outlets, which may also hold objects for lineage tools."""
    return tuple(
        target for each in declared if isinstance(each, BaseAsset) for target in assets.targets(each._frozen())
    )


def _identifier(value: object, what: str) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"An asset's {what} must be text that is not blank, but is {value!r}.")
    if (size := len(text.encode(errors="replace"))) > _LONGEST_NAME:
        raise ValueError(f"An asset's {what} may have {_LONGEST_NAME:,} bytes, and {text[:40]!r}... has {size:,}.")
    return text

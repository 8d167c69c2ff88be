"""Finds the fsspec file system for a URL's scheme and a connection."""

import functools
import importlib
import logging
from collections.abc import Callable, Mapping
from typing import Any

from turnout.sdk.extensions import provider_names, providers
from turnout.sdk.runtime import callables

log = logging.getLogger("airflow.task")

Properties = dict[str, Any]

LOCAL_SCHEMES = ("", "file", "local")
_PROVIDER_OF = {
    **dict.fromkeys(("s3", "s3a", "s3n"), "amazon"),
    **dict.fromkeys(("gs", "gcs"), "google"),
    **dict.fromkeys(("abfs", "abfss", "adl"), "microsoft-azure"),
}


@functools.cache
def _offered(scheme: str) -> Callable[..., Any] | None:
    """Returns a provider's get_fs() for the scheme. The likely provider is tried first, to avoid importing others."""
    known = _PROVIDER_OF.get(scheme)
    ranked = sorted(providers.installed().items(), key=lambda item: item[0] != f"{provider_names.PREFIX}{known}")
    for name in (name for _, provider in ranked for name in provider.data.get("filesystems", ())):
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            log.warning("The file systems of %s cannot be loaded: %s", name, error)
        else:
            if scheme in module.schemes:
                return module.get_fs  # type: ignore[no-any-return]
    return None


def has_fs(scheme: str) -> bool:
    return scheme in LOCAL_SCHEMES or _offered(scheme) is not None


def get_fs(scheme: str, conn_id: str | None = None, storage_options: Mapping[str, Any] | None = None) -> Any:
    """Returns a provider's file system, or else fsspec's own, which cannot use a connection."""
    import fsspec

    options = dict(storage_options or {})
    if scheme in LOCAL_SCHEMES:
        return fsspec.filesystem("file", **options)
    if make := _offered(scheme):
        # Providers from before Airflow 2.9 take the connection alone.
        is_old = len(callables.signature(make).parameters) == 1
        return make(conn_id) if is_old and not options else make(conn_id, options)
    if conn_id:
        provider = _PROVIDER_OF.get(scheme)
        advice = provider_names.how_to_install(provider) if provider else "Give it one with attach(..., fs=...)."
        raise ValueError(
            f"No installed provider has a file system for {scheme}:// and the connection {conn_id}. {advice}"
        )
    return fsspec.filesystem(scheme, **options)


class ObjectStore:
    """A protocol and a connection. It connects when its file system is first used."""

    __module__ = "airflow.io.store"

    def __init__(
        self, protocol: str, conn_id: str | None, fs: Any = None, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        self.protocol, self.conn_id, self.storage_options = protocol, conn_id, storage_options
        if fs is not None:
            self.fs = fs

    @functools.cached_property
    def fs(self) -> Any:
        return get_fs(self.protocol, self.conn_id, self.storage_options)

    def __str__(self) -> str:
        return f"{self.protocol}-{self.conn_id}" if self.conn_id else self.protocol

    def serialize(self) -> dict[str, Any]:
        return {"protocol": self.protocol, "conn_id": self.conn_id, "storage_options": self.storage_options}

    @staticmethod
    def deserialize(data: Mapping[str, Any], version: int) -> "ObjectStore":
        return attach(data["protocol"], data["conn_id"], storage_options=data["storage_options"])


_attached: dict[str, ObjectStore] = {}


def attach(
    protocol: str | None = None,
    conn_id: str | None = None,
    alias: str | None = None,
    encryption_type: str | None = "",
    fs: Any = None,
    storage_options: Mapping[str, Any] | None = None,
) -> ObjectStore:
    """Returns the store for a protocol and a connection. Its paths use `fs` or `storage_options` from now on."""
    if encryption_type:
        raise ValueError("encryption_type does nothing. Set encryption in the connection or in storage_options.")
    if not protocol:
        if alias not in _attached:
            raise ValueError(f"No store is attached as {alias!r}. Give attach() a protocol, such as 's3'.")
        return _attached[alias]
    store = ObjectStore(protocol, conn_id, fs, storage_options)
    if fs is not None or storage_options:
        _attached[alias or str(store)] = store
    return _attached.setdefault(alias or str(store), store)

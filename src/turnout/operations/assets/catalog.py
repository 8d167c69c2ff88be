"""The assets and aliases that DAGs name or have updated, and which DAGs and tasks use each."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from msgspec import Struct

from turnout.core import values
from turnout.core.assets import AssetEvent, AssetSpec, ByName, concerns
from turnout.core.errors import NotFound, UserError, did_you_mean, listing
from turnout.core.records import date_of
from turnout.secrets import masked_values
from turnout.store import asset_searches, versions
from turnout.store.asset_searches import AssetUse, StoredEvent, id_of
from turnout.store.assets import ALIAS, URI, key_of
from turnout.store.db.database import Database


class KnownAsset(NamedTuple):
    spec: AssetSpec
    # By the DAGs that name it by its URI or its name.
    uses: list[AssetUse]
    last_event: StoredEvent | None

    @property
    def id(self) -> int:
        return id_of(self.spec.uri)

    @property
    def is_active(self) -> bool:
        """Whether a DAG of the folder names it, or it was last updated through an alias."""
        is_named = any(use.is_active for use in self.uses)
        return is_named or bool(self.last_event and self.last_event.record.event.aliases)

    @property
    def times(self) -> list[float]:
        """When each DAG that names it last changed, the earliest first. If there is none, when it was last updated."""
        return sorted(use.at for use in self.uses) or [self.last_event.record.at if self.last_event else 0]


class AliasDetails(Struct):
    id: int
    name: str
    group: str = "asset"


class AssetDetails(Struct):
    """It has the fields of Airflow's API."""

    id: int
    name: str
    uri: str
    group: str
    extra: Any
    created_at: datetime | None
    updated_at: datetime | None
    scheduled_dags: list[dict[str, Any]]
    producing_tasks: list[dict[str, Any]]
    consuming_tasks: list[dict[str, Any]]
    aliases: list[AliasDetails]
    last_asset_event: dict[str, Any] | None
    # Turnout runs none.
    watchers: tuple[()] = ()


class Catalog:
    """The assets as they are now, for one command or request."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._uses: dict[str, list[AssetUse]] = defaultdict(list)
        for use in asset_searches.uses(db):
            self._uses[use.key].append(use)
        self._version = cache(partial(versions.load, db))

    @cached_property
    def assets(self) -> list[KnownAsset]:
        """In the order of their names."""
        last = asset_searches.last_events(self._db, URI)
        specs = {uri: event.record.event.asset for uri, event in last.items()}
        # A DAG that only names an asset must not hide the extra that another gives it.
        declaring = sorted(
            (use for uses in self._uses.values() for use in uses if use.declared),
            key=lambda use: (use.is_active, use.declared and use.declared.extra != "{}", use.at),
        )
        specs |= {use.declared.uri: use.declared for use in declaring if use.declared}
        found = [KnownAsset(spec, self._uses_of(spec), last.get(uri)) for uri, spec in specs.items()]
        return sorted(found, key=lambda asset: (asset.spec.name, asset.spec.uri))

    @cached_property
    def aliases(self) -> list[AliasDetails]:
        named = {key.removeprefix(ALIAS) for key in self._uses if key.startswith(ALIAS)}
        used = asset_searches.last_events(self._db, ALIAS)
        return [AliasDetails(id_of(name), name) for name in sorted(named | used.keys())]

    def by_id(self, asset_id: int) -> KnownAsset:
        if not (found := [each for each in self.assets if each.id == asset_id]):
            raise NotFound(f"There is no asset {asset_id}.")
        return found[0]

    def find(self, name: str | None = None, uri: str | None = None) -> KnownAsset:
        if name is None and uri is None:
            raise UserError("Give the asset's name or its URI.")
        found = [each for each in self.assets if name in (None, each.spec.name) and uri in (None, each.spec.uri)]
        found = [each for each in found if each.is_active] or found
        if len(found) > 1:
            raise UserError(f"{listing([each.spec.uri for each in found])} all have the name {name!r}. Give the URI.")
        if not found:
            wanted = [f"named {name!r}"] * (name is not None) + [f"at {uri!r}"] * (uri is not None)
            known = [each.spec.uri if name is None else each.spec.name for each in self.assets]
            hint = did_you_mean(name or uri or "", known) if len(wanted) == 1 else ""
            raise NotFound(f"There is no asset {' '.join(wanted)}.{hint}")
        return found[0]

    def alias(self, name_or_id: str | int) -> AliasDetails:
        if not (found := [each for each in self.aliases if name_or_id in (each.name, each.id)]):
            hint = did_you_mean(name_or_id, [each.name for each in self.aliases]) if isinstance(name_or_id, str) else ""
            raise NotFound(f"There is no asset alias {name_or_id!r}.{hint}")
        return found[0]

    def tasks(self, asset: KnownAsset, field: str) -> list[tuple[AssetUse, str]]:
        """The ids of the tasks that have the asset in this field, which is `inlets` or `outlets`."""
        update = AssetEvent(asset.spec)
        return [
            (use, task.task_id)
            for use in asset.uses
            if use.is_active
            for task in self._version(use.version_id).graph.tasks
            if any(concerns(update, target) for target in getattr(task, field))
        ]

    def describe(self, assets: Sequence[KnownAsset]) -> list[AssetDetails]:
        names = [each.name for each in self.aliases]
        aliases = asset_searches.aliases_by_uri(self._db, [each.spec.uri for each in assets], names)
        return [self._details(each, aliases[each.spec.uri]) for each in assets]

    def _details(self, asset: KnownAsset, aliases: list[str]) -> AssetDetails:
        def tasks(field: str) -> list[dict[str, Any]]:
            return [_reference(use) | {"task_id": task_id} for use, task_id in self.tasks(asset, field)]

        last = asset.last_event
        return AssetDetails(
            id=asset.id,
            name=asset.spec.name,
            uri=asset.spec.uri,
            group=asset.spec.group,
            extra=shown(asset.spec.extra),
            created_at=date_of(asset.times[0]),
            updated_at=date_of(asset.times[-1]),
            scheduled_dags=[_reference(use) for use in asset.uses if use.awaits and use.is_active],
            producing_tasks=tasks("outlets"),
            consuming_tasks=tasks("inlets"),
            aliases=[AliasDetails(id_of(name), name) for name in aliases],
            last_asset_event={"id": last.id, "timestamp": date_of(last.record.at)} if last else None,
        )

    def _uses_of(self, spec: AssetSpec) -> list[AssetUse]:
        """One for each DAG, which awaits the asset if it does so in either way."""
        by_name = [use for use in self._uses.get(key_of(ByName(spec.name)), ()) if use.awaits or not use.declared]
        both = sorted([*by_name, *self._uses.get(key_of(spec), ())], key=lambda use: (use.dag_id, use.awaits))
        return list({use.dag_id: use for use in both}.values())


def shown(extra: str) -> Any:
    """The `extra` of an asset or an event, with its secrets masked."""
    return masked_values.hidden(values.without_secrets(extra))


def _reference(use: AssetUse) -> dict[str, Any]:
    return {"dag_id": use.dag_id, "created_at": date_of(use.at), "updated_at": date_of(use.at)}

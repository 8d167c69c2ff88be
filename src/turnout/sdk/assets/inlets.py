"""`inlet_events` and `triggering_asset_events`: past updates of assets, which are fetched when first read."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from msgspec.structs import replace

from turnout.core import assets
from turnout.core.task_requests import FindAssetEvents, FindRuns, ListTriggeringEvents
from turnout.sdk import dates
from turnout.sdk.assets.declarations import AssetAlias, BaseAsset, asset_from_spec
from turnout.sdk.assets.outlets import named, reference_to, target_of
from turnout.sdk.runtime import client
from turnout.sdk.runtime.dag_run import DagRun, latest_run
from turnout.sdk.runtime.serialization import decode

if TYPE_CHECKING:
    from turnout.sdk.task_instance import TaskInstance


class PastEvent:
    """One past update of an asset, as user code sees it."""

    def __init__(self, record: assets.AssetEventRecord) -> None:
        self.record = record
        self.asset = self.dataset = asset_from_spec(record.event.asset)
        self.uri = self.asset.uri
        self.extra = decode(record.event.extra)
        self.source_aliases = [AssetAlias(name) for name in record.event.aliases]
        self.source_dag_id = record.source_dag_id
        self.source_run_id = record.source_run_id
        self.source_task_id = record.source_task.task_id if record.source_task else None
        self.source_map_index = record.source_task.map_index if record.source_task else None

    def __repr__(self) -> str:
        return f"<AssetEvent {self.uri} at {self.timestamp}: {self.extra}>"

    @property
    def timestamp(self) -> "dates.DateTime":
        return dates.from_timestamp(self.record.at)

    @cached_property
    def source_dag_run(self) -> DagRun | None:
        if not (self.source_dag_id and self.source_run_id):
            return None
        return latest_run(FindRuns(self.source_dag_id, self.source_run_id, limit=1), None)

    @property
    def source_task_instance(self) -> "TaskInstance | None":
        run, key = self.source_dag_run, self.record.source_task
        return run.get_task_instance(key.task_id, map_index=key.map_index) if run and key else None


class PastEvents(Sequence[PastEvent]):
    """The updates of one asset or alias, oldest first."""

    def __init__(self, request: FindAssetEvents) -> None:
        self._request = request

    def after(self, after: datetime | str) -> "PastEvents":
        return self._narrowed(after=_seconds(after))

    def before(self, before: datetime | str) -> "PastEvents":
        return self._narrowed(before=_seconds(before))

    def ascending(self, ascending: bool = True) -> "PastEvents":
        return self._narrowed(newest_first=not ascending)

    def limit(self, limit: int) -> "PastEvents":
        return self._narrowed(limit=limit)

    def _narrowed(self, **changes: Any) -> "PastEvents":
        self._request = replace(self._request, **changes)
        self.__dict__.pop("_events", None)
        return self

    @cached_property
    def _events(self) -> list[PastEvent]:
        return [PastEvent(record) for record in client.request(self._request, list[assets.AssetEventRecord])]

    def __len__(self) -> int:
        return len(self._events)

    @overload
    def __getitem__(self, position: int) -> PastEvent: ...
    @overload
    def __getitem__(self, position: slice) -> list[PastEvent]: ...
    def __getitem__(self, position: int | slice) -> PastEvent | list[PastEvent]:
        return self._events[position]

    def __repr__(self) -> str:
        return repr(self._events)


def _seconds(date: datetime | str) -> float:
    return dates.make_aware(dates.parse(date) if isinstance(date, str) else date).timestamp()


class _ByAsset(Mapping[Any, Sequence[PastEvent]]):
    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> Sequence[PastEvent]:
        return self[named(name, uri)]

    def for_asset_alias(self, *, name: str) -> Sequence[PastEvent]:
        return self[AssetAlias(name)]

    def __len__(self) -> int:
        return sum(1 for _ in self)


class InletEvents(_ByAsset):
    """`inlet_events`. A key is an asset, an alias, a reference, a URI, or a position among the task's inlets."""

    def __init__(self, inlets: Sequence[object]) -> None:
        self._inlets = inlets

    def __getitem__(self, key: object) -> PastEvents:
        return PastEvents(FindAssetEvents(reference_to(self._inlets[key] if isinstance(key, int) else key)))

    def __iter__(self) -> Iterator[BaseAsset]:
        return (inlet for inlet in self._inlets if isinstance(inlet, BaseAsset))

    def __contains__(self, key: object) -> bool:
        return any(reference_to(inlet) == reference_to(key) for inlet in self)

    def __repr__(self) -> str:
        return f"<inlet events of {list(self)}>"


def triggering_events(run: DagRun) -> list[PastEvent]:
    if run.run_type != "asset_triggered":
        return []
    request = ListTriggeringEvents(run.dag_id, run.run_id)
    return [PastEvent(record) for record in client.request(request, list[assets.AssetEventRecord])]


class TriggeringEvents(_ByAsset):
    """The updates that started a run. Its keys are assets, or in Airflow 2's form their URIs."""

    def __init__(self, dag_run: DagRun, *, by_uri: bool) -> None:
        self._dag_run = dag_run
        self._by_uri = by_uri

    @cached_property
    def _events(self) -> list[PastEvent]:
        return triggering_events(self._dag_run)

    def __getitem__(self, key: object) -> list[PastEvent]:
        target = target_of(key)
        return [event for event in self._events if assets.concerns(event.record.event, target)]

    def __iter__(self) -> Iterator[Any]:
        return iter(dict.fromkeys(event.uri if self._by_uri else event.asset for event in self._events))

    def __contains__(self, key: object) -> bool:
        return bool(self[key])

    def __repr__(self) -> str:
        return repr(dict(self))

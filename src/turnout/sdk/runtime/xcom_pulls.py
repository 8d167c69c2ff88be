"""Pulling XComs. When many are asked for, the large ones come one at a time, so that no process holds them all."""

from collections.abc import Sequence
from typing import Any, NamedTuple, overload

from msgspec.structs import replace

from turnout.core.records import XComRecord
from turnout.core.task_requests import PullXComs
from turnout.sdk.exceptions import XComNotFound
from turnout.sdk.runtime import client, xcom_backend
from turnout.sdk.runtime.xcom_backend import Place

# While a task's templates are rendered: the key and the value of each XCom that they pull.
_recorded: list[tuple[str, object]] | None = None


def record_from_now() -> list[tuple[str, object]]:
    global _recorded
    _recorded = []
    return _recorded


def stop_recording() -> None:
    global _recorded
    _recorded = None


class Pulled(NamedTuple):
    record: XComRecord
    request: PullXComs

    def value(self) -> Any:
        record = self.record
        if record.value:
            place = Place(self.request.dag_id, self.request.run_id, record.task_id, record.map_index, record.key)
            value = xcom_backend.load(record.value, place)
            if _recorded is not None:
                _recorded.append((record.key, value))
            return value
        only = replace(self.request, task_ids=(record.task_id,), key=record.key, map_indexes=(record.map_index,))
        for found in pull(only, omits_large=not self.request.is_for_one):
            return found.value()
        raise XComNotFound(f"The XCom {record.key!r} of {record.task_id} was deleted while this task was reading it.")


def pull(request: PullXComs, *, omits_large: bool = True) -> list[Pulled]:
    """Oldest first."""
    records = client.request(replace(request, omits_large=omits_large), list[XComRecord])
    return [Pulled(record, request) for record in records]


class MappedResults(Sequence[Any]):
    """The outputs of a mapped task, in order of index. Indexes that stored nothing are left out."""

    def __init__(self, pulled: Sequence[Pulled]) -> None:
        self._pulled = pulled

    def __len__(self) -> int:
        return len(self._pulled)

    @overload
    def __getitem__(self, position: int) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> list[Any]: ...
    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return [each.value() for each in self._pulled[position]]
        return self._pulled[position].value()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple | MappedResults) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

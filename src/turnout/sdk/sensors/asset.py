"""A sensor that waits for updates of an asset."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

from turnout.sdk.assets.declarations import BaseAsset
from turnout.sdk.assets.inlets import InletEvents, PastEvent
from turnout.sdk.runtime.context import Context
from turnout.sdk.sensors.base import BaseSensorOperator, PokeReturnValue


class _RunDate:
    """A bound that is one of the run's dates, moved by `offset`."""

    _attribute: str

    def __init__(self, *, offset: timedelta = timedelta(0)) -> None:
        self.offset = offset

    def resolve(self, context: Context) -> datetime:
        moment: datetime = getattr(context["dag_run"], self._attribute)
        return moment + self.offset


class RunStart(_RunDate):
    _attribute = "start_date"


class RunAfter(_RunDate):
    _attribute = "run_after"


class LogicalDate(_RunDate):
    _attribute = "logical_date"


class DataIntervalStart(_RunDate):
    _attribute = "data_interval_start"


class DataIntervalEnd(_RunDate):
    _attribute = "data_interval_end"


class AssetEventSensor(BaseSensorOperator):
    """Returns the updates between `after` and `before`, once there are `expected_count` of them."""

    template_fields: Sequence[str] = ("after", "before")

    def __init__(
        self,
        *,
        asset: BaseAsset,
        after: Any = None,
        before: Any = None,
        ascending: bool = True,
        limit: int | None = None,
        expected_count: int = 1,
        count_policy: str = "minimum",
        process_result: Callable[[list[PastEvent]], list[Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if after is None and before is None:
            raise ValueError("Give AssetEventSensor after or before, such as after=RunStart().")
        if count_policy not in ("minimum", "exact"):
            raise ValueError(f"count_policy is 'minimum' or 'exact', not {count_policy!r}.")
        if expected_count < 0:
            raise ValueError(f"expected_count is {expected_count}, and cannot be negative.")
        # An exact count needs room for one more update, to see that there is none.
        least = 1 if process_result else max(1, expected_count + (count_policy == "exact"))
        if limit is not None and limit < least:
            raise ValueError(f"With a limit of {limit}, the updates cannot be counted. Make it at least {least}.")
        self.asset = asset
        self.after, self.before, self.ascending, self.limit = after, before, ascending, limit
        self.expected_count, self.count_policy, self.process_result = expected_count, count_policy, process_result
        if asset not in self.inlets:
            self.inlets.append(asset)

    def poke(self, context: Context) -> PokeReturnValue:
        events = InletEvents(self.inlets)[self.asset].ascending(self.ascending)
        for narrow, bound in ((events.after, self.after), (events.before, self.before)):
            if bound is not None:
                narrow(bound.resolve(context) if hasattr(bound, "resolve") else bound)
        if self.limit:
            events.limit(self.limit)
        found = self.process_result(list(events)) if self.process_result else list(events)
        self.log.info("Found %d updates of %s, and waits for %d.", len(found), self.asset, self.expected_count)
        is_done = len(found) == self.expected_count or (
            self.count_policy != "exact" and len(found) > self.expected_count
        )
        return PokeReturnValue(is_done, [_plain(each) if isinstance(each, PastEvent) else each for each in found])


def _plain(event: PastEvent) -> dict[str, Any]:
    source = {
        f"source_{name}": getattr(event, f"source_{name}") for name in ("dag_id", "run_id", "task_id", "map_index")
    }
    return {"timestamp": event.timestamp.isoformat(), "extra": event.extra, "asset": event.asset.serialize(), **source}

"""Timetables that start a run when assets are updated."""

from collections.abc import Collection

from turnout.core.timetables import Schedule
from turnout.sdk import dates
from turnout.sdk.assets.declarations import AssetAll, BaseAsset
from turnout.sdk.exceptions import AirflowTimetableInvalid
from turnout.sdk.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from turnout.sdk.timetables.simple import NullTimetable

Assets = BaseAsset | Collection[BaseAsset]


def _condition(assets: Assets | None, datasets: Assets | None) -> BaseAsset:
    given = datasets if assets is None else assets
    if given is None:
        raise TypeError("Name the assets to wait for: assets=[Asset(...)].")
    if isinstance(given, BaseAsset):
        return given
    # A set has no order of its own, and the graph must come out the same at every import.
    return AssetAll(*(sorted(given, key=repr) if isinstance(given, set | frozenset) else given))


class AssetTriggeredTimetable(NullTimetable):
    description = "When assets are updated"

    def __init__(self, assets: Assets | None = None, *, datasets: Assets | None = None) -> None:
        self.asset_condition = _condition(assets, datasets)

    @property
    def summary(self) -> str:
        return "Asset"


class AssetOrTimeSchedule(Timetable):
    """The runs of `timetable`, and one more each time that the assets are updated."""

    def __init__(self, *, timetable: Timetable, assets: Assets | None = None, datasets: Assets | None = None) -> None:
        if not isinstance(timetable, Timetable):
            raise TypeError(f"timetable must be one such as CronTriggerTimetable(...), but is {timetable!r}.")
        self.timetable = timetable
        self.asset_condition = _condition(assets, datasets)
        self.description = timetable.description
        self.periodic = timetable.periodic
        self.can_be_scheduled = timetable.can_be_scheduled
        self.active_runs_limit = timetable.active_runs_limit

    @property
    def summary(self) -> str:
        return f"Asset or {self.timetable.summary}"

    def validate(self) -> None:
        if self.timetable.asset_condition is not None:
            raise AirflowTimetableInvalid("The inner timetable waits for assets too. Join them all with & or |.")
        self.timetable.validate()

    def infer_manual_data_interval(self, *, run_after: "dates.DateTime") -> DataInterval:
        return self.timetable.infer_manual_data_interval(run_after=run_after)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        return self.timetable.next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval, restriction=restriction
        )

    def _frozen(self) -> Schedule:
        return self.timetable._frozen() if self._decides_as(AssetOrTimeSchedule) else super()._frozen()

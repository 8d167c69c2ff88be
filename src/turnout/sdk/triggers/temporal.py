"""Triggers that fire at a moment."""

from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any

from turnout.sdk import dates
from turnout.sdk.triggers.base import BaseTrigger, TaskSuccessEvent, TriggerEvent

# The event loop's clock stops while the machine is suspended, so a long wait checks the real clock this often.
_LONGEST_SLEEP = 60


def as_moment(target_time: object) -> datetime:
    """A date without a zone is read in the default one."""
    if isinstance(target_time, datetime):
        return dates.make_aware(target_time)
    try:
        if isinstance(target_time, str):
            return dates.parse(target_time)
    except ValueError:
        pass
    raise ValueError(f"target_time must be a datetime, or text such as '2026-01-31T09:00:00Z', but is {target_time!r}.")


class DateTimeTrigger(BaseTrigger):
    """Its event is the moment. With `end_from_trigger` the task succeeds without its method being called."""

    def __init__(
        self,
        moment: datetime | None = None,
        *,
        target_time: datetime | str | None = None,
        end_from_trigger: bool = False,
    ) -> None:
        super().__init__()
        if (moment is None) == (target_time is None):
            raise TypeError("Give DateTimeTrigger one of moment and target_time.")
        if moment is None:
            moment = as_moment(target_time)
        if not isinstance(moment, datetime):
            raise TypeError(f"moment must be a datetime, but is {moment!r}. Pass text as target_time.")
        if dates.is_naive(moment):
            raise ValueError(f"The moment {moment} has no time zone. Give it one, such as tzinfo=timezone.utc.")
        self.moment = dates.coerce_datetime(moment).in_timezone("UTC")
        self.end_from_trigger = end_from_trigger

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"moment": self.moment, "end_from_trigger": self.end_from_trigger}
        return "airflow.providers.standard.triggers.temporal.DateTimeTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        self.log.info("Waiting until %s.", self.moment)
        while (seconds := self.moment.timestamp() - dates.utcnow().timestamp()) > 0:
            await asyncio.sleep(min(seconds, _LONGEST_SLEEP))
        yield TaskSuccessEvent() if self.end_from_trigger else TriggerEvent(self.moment)


class TimeDeltaTrigger(DateTimeTrigger):
    """It is stored as its moment, so a restart does not begin the wait again."""

    def __init__(self, delta: timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(dates.utcnow() + dates.as_timedelta(delta, "delta"), end_from_trigger=end_from_trigger)

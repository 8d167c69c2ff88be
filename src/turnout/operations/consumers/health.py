"""How the consumers are doing, for the health check and for /metrics."""

import time
from typing import NamedTuple

from turnout import settings
from turnout.store.db.database import Database
from turnout.store.stream import cursors


class ConsumerHealth(NamedTuple):
    name: str
    # Between events it goes up to a quarter of [turnout] max_consumer_lag, since the cursor is stored that often.
    lag: float
    error: str | None

    @property
    def is_behind(self) -> bool:
        return self.lag > settings.number("turnout", "max_consumer_lag")

    @property
    def problem(self) -> str | None:
        return f"It is {self.lag:.0f} s behind. {self.error or ''}".strip() if self.is_behind else self.error


def of_all(db: Database) -> list[ConsumerHealth]:
    found, now = cursors.by_consumer(db).values(), time.time()
    return [ConsumerHealth(each.consumer, max(0, now - each.caught_up_to), each.error) for each in found]

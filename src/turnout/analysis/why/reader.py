"""Whom an explanation is for, which decides how times and commands are written."""

import shlex
from dataclasses import dataclass
from datetime import datetime

from turnout import settings
from turnout.analysis.wording import clock


@dataclass(frozen=True)
class Reader:
    is_on_page: bool = False

    def time(self, timestamp: float) -> str:
        """To the second."""
        return self.date(int(timestamp))

    def date(self, logical_date: float) -> str:
        """One with a fraction of a second is always written in full, since a sensor needs that very date."""
        if not self.is_on_page or logical_date % 1:
            return clock(logical_date)
        return f"{datetime.fromtimestamp(logical_date, settings.timezone()):%F %T}"

    def advice(self, purpose: str, *arguments: object, on_page: str | None = None) -> str:
        """A command to copy or, for a page that has a control for it, the sentence `on_page`."""
        if self.is_on_page and on_page:
            return on_page
        return f"{purpose}: {shlex.join(['turnout', *map(str, arguments)])}"


# For commands, the REST API and callbacks.
PLAIN = Reader()
ON_PAGE = Reader(is_on_page=True)

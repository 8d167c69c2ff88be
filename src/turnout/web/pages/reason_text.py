"""The sentences of `turnout why` for a page: with times in its zone, and without commands for its own controls."""

import re
from datetime import datetime

from turnout import settings

# The words before a time tell it from one in a run's id or in a user's message.
_BEFORE_A_TIME = r"began at|was paused at|due at|times out at|which was|not to run before|runs \(from|run \(for"
# A logical date with a fraction of a second stays as it is, since a sensor needs that very date.
_BEFORE_A_DATE = r"(?:^|,|posted|runs? of \S+) at(?= \S+:\d\d[+-])"
_TIME = re.compile(rf"(?:{_BEFORE_A_TIME}|{_BEFORE_A_DATE}) (\d{{4}}-\d\d-\d\dT[\d:.]+[+-]\d\d:\d\d)")
_INSTEAD_OF_COMMANDS = {
    r"To let it run: turnout dags unpause \S+?(?=[.;,]?( |$))": "The switch beside its name unpauses it.",
    r"To let it run: turnout backfill unpause \d+": "It can be unpaused under Backfills.",
    r"Make it with: turnout pools set .+ \d+": "It can be made under Pools.",
}


def on_page(text: str) -> str:
    for command, advice in _INSTEAD_OF_COMMANDS.items():
        text = re.sub(rf"{command}\.?", advice, text)
    return _TIME.sub(_in_zone, text)


def _in_zone(found: re.Match[str]) -> str:
    try:
        return found[0].replace(found[1], f"{datetime.fromisoformat(found[1]).astimezone(settings.timezone()):%F %T}")
    except (ValueError, OverflowError):
        # A task's error can hold text that only looks like a time.
        return found[0]

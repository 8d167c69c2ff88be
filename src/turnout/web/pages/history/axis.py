"""The marks on an axis of durations."""

import math

from turnout.analysis.summary import duration

_MOST_TICKS = 6
_BELOW_A_MINUTE = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30)
_STEPS = (*_BELOW_A_MINUTE, 60, 120, 300, 600, 900, 1800)


def ticks(seconds: float) -> dict[float, str]:
    """Round durations from 0, all less than `seconds`, with their labels."""
    in_hours = 3600 * math.ceil(seconds / 3600 / _MOST_TICKS)
    step = next((each for each in _STEPS if each * _MOST_TICKS >= seconds), in_hours)
    return {step * number: _label(step * number) for number in range(math.ceil(seconds / step))}


def _label(seconds: float) -> str:
    return {0.0: "0", 60.0: "1 min"}.get(seconds) or duration(seconds).replace(".0 s", " s")

"""The marks on an axis of durations."""

import math

_MOST_TICKS = 6
_BELOW_A_MINUTE = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30)
_STEPS = (*_BELOW_A_MINUTE, 60, 120, 300, 600, 900, 1800)


def ticks(seconds: float) -> list[float]:
    """Round durations from 0, all less than `seconds`."""
    in_hours = 3600 * math.ceil(seconds / 3600 / _MOST_TICKS)
    step = next((each for each in _STEPS if each * _MOST_TICKS >= seconds), in_hours)
    return [step * number for number in range(math.ceil(seconds / step))]

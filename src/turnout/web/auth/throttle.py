"""Slowing down whoever guesses passwords."""

from collections import deque
from collections.abc import Iterator

WINDOW_SECONDS = 300
# Wrong passwords within the window. The limit on a name alone is high, since anyone can use it to lock that user out.
_MOST_FOR_PAIR, _MOST_FROM_ADDRESS, _MOST_FOR_NAME = 5, 30, 100

_Key = tuple[str | None, str | None]


class Throttle:
    def __init__(self) -> None:
        self._failures: dict[_Key, deque[float]] = {}

    def seconds_to_wait(self, address: str, username: str, now: float) -> float:
        full = (self._failures[key] for key, most in _limits(address, username) if self._count(key) >= most)
        return max(0.0, max((times[0] + WINDOW_SECONDS - now for times in full), default=0.0))

    def note_failure(self, address: str, username: str, now: float) -> None:
        self._failures = {key: times for key, times in self._failures.items() if times[-1] > now - WINDOW_SECONDS}
        for key, most in _limits(address, username):
            self._failures.setdefault(key, deque(maxlen=most)).append(now)

    def note_success(self, address: str, username: str) -> None:
        self._failures.pop((address, username), None)

    def _count(self, key: _Key) -> int:
        return len(self._failures.get(key, ()))


def _limits(address: str, username: str) -> Iterator[tuple[_Key, int]]:
    yield (address, username), _MOST_FOR_PAIR
    yield (address, None), _MOST_FROM_ADDRESS
    yield (None, username), _MOST_FOR_NAME

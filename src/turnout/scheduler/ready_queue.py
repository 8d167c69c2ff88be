"""The scheduled tasks of one run, in the order in which they may start."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterable

from turnout.core.graph import TaskSpec
from turnout.core.priorities import Priority
from turnout.core.states import TaskKey

_arrivals = itertools.count()


class Barrier:
    """A place in the queue. Tasks that become ready later wait until it is released."""

    def __init__(self, on_release: Callable[[], object]) -> None:
        self.is_released = False
        self._on_release = on_release

    def release(self) -> None:
        self.is_released = True
        self._on_release()


class ReadyQueue:
    """Tasks that the same limits would hold share a lane, so a full pool costs one look however many wait for it."""

    def __init__(self, spec: Callable[[TaskKey], TaskSpec], priority: Callable[[TaskKey], Priority]) -> None:
        self._spec = spec
        self._priority = priority
        self._arriving: deque[tuple[int, TaskKey | Barrier]] = deque()
        # Only a task's last arrival counts. By an earlier one, its retry could overtake a hold.
        self._last_arrival: dict[TaskKey | Barrier, int] = {}
        self._lanes: dict[object, list[tuple[int, int, TaskKey]]] = {}

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def extend(self, arrivals: Iterable[TaskKey | Barrier]) -> None:
        for each in arrivals:
            number = self._last_arrival[each] = next(_arrivals)
            self._arriving.append((number, each))

    def let_in(self, accepts: Callable[[TaskKey], bool]) -> None:
        """Moves arrivals into their lanes, as far as the first hold."""
        while self._arriving and not (isinstance(head := self._arriving[0][1], Barrier) and not head.is_released):
            number, key = self._arriving.popleft()
            if isinstance(key, TaskKey) and self._last_arrival.get(key) == number and accepts(key):
                heapq.heappush(self._lanes.setdefault(self._lane(key), []), (-self._priority(key).weight, number, key))
            else:
                self._forget(number, key)

    def best(self, is_scheduled: Callable[[TaskKey], bool], has_room: Callable[[TaskSpec], bool]) -> TaskKey | None:
        """A task leaves the queue by ceasing to be scheduled."""
        for name, lane in list(self._lanes.items()):
            while lane and not (self._last_arrival.get(key := lane[0][2]) == lane[0][1] and is_scheduled(key)):
                self._forget(*heapq.heappop(lane)[1:])
            if not lane:
                del self._lanes[name]
        heads = sorted(lane[0] for lane in self._lanes.values())
        return next((key for _, _, key in heads if has_room(self._spec(key))), None)

    def withdraw(self, keys: Iterable[TaskKey]) -> None:
        """For tasks that were cleared: they may be scheduled again at once, but must arrive anew."""
        for key in keys:
            self._last_arrival.pop(key, None)

    def _forget(self, number: int, key: TaskKey | Barrier) -> None:
        if self._last_arrival.get(key) == number:
            del self._last_arrival[key]

    def _lane(self, key: TaskKey) -> object:
        claim = self._spec(key).claim
        has_own_limit = claim.most_per_dag is not None or claim.most_per_run is not None
        return claim.pool, claim.slots, has_own_limit and key.task_id

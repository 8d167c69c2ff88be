"""The scheduled tasks of one run, in the order in which they may start."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterable

from turnout.core.graph import TaskSpec
from turnout.core.priorities import Priority
from turnout.core.reasons import Hold
from turnout.core.states import TaskKey
from turnout.processes.loop import Loop, Timer

_arrivals = itertools.count()
_BEHIND_BARRIER = Hold("earlier_process")


class Barrier:
    """A place in the queue. Tasks that become ready after it wait until it is released."""

    def __init__(self, on_release: Callable[[], object]) -> None:
        self.is_released = False
        self._timer: Timer | None = None
        self._on_release = on_release

    def release_after(self, loop: Loop, seconds: float) -> None:
        if not self.is_released:
            self._timer = loop.call_later(seconds, self.release)

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.is_released = True
        self._on_release()


class ReadyQueue:
    """Tasks under the same limits share a heap, so a full pool costs one check however many tasks wait for it."""

    def __init__(self, spec: Callable[[TaskKey], TaskSpec], priority: Callable[[TaskKey], Priority]) -> None:
        self._spec = spec
        self._priority = priority
        self._arriving: deque[tuple[int, TaskKey | Barrier]] = deque()
        # Only a task's last arrival counts. With an earlier place, its retry could overtake a barrier.
        self._last_arrival: dict[TaskKey | Barrier, int] = {}
        self._heaps: dict[object, list[tuple[int, int, TaskKey]]] = {}
        # What last held each heap, or under None all tasks, with its place among the arrivals.
        self._holds: dict[object, tuple[int, Hold]] = {}
        self._last_behind_barrier = -1

    def __bool__(self) -> bool:
        return bool(self._heaps)

    def extend(self, arrivals: Iterable[TaskKey | Barrier]) -> None:
        for each in arrivals:
            number = self._last_arrival[each] = next(_arrivals)
            self._arriving.append((number, each))

    def let_in(self, accepts: Callable[[TaskKey], bool]) -> None:
        """Moves arrivals into their heaps, as far as the first barrier that is not released."""
        while self._arriving and not (isinstance(head := self._arriving[0][1], Barrier) and not head.is_released):
            number, key = self._arriving.popleft()
            if isinstance(key, TaskKey) and self._last_arrival.get(key) == number and accepts(key):
                heapq.heappush(
                    self._heaps.setdefault(self._heap_name(key), []), (-self._priority(key).weight, number, key)
                )
            else:
                self._forget(number, key)
        if self._arriving:
            self._last_behind_barrier = self._arriving[-1][0]

    def best(
        self, is_scheduled: Callable[[TaskKey], bool], hold_on: Callable[[TaskSpec], Hold | None]
    ) -> TaskKey | None:
        """The task to start next. Tasks that are no longer scheduled are dropped on the way."""
        for name, heap in list(self._heaps.items()):
            while heap and not (self._last_arrival.get(key := heap[0][2]) == heap[0][1] and is_scheduled(key)):
                self._forget(*heapq.heappop(heap)[1:])
            if not heap:
                del self._heaps[name]
        for _, _, key in sorted(heap[0] for heap in self._heaps.values()):
            if not (hold := hold_on(self._spec(key))):
                return key
            self._holds[self._heap_name(key)] = next(_arrivals), hold
        return None

    def note_hold(self, hold: Hold) -> None:
        """Something keeps all the tasks that are here now from starting."""
        self._holds[None] = next(_arrivals), hold

    def last_hold(self, key: TaskKey) -> Hold | None:
        """What the task has most recently had to wait for, since it arrived."""
        arrival = self._last_arrival[key]
        noted = [self._holds[name] for name in (None, self._heap_name(key)) if name in self._holds]
        if since := [each for each in noted if each[0] > arrival]:
            return max(since)[1]
        return _BEHIND_BARRIER if arrival <= self._last_behind_barrier else None

    def withdraw(self, keys: Iterable[TaskKey]) -> None:
        """For tasks that were cleared: they may be scheduled again at once, but lose their place."""
        for key in keys:
            self._last_arrival.pop(key, None)

    def _forget(self, number: int, key: TaskKey | Barrier) -> None:
        if self._last_arrival.get(key) == number:
            del self._last_arrival[key]

    def _heap_name(self, key: TaskKey) -> object:
        resources = self._spec(key).claim
        has_own_limit = resources.most_per_dag is not None or resources.most_per_run is not None
        return resources.pool, resources.slots, has_own_limit and key.task_id

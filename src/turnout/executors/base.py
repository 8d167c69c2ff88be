"""What a run and an executor need of each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

from turnout.core.events import Event, TaskInstanceRecord
from turnout.core.graph import TaskSpec
from turnout.core.problems import Problem
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey
from turnout.core.task_links import LinkPlugins
from turnout.runner.ipc.protocol import TaskResult
from turnout.store.versions import Version
from turnout.task_api.xcom_cache import XComCache

# Airflow starts a task about a second after the one above it, so DAGs count on that one's callback having run by then.
# The tasks below, and a retry, wait this long for it.
CALLBACK_HEAD_START = 5.0


class AttemptOwner(Protocol):
    """The run that an attempt belongs to."""

    record: RunRecord
    version: Version
    xcom_cache: XComCache

    @property
    def tries(self) -> Mapping[TaskKey, "Attempt"]:
        """The attempts that hold a slot."""

    @property
    def listeners(self) -> tuple[str, ...] | None:
        """As in RunTry."""

    @property
    def link_plugins(self) -> LinkPlugins | None:
        """As in RunTry."""

    def instance(self, key: TaskKey) -> TaskInstanceRecord | None: ...
    def log_path(self, key: TaskKey | None, try_number: int) -> str: ...
    def apply(self, event: Event) -> None: ...
    def is_current(self, key: TaskKey, launch: int) -> bool: ...
    def barrier(self, seconds: float | None = None) -> Callable[[], None]: ...
    def begin_callback(self, attempt: "Attempt") -> None: ...
    def set_aside(self, key: TaskKey, is_aside: bool) -> None: ...
    def end_try(
        self, attempt: "Attempt", result: TaskResult, *, is_lost: bool = False, then: Callable[[], object] = ...
    ) -> None: ...
    def end_attempt(self, attempt: "Attempt") -> None: ...


class Attempt(ABC):
    """One launch of a task, or one callback, that a run waits for. A callback has the launch number 0."""

    # False while it waits in a queue for a worker.
    is_claimed = True

    def __init__(self, owner: AttemptOwner, key: TaskKey | None, launch: int, try_number: int) -> None:
        self.key, self.launch, self.log = key, launch, owner.log_path(key, try_number)
        self._owner = owner
        self._barriers: list[Callable[[], None]] = []

    def stop(self) -> None:
        # A teardown, or the next try, must not begin until this one is gone.
        self._barriers.append(self._owner.barrier())
        self._terminate()

    @abstractmethod
    def kill(self) -> None:
        """Kills its whole process group."""

    @abstractmethod
    def _terminate(self) -> None:
        """Asks its process to stop, and kills it if it does not."""

    def _wait_for_callback(self) -> None:
        self._barriers.append(self._owner.barrier(CALLBACK_HEAD_START))
        self._owner.begin_callback(self)

    def _close(self) -> None:
        for release in self._barriers:
            release()
        self._owner.end_attempt(self)


class Executor(Protocol):
    """Nothing that it starts may begin before the scheduler's WriteBatch is committed."""

    def launch(self, owner: AttemptOwner, instance: TaskInstanceRecord, task: TaskSpec) -> Attempt | None:
        """Admits a scheduled task, and starts it. None: it cannot start yet, and stays scheduled."""

    def adopt(self, owner: AttemptOwner, launched: Sequence[TaskInstanceRecord]) -> list[Attempt]:
        """Takes over what an earlier owner of the run has started here, and stops what is not among `launched`."""

    def problems(self) -> Iterable[Problem]:
        """What keeps tasks that it has been given from starting."""

    def close(self) -> None:
        """Running tasks go on."""

"""What a consumer is told, and how far it has come."""

from msgspec import Struct, field

from turnout.core.assets import AssetEventRecord
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState


class Position(Struct, frozen=True):
    """The id of the last row that a consumer has had from each table. It is stored, so a new field needs a default."""

    change: int = 0
    # The latest time in those changes. SQLite gives out the id of a deleted row again, and this tells the two apart.
    changed_at: float = 0.0
    asset_event: int = 0
    deadline: int = 0
    # When each file that does not load was last tried.
    broken_files: dict[str, float] = field(default_factory=dict)


class _Event(Struct, frozen=True, kw_only=True):
    at: float


class RunChanged(_Event, frozen=True, kw_only=True, tag=True):
    # With the state, reason and times that it had just after the change.
    run: RunRecord
    previous: RunState | None
    # How often it has been cleared.
    clear_number: int


class TaskChanged(_Event, frozen=True, kw_only=True, tag=True):
    run: RunRecord
    clear_number: int
    # Its `started_at` is set while a try is under way, and its `ended_at` too if this change ends that try.
    instance: TaskInstanceRecord
    previous: TaskState
    previous_at: float
    # Whether this is the first start of a task in the run.
    is_first_start: bool = False

    @property
    def starts_try(self) -> bool:
        return self.instance.state is TaskState.RUNNING and not self.instance.resumes


class AssetUpdated(_Event, frozen=True, kw_only=True, tag=True):
    record: AssetEventRecord


class DeadlineMissed(_Event, frozen=True, kw_only=True, tag=True):
    dag_id: str
    # None for a deadline of the whole run.
    task_id: str | None


class ImportFailed(_Event, frozen=True, kw_only=True, tag=True):
    path: str
    error: str
    # Whether the file loaded the time before, or did not exist.
    is_new: bool


StreamEvent = RunChanged | TaskChanged | AssetUpdated | DeadlineMissed | ImportFailed

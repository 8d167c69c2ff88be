"""What user code may ask of the scheduler, since it has no database of its own. Values are encoded as in values.py."""

from msgspec import Struct

from turnout.core.states import TaskKey


class _Question(Struct, frozen=True, tag=True):
    pass


class PullXComs(_Question, frozen=True):
    """Answer: list[XComRecord], oldest first. A filter that is None lets everything through."""

    dag_id: str
    run_id: str
    task_ids: tuple[str, ...] | None
    key: str | None
    map_indexes: tuple[int, ...] | None = None
    include_prior_dates: bool = False


class PullItem(_Question, frozen=True):
    """Answer: str, one item of a task's output. A mapped task asks for its own item, never for the whole list."""

    task_id: str
    position: int


class CountItems(_Question, frozen=True):
    """Answer: int."""

    task_id: str


class PushXCom(_Question, frozen=True):
    task: TaskKey
    key: str
    value: str


class GetVariable(_Question, frozen=True):
    """Answer: str | None."""

    key: str


class SetVariable(_Question, frozen=True):
    """A value of None deletes the Variable."""

    key: str
    value: str | None
    description: str | None = None


class ListTasks(_Question, frozen=True):
    """Answer: list[Instance]."""

    dag_id: str
    run_id: str


class FindRuns(_Question, frozen=True):
    """Answer: list[RunRecord], latest logical date first. Bounds are on the logical date."""

    dag_id: str
    run_id: str | None = None
    states: tuple[str, ...] | None = None
    at: float | None = None
    before: float | None = None
    limit: int | None = None


Question = PullXComs | PullItem | CountItems | PushXCom | GetVariable | SetVariable | ListTasks | FindRuns

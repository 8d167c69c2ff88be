"""The records that the store, the scheduler and tasks all share."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from turnout.core.backports import UTC, Self
from turnout.core.reasons import AwaitsBackfill, Cleared, GaveWay, Reason
from turnout.core.states import RunState

# The kind of every scheduler. As a name by itself, it is the owner of a run that any scheduler may take.
SCHEDULER = "scheduler"
# The name of the DAGs folder among the sources, as in Airflow.
DEFAULT_SOURCE = "dags-folder"


class Owner(NamedTuple):
    """A process, of the kind "scheduler", "run" or "worker". Without an id, it stands for any process of its kind."""

    kind: str
    id: str = ""

    @classmethod
    def parse(cls, name: str) -> Self:
        kind, _, id_ = name.partition("-")
        return cls(kind, id_)

    @property
    def name(self) -> str:
        """The form that is stored, such as `scheduler-4711-9f3a01bc`."""
        return f"{self.kind}-{self.id}" if self.id else self.kind

    @property
    def is_scheduler(self) -> bool:
        return self.kind == SCHEDULER


class RunRecord(Struct, kw_only=True):
    """A DAG run. Times are seconds since the epoch, and `conf` is JSON."""

    id: int = 0
    dag_id: str
    run_id: str
    version_id: int
    run_type: str = "manual"
    state: RunState = RunState.QUEUED
    reason: Reason | None = None
    conf: str = "{}"
    logical_date: float
    interval_start: float
    interval_end: float
    run_after: float
    queued_at: float
    started_at: float | None = None
    ended_at: float | None = None
    triggered_by: str = "cli"
    user: str | None = None
    note: str | None = None
    owner: str | None = None
    backfill_id: int | None = None
    # The parts of the conf that the task which triggered the run knew to be secrets.
    conf_secrets: tuple[str, ...] | None = None

    @property
    def keeps_version(self) -> bool:
        """For a queued run: whether it begins with the version that it has, and not with its DAG as it is by then."""
        reason = self.reason
        return isinstance(reason, GaveWay) or (isinstance(reason, Cleared | AwaitsBackfill) and reason.keeps_version)


class Backfill(Struct, kw_only=True):
    """The runs for a range of past dates, with their own max_active_runs. `conf` is JSON."""

    id: int = 0
    dag_id: str
    from_date: float
    to_date: float
    max_active_runs: int
    backwards: bool = False
    # Which of the runs that exist already are run again.
    reprocess: Literal["none", "failed", "completed"] = "none"
    conf: str = "{}"
    is_paused: bool = False
    created_at: float
    user: str | None = None
    cancelled_at: float | None = None
    # What cancelling did: how many new runs it failed, and how many earlier runs it left as they were.
    never_begun: int = 0
    put_back: int = 0


class Placement(Struct, frozen=True):
    """Where a snapshot is on one machine."""

    # The folder that has its files as they were.
    files: str
    # The paths by which code may reach the source. Tries run in the first, and the last is the one on record.
    roots: tuple[str, ...]
    # Whether the first is a copy, since the source's own folder does not hold the snapshot's code.
    is_copy: bool = False
    # Why the code cannot be had here. The import fails with it.
    error: str | None = None
    commit: str | None = None
    # For a copy: the folder that its links lead to.
    data: str | None = None


class DagFile(Struct, frozen=True, omit_defaults=True):
    """A DAG file as it was when read. `root` is the folder that its imports are relative to."""

    path: str
    text: str
    root: str
    # The name of its source.
    source: str = DEFAULT_SOURCE
    # The digest of the snapshot that has the rest of its code. Without one, that is read from the folder as it is.
    snapshot: str | None = None
    # This is never stored. It is set for the process that imports the file.
    placement: Placement | None = None


class Stamp(Struct, frozen=True, array_like=True):
    """Enough about a file to notice that it has changed. A missing file has the size -1.

    A path that ends with a slash stands for the names in a folder. It has their checksum, and their number.
    """

    path: str
    modified_ns: int
    size: int


class XComRecord(Struct, frozen=True, array_like=True):
    task_id: str
    map_index: int
    key: str
    value: str


def within_calendar(timestamp: float) -> float:
    """The nearest time that a datetime can hold. datetime.max itself is rounded to the year 10000 as a float."""
    return max(-62135596800.0, min(253402300799.0, timestamp))


def date_of(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)


def seconds_between(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else end - start


def iso(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat()

"""What the holder of a lease publishes about itself."""

from msgspec import Struct, field

from turnout.core.limits import Share


class SchedulerInfo(Struct, frozen=True, tag="Driving"):
    """A scheduler, or a command that is running a DAG."""

    hostname: str
    # The home in which its tasks run, or None if they run on workers.
    home: str | None = None
    runs: int = 0
    share: Share = field(default_factory=Share)


class WorkerInfo(Struct, frozen=True, tag="Working"):
    hostname: str
    queues: tuple[str, ...]
    slots: int


LeaseInfo = SchedulerInfo | WorkerInfo

"""What the holder of a lease tells the others about itself."""

from msgspec import Struct, field

from turnout.core.limits import Share


class SchedulerInfo(Struct, frozen=True, tag="Driving"):
    """A scheduler, or a command that is running a DAG."""

    hostname: str
    # Where its tasks run, if not on workers.
    home: str | None = None
    runs: int = 0
    share: Share = field(default_factory=Share)


class WorkerInfo(Struct, frozen=True, tag="Working"):
    hostname: str
    queues: tuple[str, ...]
    slots: int


LeaseInfo = SchedulerInfo | WorkerInfo

"""What a DAG's tasks would do in a run with a given conf. A preview is worked out on request, and never stored."""

from msgspec import Struct

from turnout.core.reasons import Raised, SkippedItself


class Forecast(Struct, frozen=True, omit_defaults=True):
    """What the function of a branch, a short circuit or the source of a map does. One of the first four is set."""

    choice: tuple[str, ...] | bool | None = None
    items: int | None = None
    raises: Raised | SkippedItself | None = None
    # Why there is no telling. It completes "since ...".
    unknown: str | None = None
    # The keys of the conf that it read.
    keys: tuple[str, ...] = ()


class DagLink(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A task that triggers another DAG, waits for it, or does both."""

    dag_id: str
    triggers: bool = False
    # JSON for the run that it triggers. None if it passes none, or if only a run can tell what.
    conf: str | None = None
    waits: bool = True
    # With neither, it waits for the run itself.
    task_ids: tuple[str, ...] = ()
    group: str | None = None
    allowed_states: tuple[str | None, ...] = ("success",)
    failed_states: tuple[str | None, ...] = ()
    skipped_states: tuple[str | None, ...] = ()
    # Whether it skips itself where it would fail.
    is_soft: bool = False


class Preview(Struct, frozen=True, omit_defaults=True):
    # Empty without a conf.
    forecasts: dict[str, Forecast] = {}
    links: dict[str, DagLink] = {}
    # The tasks whose links cannot be followed, and why. Each completes "since ...".
    unfollowed: dict[str, str] = {}
    # The keys of the conf that anything read.
    keys: tuple[str, ...] = ()

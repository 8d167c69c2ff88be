"""DeadlineAlert, and the references that its interval counts from."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from turnout.core.graph import DeadlineSpec
from turnout.sdk.definition import arguments
from turnout.sdk.notify.deadline_callbacks import Callback
from turnout.sdk.runtime.variable import Variable

REFERENCE_TYPE_FIELD = "reference_type"
_AVERAGED_RUNS = 10


class BaseDeadlineReference:
    """A reference of one's own implements _evaluate_with(), which returns a datetime, or None for no deadline."""

    # Which of dag_id and run_id _evaluate_with() is given.
    required_kwargs: "set[str] | frozenset[str]" = frozenset()

    @property
    def reference_name(self) -> str:
        return type(self).__name__

    def _evaluate_with(self, *, session: Any, **kwargs: Any) -> datetime | None:
        raise NotImplementedError(f"{self.reference_name} has no _evaluate_with method.")

    def serialize_reference(self) -> dict[str, Any]:
        return {REFERENCE_TYPE_FIELD: self.reference_name}

    @classmethod
    def deserialize_reference(cls, reference_data: dict[str, Any]) -> "BaseDeadlineReference":
        return cls()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))


class DagRunLogicalDateDeadline(BaseDeadlineReference):
    pass


class DagRunQueuedAtDeadline(BaseDeadlineReference):
    pass


class FixedDatetimeDeadline(BaseDeadlineReference):
    """Files work the date out from today's, so the file is asked for it anew for each run."""

    def __init__(self, _datetime: datetime) -> None:
        if not isinstance(_datetime, datetime):
            raise TypeError(f"FIXED_DATETIME needs a datetime, but is given {_datetime!r}.")
        self._datetime = _datetime


class AverageRuntimeDeadline(BaseDeadlineReference):
    def __init__(self, max_runs: int = 0, min_runs: int | None = None) -> None:
        self.max_runs = max_runs or _AVERAGED_RUNS
        self.min_runs = self.max_runs if min_runs is None else min_runs
        if not 1 <= self.min_runs <= self.max_runs:
            raise ValueError(f"min_runs must be at least 1 and at most max_runs ({self.max_runs}), but is {min_runs}.")


Kinds = tuple[type[BaseDeadlineReference], ...]


class DeadlineReference:
    class TYPES:
        """Airflow asks a reference of either kind once, when the run is made."""

        DAGRUN_CREATED: Kinds = (DagRunLogicalDateDeadline, FixedDatetimeDeadline, AverageRuntimeDeadline)
        DAGRUN_QUEUED: Kinds = (DagRunQueuedAtDeadline,)
        DAGRUN: Kinds = DAGRUN_CREATED + DAGRUN_QUEUED

    DAGRUN_LOGICAL_DATE = DagRunLogicalDateDeadline()
    DAGRUN_QUEUED_AT = DagRunQueuedAtDeadline()
    AVERAGE_RUNTIME = AverageRuntimeDeadline

    @staticmethod
    def FIXED_DATETIME(dt: datetime) -> FixedDatetimeDeadline:
        return FixedDatetimeDeadline(dt)

    @classmethod
    def register_custom_reference(cls, reference_class: type, deadline_reference_type: Kinds | None = None) -> type:
        """Makes an instance of the class available as an attribute of DeadlineReference, under the class's name."""
        if not issubclass(reference_class, BaseDeadlineReference):
            raise ValueError(f"{reference_class.__name__} must inherit from BaseDeadlineReference.")
        if deadline_reference_type not in (None, cls.TYPES.DAGRUN_CREATED, cls.TYPES.DAGRUN_QUEUED):
            raise ValueError("Give deadline_reference() DeadlineReference.TYPES.DAGRUN_CREATED or DAGRUN_QUEUED.")
        setattr(cls, reference_class.__name__, reference_class())
        return reference_class


class ReferenceModels:
    """Where Airflow 3.1 has the base class."""

    BaseDeadlineReference = BaseDeadlineReference


def deadline_reference(deadline_reference_type: Any = None) -> Any:
    if isinstance(deadline_reference_type, type):
        return DeadlineReference.register_custom_reference(deadline_reference_type)
    return lambda cls: DeadlineReference.register_custom_reference(cls, deadline_reference_type)


@dataclass(frozen=True)
class VariableInterval:
    """An interval that is read for each run from a Variable, which holds a whole number of seconds."""

    key: str

    def resolve(self) -> timedelta:
        if (text := Variable.get(self.key, None)) is None:
            raise ValueError(f"There is no Variable {self.key!r}.")
        try:
            return timedelta(seconds=int(text))
        except ValueError:
            raise ValueError(f"The Variable {self.key!r} must hold a whole number of seconds.") from None


@dataclass(unsafe_hash=True)
class DeadlineAlert:
    """Calls `callback` if the run has not succeeded by `interval` after `reference`."""

    reference: BaseDeadlineReference
    interval: timedelta | VariableInterval
    callback: Callback
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.reference, BaseDeadlineReference):
            raise TypeError(
                f"The reference must be one such as DeadlineReference.DAGRUN_QUEUED_AT, but is {self.reference!r}."
            )
        if not isinstance(self.interval, timedelta | VariableInterval):
            raise TypeError(f"The interval must be a timedelta or a VariableInterval, but is {self.interval!r}.")
        if not isinstance(self.callback, Callback):
            raise ValueError("Wrap the callback of a DeadlineAlert in AsyncCallback(...) or SyncCallback(...).")

    def _frozen(self) -> DeadlineSpec:
        seconds = self.interval.total_seconds() if isinstance(self.interval, timedelta) else None
        match reference := self.reference:
            case DagRunQueuedAtDeadline():
                return DeadlineSpec("queued_at", seconds, self.name)
            case DagRunLogicalDateDeadline():
                return DeadlineSpec("logical_date", seconds, self.name)
            case AverageRuntimeDeadline():
                return DeadlineSpec("average_runtime", seconds, self.name, reference.max_runs, reference.min_runs)
        return DeadlineSpec("code", seconds, self.name)


def alerts_in(deadline: object) -> list[DeadlineAlert]:
    """The alerts in a DAG's `deadline`."""
    alerts = arguments.as_list(deadline or None)
    for each in alerts:
        if not isinstance(each, DeadlineAlert):
            raise TypeError(f"deadline must be a DeadlineAlert, or a list of them, but has {each!r}.")
    return alerts

"""Airflow's exceptions, with the meanings that DAG files rely on."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turnout.core.approvals.questions import Question
    from turnout.sdk.triggers.base import BaseTrigger


class AirflowException(Exception):
    """Fails the try; retries apply."""


class AirflowSkipException(AirflowException):
    """Skips the task."""


class AirflowFailException(AirflowException):
    """Fails the task at once, whatever retries it has left."""


class AirflowSensorTimeout(AirflowException):
    """A sensor gave up. It is not retried."""


class AirflowTaskTimeout(BaseException):
    """The execution_timeout has passed. It is a BaseException, so that `except Exception` does not swallow it."""


class AirflowTaskTerminated(BaseException):
    """The task was told to stop."""


class AirflowRescheduleException(AirflowException):
    def __init__(self, reschedule_date: datetime) -> None:
        super().__init__(reschedule_date)
        self.reschedule_date = reschedule_date


class TaskDeferred(BaseException):
    """Gives up the task's process until the trigger fires, or the question is answered."""

    def __init__(
        self,
        *,
        trigger: "BaseTrigger | Question",
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__(trigger)
        self.trigger = trigger
        self.method_name = method_name
        self.kwargs = kwargs
        self.timeout = timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout


class TaskDeferralError(AirflowException):
    """The trigger failed."""


class TaskDeferralTimeout(AirflowException):
    """The trigger did not fire in time."""


class AirflowBadRequest(AirflowException):
    pass


class AirflowConfigException(AirflowException):
    pass


class AirflowNotFoundException(AirflowException):
    pass


class AirflowRuntimeError(Exception):
    pass


class VariableNotFound(KeyError, AirflowRuntimeError, AirflowNotFoundException):
    """Airflow 2 raises KeyError and Airflow 3 AirflowRuntimeError; either `except` catches this."""

    def __str__(self) -> str:
        return str(self.args[0])


class AirflowOptionalProviderFeatureException(AirflowException):
    pass


class AirflowDagCycleException(AirflowException):
    pass


class AirflowDagDuplicatedIdException(AirflowException):
    pass


class AirflowClusterPolicyViolation(AirflowException):
    pass


class AirflowClusterPolicySkipDag(AirflowException):
    """Leaves the DAG out, with no import error."""


class AirflowClusterPolicyError(AirflowException):
    """A cluster policy has itself failed."""


class AirflowPluginException(AirflowException):
    pass


class AirflowTimetableInvalid(AirflowException):
    pass


class DuplicateTaskIdFound(AirflowException):
    pass


class TaskNotFound(AirflowNotFoundException):
    pass


class DagNotFound(AirflowNotFoundException):
    pass


class DagRunNotFound(AirflowNotFoundException):
    pass


class TaskInstanceNotFound(AirflowNotFoundException):
    pass


class PoolNotFound(AirflowNotFoundException):
    pass


class DagRunAlreadyExists(AirflowBadRequest):
    pass


class XComNotFound(AirflowException):
    pass


class ParamValidationError(AirflowException, ValueError):
    pass


class UnmappableXComTypePushed(AirflowException, TypeError):
    pass


class UnmappableXComLengthPushed(AirflowException, ValueError):
    pass


class AirflowProviderDeprecationWarning(DeprecationWarning):
    pass


class AirflowContextDeprecationWarning(DeprecationWarning):
    pass


class RemovedInAirflow3Warning(DeprecationWarning):
    pass


class RemovedInAirflow4Warning(DeprecationWarning):
    pass


# This makes a traceback name each exception by the path that users import it from.
for _class in list(globals().values()):
    if isinstance(_class, type) and _class.__module__ == __name__:
        _class.__module__ = "airflow.exceptions"

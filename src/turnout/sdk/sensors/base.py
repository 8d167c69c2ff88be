"""The base of every sensor."""

import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from turnout import settings
from turnout.sdk import dates, exceptions
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.exceptions import AirflowSensorTimeout, AirflowSkipException
from turnout.sdk.operators.branch import SkipMixin
from turnout.sdk.runtime import callables
from turnout.sdk.runtime.context import Context


@dataclass
class PokeReturnValue:
    is_done: bool
    xcom_value: Any = None

    def __bool__(self) -> bool:
        return bool(self.is_done)


class BaseSensorOperator(BaseOperator, SkipMixin):
    """Calls poke() until it is true. In "reschedule" mode the task gives up its process between pokes."""

    valid_modes = ("poke", "reschedule")

    def __init__(
        self,
        *,
        poke_interval: timedelta | float = 60,
        timeout: timedelta | float | None = None,
        mode: str = "poke",
        exponential_backoff: bool = False,
        max_wait: timedelta | float | None = None,
        soft_fail: bool = False,
        silent_fail: bool = False,
        never_fail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if mode not in self.valid_modes:
            raise ValueError(f"A sensor's mode is 'poke' or 'reschedule', not {mode!r}.")
        if soft_fail and never_fail:
            raise ValueError("Give a sensor soft_fail or never_fail, not both.")
        if timeout is None:
            timeout = settings.number("sensors", "default_timeout")
        self.poke_interval = dates.as_timedelta(poke_interval, "poke_interval").total_seconds()
        self.timeout = dates.as_timedelta(timeout, "timeout").total_seconds()
        self.mode = mode
        self.exponential_backoff = exponential_backoff
        self.max_wait = None if max_wait is None else dates.as_timedelta(max_wait, "max_wait")
        self.soft_fail = soft_fail
        self.silent_fail = silent_fail
        self.never_fail = never_fail

    @property
    def reschedule(self) -> bool:
        return self.mode == "reschedule"

    def poke(self, context: Context) -> bool | PokeReturnValue:
        raise NotImplementedError(f"{self.task_type} has no poke method.")

    def execute(self, context: Context) -> Any:
        # Users' unit tests call execute() with an empty context.
        record = getattr(context.get("ti"), "record", None) if self.reschedule else None
        began, pokes = (record.started_at, record.pokes) if record else (time.time(), 0)
        while not (result := self._poke_guarded(context)):
            waited = time.time() - began
            if waited > self.timeout:
                message = f"Sensor has timed out: it waited {waited:.1f} s, and its timeout is {self.timeout:g} s."
                raise (AirflowSkipException if self.soft_fail or self.never_fail else AirflowSensorTimeout)(message)
            pause = self._pause(pokes, time_left=self.timeout - waited)
            if self.reschedule:
                raise exceptions.AirflowRescheduleException(dates.utcnow() + timedelta(seconds=pause))
            time.sleep(pause)
            pokes += 1
        self.log.info("Success criteria met. Exiting.")
        return result.xcom_value if isinstance(result, PokeReturnValue) else None

    def _poke_guarded(self, context: Context) -> Any:
        try:
            return callables.finish(self.poke(context))
        except AirflowSkipException:
            raise
        except (AirflowSensorTimeout, exceptions.AirflowTaskTimeout, exceptions.AirflowFailException) as error:
            self._skip_if_lenient(error, soft=True)
            raise
        except Exception as error:
            if self.silent_fail:
                self.log.exception("The poke failed, and silent_fail is set.")
                return False
            self._skip_if_lenient(error, soft=False)
            raise

    def _skip_if_lenient(self, error: BaseException, *, soft: bool) -> None:
        if self.never_fail or (soft and self.soft_fail):
            setting = "never_fail" if self.never_fail else "soft_fail"
            raise AirflowSkipException(f"{setting} is set, and the sensor met {error!r}") from error

    def _pause(self, pokes: int, time_left: float) -> float:
        pause = self.poke_interval
        if self.exponential_backoff:
            pause *= 2 ** min(pokes, 40)
            pause = min(pause, self.max_wait.total_seconds()) if self.max_wait else pause
        # The last poke comes at the timeout, not after it.
        return min(pause, time_left)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except AirflowSkipException:
            raise
        except exceptions.AirflowException as error:
            self._skip_if_lenient(error, soft=True)
            if isinstance(error, exceptions.TaskDeferralTimeout):
                raise AirflowSensorTimeout(*error.args) from None
            raise


class DeferrableSensor(BaseSensorOperator):
    """`start_from_trigger` and `trigger_kwargs` save Airflow from starting a worker. Here execute() always runs."""

    _always_defers = False

    def __init__(
        self,
        *,
        deferrable: bool | None = None,
        start_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if deferrable is None:
            deferrable = start_from_trigger or settings.flag("operators", "default_deferrable")
        self.deferrable = self._always_defers or deferrable
        self.start_from_trigger = start_from_trigger

    def execute_complete(self, context: Context, event: Any = None) -> None:
        """The trigger fires only once the wait is over, so nothing is left to check."""


def poke_mode_only(cls: type[BaseSensorOperator]) -> type[BaseSensorOperator]:
    """Forbids the mode "reschedule", for a sensor that keeps state between pokes."""
    cls.valid_modes = ("poke",)  # type: ignore[assignment]
    return cls

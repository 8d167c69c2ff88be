"""What the built-in sensors that can defer share."""

from typing import Any

from turnout import settings
from turnout.sdk.runtime.context import Context
from turnout.sdk.sensors.base import BaseSensorOperator


class DeferrableSensor(BaseSensorOperator):
    """`start_from_trigger` and `trigger_kwargs` save Airflow from starting a worker. Here execute() always runs."""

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
        self.deferrable = deferrable
        self.start_from_trigger = start_from_trigger

    def execute_complete(self, context: Context, event: Any = None) -> None:
        """The trigger fires only once the wait is over, so nothing is left to check."""

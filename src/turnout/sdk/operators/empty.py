"""A task that does nothing."""

from typing import TYPE_CHECKING, Any

from turnout.sdk.definition.base_operator import BaseOperator

if TYPE_CHECKING:
    from turnout.sdk.runtime.context import Context


class EmptyOperator(BaseOperator):
    """Succeeds without a process, unless it has callbacks, hooks or outlets."""

    ui_color = "#e8f7e4"
    inherits_from_empty_operator = True

    def execute(self, context: "Context") -> Any:
        return None

    def _uses_dates(self) -> bool:
        return False

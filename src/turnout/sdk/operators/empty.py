"""Tasks that do no work."""

from typing import Any

from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.runtime.context import Context


class EmptyOperator(BaseOperator):
    """Succeeds without a process, unless it has callbacks, hooks or outlets."""

    ui_color = "#e8f7e4"
    inherits_from_empty_operator = True
    _needs_dates = False

    def execute(self, context: Context) -> Any:
        return None


class SmoothOperator(BaseOperator):
    """Airflow's joke of an operator, which some first DAGs use. It logs the name of a song."""

    _needs_dates = False

    def execute(self, context: Context) -> None:
        self.log.info("Now playing: Smooth Operator, by Sade.")

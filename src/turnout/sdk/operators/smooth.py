"""Airflow's joke of an operator, which some first DAGs use."""

from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.runtime.context import Context


class SmoothOperator(BaseOperator):
    """Logs the name of a song."""

    def execute(self, context: Context) -> None:
        self.log.info("Now playing: Smooth Operator, by Sade.")

    def _uses_dates(self) -> bool:
        return False

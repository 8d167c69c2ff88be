"""A task that marks where another DAG depends on this one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from turnout.core.graph import Dependent
from turnout.sdk import dates
from turnout.sdk.definition import arguments
from turnout.sdk.operators.empty import EmptyOperator


class ExternalTaskMarker(EmptyOperator):
    """Names a task of another DAG that is cleared with this one, by default in the run of the same logical date."""

    template_fields: Sequence[str] = ("external_dag_id", "external_task_id", "logical_date")
    ui_color = "#4db7db"

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: datetime | str | None = None,
        execution_date: datetime | str | None = None,
        recursion_depth: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        date = logical_date or execution_date
        if not isinstance(date, datetime | str | None):
            raise TypeError(f"logical_date must be a datetime or a template, but is {date!r}.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.logical_date = dates.make_aware(date).isoformat() if isinstance(date, datetime) else date
        self.recursion_depth = arguments.whole_number(recursion_depth, "recursion_depth")
        if self.recursion_depth < 1:
            raise ValueError(f"recursion_depth is {recursion_depth}. Make it at least 1.")

    def _dependent(self) -> Dependent:
        return Dependent(str(self.external_dag_id), str(self.external_task_id), self.logical_date, self.recursion_depth)

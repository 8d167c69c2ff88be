"""The operator behind @task.bash."""

from collections.abc import Mapping, Sequence
from typing import Any

from turnout.sdk.decorators.base import DecoratedOperator
from turnout.sdk.operators.bash import BashOperator
from turnout.sdk.runtime import callables
from turnout.sdk.runtime.context import Context


class BashTask(DecoratedOperator, BashOperator):
    """Renders the command that the function returns, and runs it."""

    custom_operator_name = "@task.bash"
    template_fields: Sequence[str] = (*DecoratedOperator.template_fields, *BashOperator.template_fields)

    def __init__(self, **kwargs: Any) -> None:
        kwargs["bash_command"] = None
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Any:
        command = callables.finish(self.python_callable(*self.op_args, **callables.kwargs_for(self, context)))
        if not isinstance(command, str) or not command.strip():
            raise TypeError(f"A @task.bash function must return the command to run, but returned {command!r}.")
        self.bash_command = self.render_template(command, context)
        result = super().execute(context)
        # The result is a dict only with an output_processor. Otherwise Airflow 2 ignores multiple_outputs.
        self.multiple_outputs = self.multiple_outputs and isinstance(result, Mapping)
        return result

    def _uses_dates(self) -> bool:
        return callables.takes_dates(self.python_callable)

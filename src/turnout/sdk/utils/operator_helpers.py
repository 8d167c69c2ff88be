"""The names that custom operators import from airflow.utils.operator_helpers."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from turnout.core.backports import Self
from turnout.sdk.runtime.callables import determine_kwargs

_NAMES = ("DAG_EMAIL", "DAG_ID", "DAG_OWNER", "DAG_RUN_ID", "EXECUTION_DATE", "LOGICAL_DATE", "TASK_ID", "TRY_NUMBER")
# The two spellings that context_to_airflow_vars has for each of its keys.
AIRFLOW_VAR_NAME_FORMAT_MAPPING = {
    f"AIRFLOW_CONTEXT_{name}": {"default": f"airflow.ctx.{name.lower()}", "env_var_format": f"AIRFLOW_CTX_{name}"}
    for name in _NAMES
}


class KeywordParameters:
    """Holds those of the offered keyword arguments that a function takes."""

    def __init__(self, kwargs: Mapping[str, Any]) -> None:
        self._kwargs = kwargs

    @classmethod
    def determine(cls, func: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any]) -> Self:
        return cls(determine_kwargs(func, args, kwargs))

    def unpacking(self) -> Mapping[str, Any]:
        return self._kwargs

    serializing = unpacking

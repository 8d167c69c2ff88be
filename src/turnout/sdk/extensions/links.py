"""The base of an operator's extra links."""

from collections.abc import Sequence
from typing import Any

from turnout.sdk.definition.base_operator import BaseOperator


class BaseOperatorLink:
    name: str
    # For a plugin's `operator_extra_links`: the classes of the tasks that get the link.
    operators: Sequence[type[BaseOperator]] = ()

    @property
    def xcom_key(self) -> str:
        """Providers' links read this key, to see whether their task has left an address under it."""
        return f"_link_{type(self).__name__}"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        raise NotImplementedError(f"{type(self).__name__} has no get_link method.")

"""The base of an operator's extra links."""

from collections.abc import Sequence
from typing import Any

from turnout.sdk.definition.base_operator import BaseOperator


class BaseOperatorLink:
    name: str
    operators: Sequence[type[BaseOperator]] = ()

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        raise NotImplementedError(f"{type(self).__name__} has no get_link method.")

"""@dag."""

import functools
from collections.abc import Callable
from typing import Any, overload

from turnout.sdk.definition import scope
from turnout.sdk.definition.dag import DAG
from turnout.sdk.utils import signatures

Function = Callable[..., Any]


@overload
def dag(dag_id: Function) -> Callable[..., DAG]: ...
@overload
def dag(dag_id: str = "", *args: Any, **kwargs: Any) -> Callable[[Function], Callable[..., DAG]]: ...
def dag(dag_id: str | Function = "", *args: Any, **kwargs: Any) -> Any:
    """Calling the function makes a DAG. Its arguments become params, which a run's conf can override."""
    where = scope.user_location()

    def decorate(function: Function) -> Callable[..., DAG]:
        @functools.wraps(function)
        def build(*call_args: Any, **call_kwargs: Any) -> DAG:
            call = signatures.signature(function).bind(*call_args, **call_kwargs)
            call.apply_defaults()
            name = dag_id if dag_id and isinstance(dag_id, str) else function.__name__
            options: dict[str, Any] = {"doc_md": function.__doc__, **kwargs}
            try:
                built = DAG(name, *args, **options)
            except (TypeError, ValueError) as error:
                raise scope.DefinitionError(error, where) from None
            built.defined_at = where
            with built:
                function(**{name: built.param(name, value) for name, value in call.arguments.items()})
            return built

        return build

    return decorate(dag_id) if callable(dag_id) else decorate

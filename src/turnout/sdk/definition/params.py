"""Params: values that a run's conf can override, each with an optional JSON Schema."""

import copy
from collections.abc import ItemsView, Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from turnout.core.params import violation, with_integers
from turnout.sdk.exceptions import ParamValidationError
from turnout.sdk.states import NOTSET
from turnout.sdk.templates.template_fields import Resolvable

if TYPE_CHECKING:
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.runtime.context import Context

_NOT_GIVEN = "it has no default, and no value was given"


class Param:
    """Any other keyword argument is JSON Schema, as in Param(1, type="integer", minimum=0)."""

    def __init__(self, default: Any = NOTSET, description: str | None = None, **kwargs: Any) -> None:
        self.value = default
        self.description = description
        self.schema: dict[str, Any] = kwargs.get("schema", kwargs)

    @property
    def has_value(self) -> bool:
        return self.value is not NOTSET and self.value is not None

    def resolve(self, value: Any = NOTSET, suppress_exception: bool = False) -> Any:
        value = self.value if value is NOTSET else value
        is_default = value is self.value or (isinstance(value, str | list) and self.schema and value == self.value)
        problem = _NOT_GIVEN if value is NOTSET else violation(value, self.schema, is_default=bool(is_default))
        if problem and suppress_exception:
            return None
        if problem:
            raise ParamValidationError(problem)
        self.value = with_integers(value, self.schema)
        return self.value

    def _problem_of_default(self) -> str | None:
        return None if self.value is NOTSET else violation(self.value, self.schema, is_default=True)

    def _is_required(self) -> bool:
        return self.value is NOTSET or self._problem_of_default() is not None

    def dump(self) -> dict[str, Any]:
        value = None if self.value is NOTSET else self.value
        return {"value": value, "description": self.description, "schema": self.schema}

    serialize = dump

    @staticmethod
    def deserialize(data: Mapping[str, Any], version: int) -> "Param":
        return Param(data["value"], data["description"], schema=data["schema"])


class ParamsDict(MutableMapping[str, Any]):
    """Stores Params, and gives their values when read. A plain value assigned over a Param must fit its schema."""

    def __init__(self, dict_obj: Mapping[str, Any] | None = None, suppress_exception: bool = False) -> None:
        self._params: dict[str, Param] = {}
        self.suppress_exception = suppress_exception
        if dict_obj is not None and not isinstance(dict_obj, Mapping):
            raise TypeError(f"params must be a dict, but is {dict_obj!r}.")
        self.update(dict_obj or {})

    def __getitem__(self, name: str) -> Any:
        return self._resolve(name, self._params[name], NOTSET)

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(value, Param):
            self._params[name] = value
        elif name in self._params:
            # The Param is copied, because tasks share those of their DAG.
            param = copy.copy(self._params[name])
            self._resolve(name, param, value)
            self._params[name] = param
        else:
            self._params[name] = Param(value)

    def _resolve(self, name: str, param: Param, value: Any) -> Any:
        try:
            return param.resolve(value, self.suppress_exception)
        except ParamValidationError as error:
            raise ParamValidationError(f"Invalid input for param {name}: {error}") from None

    def __delitem__(self, name: str) -> None:
        del self._params[name]

    def __contains__(self, name: object) -> bool:
        return name in self._params

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __repr__(self) -> str:
        return repr(self.dump())

    def update(self, other: Any = (), /, **more: Any) -> None:
        super().update(other._params if isinstance(other, ParamsDict) else other, **more)

    def get_param(self, key: str) -> Param:
        return self._params[key]

    def declared(self) -> ItemsView[str, Param]:
        return self._params.items()

    def dump(self) -> dict[str, Any]:
        return {name: param.resolve(suppress_exception=True) for name, param in self._params.items()}

    def validate(self) -> dict[str, Any]:
        return dict(ParamsDict(self) if self.suppress_exception else self)


class DagParam(Resolvable):
    """A placeholder for a param's value in the run. The arguments of a @dag function arrive as these."""

    def __init__(self, current_dag: "DAG", name: str, default: Any = NOTSET) -> None:
        if default is not NOTSET:
            current_dag.params[name] = default
        self._name = name

    def resolve(self, context: "Context") -> Any:
        conf = context["dag_run"].conf
        return conf[self._name] if self._name in conf else context["params"][self._name]

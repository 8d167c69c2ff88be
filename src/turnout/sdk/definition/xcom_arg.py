"""A task's output, as a DAG file passes it around before it exists."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NoReturn

from turnout.core import lengths
from turnout.core.values import RETURN_KEY
from turnout.sdk.definition.setup_teardown import SetupTeardownMixin
from turnout.sdk.exceptions import XComNotFound
from turnout.sdk.runtime import xcom_backend, xcom_items
from turnout.sdk.states import NOTSET
from turnout.sdk.templates.template_fields import Resolvable

if TYPE_CHECKING:
    from turnout.sdk.definition.base_operator import BaseOperator
    from turnout.sdk.runtime.context import Context


def count(length: lengths.Length) -> int:
    """Returns the number of items that a length comes to in this run."""
    return lengths.evaluate(length, xcom_items.count)


class XComArg(Resolvable, SetupTeardownMixin):
    """XComArg(operator, key) is one XCom of one task; map, zip and concat derive others from it."""

    def __new__(cls, *args: Any, **kwargs: Any) -> "XComArg":
        return super().__new__(PlainXComArg if cls is XComArg else cls)

    def __init__(self, operator: "BaseOperator", key: str = RETURN_KEY) -> None:
        self.operator = operator
        self.key = key

    @property
    def roots(self) -> "Sequence[BaseOperator]":
        return list(self.references())

    def references(self) -> "Iterator[BaseOperator]":
        return (operator for operator, _ in self.iter_references())

    def iter_references(self) -> "Iterator[tuple[BaseOperator, str]]":
        """Yields each task that the value comes from, with the key of its XCom."""
        yield self.operator, self.key

    def length(self) -> lengths.Length:
        raise NotImplementedError

    def item(self, position: int) -> Any:
        raise NotImplementedError

    def map(self, f: Callable[[Any], Any]) -> "XComArg":
        if not callable(f) or hasattr(f, "operator_class"):
            raise ValueError("map() takes a plain function. To run a task for each item, use expand().")
        return MapXComArg(self, f)

    def zip(self, *others: "XComArg", fillvalue: Any = NOTSET) -> "XComArg":
        return ZipXComArg([self, *others], fillvalue)

    def concat(self, *others: "XComArg") -> "XComArg":
        return ConcatXComArg([self, *others])

    def __getitem__(self, key: str) -> "XComArg":
        raise TypeError("Only a task's own output has keys; the result of map, zip or concat has none.")

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "A task's output does not exist while the file is read, so it cannot be looped over or unpacked. "
            "Use expand() to run a task for each item, or multiple_outputs=True and output['key']."
        )


class PlainXComArg(XComArg):
    def __getitem__(self, key: str) -> XComArg:
        if not isinstance(key, str):
            raise ValueError(f"A task's output is indexed by the name of an XCom, not by {key!r}.")
        return PlainXComArg(self.operator, key)

    def __repr__(self) -> str:
        return f"XComArg({self.operator!r}{'' if self.key == RETURN_KEY else f', {self.key!r}'})"

    def __str__(self) -> str:
        # This lets a DAG file put the output in an f-string, which is rendered later.
        return f"{{{{ task_instance.xcom_pull(task_ids={self.operator.task_id!r}, key={self.key!r}) }}}}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlainXComArg) and (self.operator, self.key) == (other.operator, other.key)

    def __hash__(self) -> int:
        return hash((self.operator, self.key))

    @property
    def is_setup(self) -> bool:
        return self.operator.is_setup

    @property
    def is_teardown(self) -> bool:
        return self.operator.is_teardown

    @property
    def on_failure_fail_dagrun(self) -> bool:
        return self.operator.on_failure_fail_dagrun

    @on_failure_fail_dagrun.setter
    def on_failure_fail_dagrun(self, value: bool) -> None:
        self.operator.on_failure_fail_dagrun = value

    def length(self) -> lengths.Length:
        if self.key != RETURN_KEY:
            raise ValueError(
                f"Only a task's whole return value can be mapped over, not the key {self.key!r} of "
                f"{self.operator.task_id}. Put a task between them that returns just that value."
            )
        return lengths.OutputOf(self.operator.task_id)

    def item(self, position: int) -> Any:
        return xcom_items.item(self.operator.task_id, position)

    def resolve(self, context: "Context") -> Any:
        ti, source = context["ti"], self.operator
        if self.key == RETURN_KEY and source.task_id in ti.inputs:
            place = xcom_backend.Place(ti.dag_id, ti.run_id, source.task_id, -1, RETURN_KEY)
            return xcom_backend.load(ti.inputs[source.task_id], place)
        if source.expansion_id is None:
            index = -1
        elif source.expansion_id == ti.task.expansion_id:
            index = ti.map_index
        else:
            return ti.xcom_pull(source.task_id, key=self.key)
        absent = object()
        value = ti.xcom_pull(source.task_id, key=self.key, map_indexes=index, default=absent)
        if value is not absent:
            return value
        if self.key == RETURN_KEY or source.multiple_outputs:
            return None
        raise XComNotFound(
            f"{source.task_id} pushed no XCom with the key {self.key!r}. If that is a key of the dict that it "
            "returns, give it multiple_outputs=True."
        )


class _Derived(XComArg):
    """An output that is computed from other outputs, by map, zip or concat."""

    def __init__(self, parts: Sequence[XComArg]) -> None:
        for part in parts:
            if not isinstance(part, XComArg):
                raise TypeError(f"zip() and concat() take the outputs of tasks, not {part!r}.")
        self._parts = parts
        self._lengths = tuple(part.length() for part in parts)

    def iter_references(self) -> "Iterator[tuple[BaseOperator, str]]":
        for part in self._parts:
            yield from part.iter_references()

    def _values(self, context: "Context") -> list[Any]:
        values = [part.resolve(context) for part in self._parts]
        return [value.items() if isinstance(value, dict) else value for value in values]


class MapXComArg(_Derived):
    def __init__(self, source: XComArg, function: Callable[[Any], Any]) -> None:
        super().__init__([source])
        self._function = function

    def length(self) -> lengths.Length:
        return self._lengths[0]

    def item(self, position: int) -> Any:
        return self._function(self._parts[0].item(position))

    def resolve(self, context: "Context") -> Any:
        return [self._function(item) for item in self._values(context)[0]]


class ZipXComArg(_Derived):
    def __init__(self, parts: Sequence[XComArg], fillvalue: Any) -> None:
        super().__init__(parts)
        self._fillvalue = fillvalue

    def length(self) -> lengths.Length:
        return lengths.Combined("shortest" if self._fillvalue is NOTSET else "longest", self._lengths)

    def item(self, position: int) -> Any:
        return tuple(
            part.item(position) if position < count(part.length()) else self._fillvalue for part in self._parts
        )

    def resolve(self, context: "Context") -> Any:
        if self._fillvalue is NOTSET:
            return list(zip(*self._values(context), strict=False))
        return list(zip_longest(*self._values(context), fillvalue=self._fillvalue))


class ConcatXComArg(_Derived):
    def length(self) -> lengths.Length:
        return lengths.Combined("sum", self._lengths)

    def item(self, position: int) -> Any:
        for part in self._parts:
            if position < (size := count(part.length())):
                return part.item(position)
            position -= size
        raise IndexError(position)

    def resolve(self, context: "Context") -> Any:
        return [item for value in self._values(context) for item in value]

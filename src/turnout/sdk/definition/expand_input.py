"""What a task or a group is mapped over, and which arguments each index gets."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from turnout import settings
from turnout.core import lengths
from turnout.sdk.definition.xcom_arg import XComArg, count
from turnout.sdk.runtime.context import Context, get_current_context
from turnout.sdk.templates.template_fields import Resolvable, contents, references

if TYPE_CHECKING:
    from turnout.sdk.definition.base_operator import BaseOperator

Source = XComArg | Sequence[Any]


class Argument(NamedTuple):
    """One argument of one index. A value from the DAG file is still to be rendered, and one from a task is not."""

    value: Any
    from_file: bool


class ExpandInput:
    """The arguments of expand() or expand_kwargs()."""

    # The input as the DAG file gave it, which users' tests inspect.
    value: Any

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        parts = tuple(map(_length, sources))
        self.length: lengths.Length = parts[0] if len(parts) == 1 else lengths.Combined("product", parts)
        at_least, limit = lengths.evaluate(self.length, lambda _: 1), settings.integer("core", "max_map_length")
        if at_least > limit and not all(isinstance(source, XComArg) for source in sources):
            raise ValueError(
                f"This would expand into {at_least:,} tasks, and the limit is {limit:,}. "
                "Map over fewer items, or raise [core] max_map_length."
            )

    def references(self) -> "Iterator[BaseOperator]":
        return references(list(self.sources))

    def arguments(self, index: int) -> dict[str, Argument]:
        raise NotImplementedError

    def argument(self, index: int, name: str) -> Argument:
        return self.arguments(index)[name]


class Product(ExpandInput):
    """expand(a=..., b=...): every combination, with the last keyword varying fastest."""

    def __init__(self, keywords: Mapping[str, object]) -> None:
        if not keywords:
            raise TypeError("expand() needs at least one argument to map over.")
        self.value, self.names = keywords, list(keywords)
        super().__init__([_source(value, f"expand({name}=...)") for name, value in keywords.items()])

    def arguments(self, index: int) -> dict[str, Argument]:
        return {name: self.argument(index, name) for name in self.names}

    def argument(self, index: int, name: str) -> Argument:
        place = self.names.index(name)
        for faster in self.sources[place + 1 :]:
            index //= count(_length(faster))
        source = self.sources[place]
        return _item(source, index % count(_length(source)) if place else index)


class KeywordSets(ExpandInput):
    """expand_kwargs([...]): one dict of arguments for each index."""

    def __init__(self, sets: object) -> None:
        self.value = sets
        source = _source(sets, "expand_kwargs()")
        if not isinstance(source, XComArg):
            for item in source:
                if not isinstance(item, Mapping | XComArg):
                    raise TypeError(f"expand_kwargs() takes a list of dicts, but the list holds {item!r}.")
        super().__init__([source])

    def arguments(self, index: int) -> dict[str, Argument]:
        keywords, from_file = _item(self.sources[0], index)
        if isinstance(keywords, XComArg):
            keywords, from_file = keywords.resolve(get_current_context()), False
        if not isinstance(keywords, Mapping):
            raise TypeError(f"expand_kwargs() takes a list of dicts, but item {index} is {keywords!r}.")
        return {name: Argument(value, from_file) for name, value in keywords.items()}


class MappedArgument(Resolvable):
    """The placeholder that the function of a mapped task group receives. It resolves to each index's own value."""

    def __init__(self, expand_input: ExpandInput, name: str, default: Sequence[Any] = ()) -> None:
        self._input = expand_input
        self._name = name
        self._default = default

    def __repr__(self) -> str:
        return f"<the mapped argument {self._name!r}>"

    def references(self) -> "Iterator[BaseOperator]":
        return self._input.references()

    def resolve(self, context: Context) -> Any:
        try:
            value, from_file = self._input.argument(context["ti"].map_index, self._name)
        except KeyError:
            if not self._default:
                raise
            return self._default[0]
        holds_outputs = from_file and any(isinstance(found, Resolvable) for found in contents(value))
        return context["task"].render_template(value, context) if holds_outputs else value


def _source(value: object, where: str) -> Source:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, XComArg | Sequence) and not isinstance(value, str | bytes):
        return value
    raise ValueError(f"{where} takes a list, a dict or a task's output, but was given {value!r}.")


def _length(source: Source) -> lengths.Length:
    return source.length() if isinstance(source, XComArg) else lengths.Fixed(len(source))


def _item(source: Source, position: int) -> Argument:
    return Argument(source.item(position), False) if isinstance(source, XComArg) else Argument(source[position], True)

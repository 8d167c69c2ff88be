"""What importing a library changes outside its own modules, as far as that can be undone and done again."""

import operator
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple

_ABSENT = object()
_HEAP_TYPE = 1 << 9


class Patch(NamedTuple):
    """An attribute of a module or a class was set, or deleted."""

    owner: object
    name: str
    old: object
    new: object


def _lists() -> list[list[Any]]:
    return [sys.path, sys.meta_path, sys.path_hooks, warnings.filters]  # type: ignore[list-item]


@dataclass
class Effects:
    patches: list[Patch] = field(default_factory=list)
    # The patches that replace a function as it was before any library. Each works only on top of that function.
    replacements: list[Patch] = field(default_factory=list)
    # The position of a list in `_lists`, an item, and whether it went to the front.
    insertions: list[tuple[int, object, bool]] = field(default_factory=list)
    variables: dict[str, str | None] = field(default_factory=dict)

    def clash(self) -> str | None:
        for owner, name, old, new in self.replacements:
            if (now := vars(owner).get(name, _ABSENT)) is not old and now is not new:
                return f"it replaces {getattr(owner, '__name__', owner)}.{name}, which has been replaced already"
        return None

    def apply(self) -> None:
        for owner, name, old, new in self.patches:
            # A private value that differs is a cache which this process has filled meanwhile.
            if name[0] != "_" or callable(old) or vars(owner).get(name, _ABSENT) is old:
                _assign(owner, name, new)
        for position, item, is_first in self.insertions:
            if item not in (items := _lists()[position]):
                items.insert(0 if is_first else len(items), item)
        if self.insertions:
            warnings._filters_mutated()  # type: ignore[attr-defined]
        _set_variables(self.variables)


class Baseline:
    """The state of this process while no library is in use."""

    def __init__(self, modules: Iterable[object]) -> None:
        self._lists, self._variables = [list(each) for each in _lists()], dict(os.environ)
        self._namespaces: dict[int, list[tuple[object, Mapping[str, object], dict[str, object]]]] = {}
        self._watched: list[int] = []
        self.watch(modules)
        self._always = len(self._watched)

    def watch(self, modules: Iterable[object]) -> None:
        """Until the next `reset`. They and their classes must be as their own import left them."""
        for module in modules:
            if id(module) not in self._namespaces:
                self._namespaces[id(module)] = [(each, vars(each), dict(vars(each))) for each in _owners(module)]
            self._watched.append(id(module))

    def reset(self, earlier: list[Effects]) -> Effects:
        """Undoes all changes, and returns those that did not come from applying `earlier`."""
        own = Effects()
        applied = {(id(patch.owner), patch.name): patch.new for each in earlier for patch in each.patches}
        for patch in list(self._changed_attributes()):
            _assign(patch.owner, patch.name, patch.old)
            if (before := applied.get((id(patch.owner), patch.name), patch.old)) is not patch.new:
                own.patches.append(patch._replace(old=before))
                own.replacements += [patch] * (before is patch.old and callable(before))
        inserted = [(position, item) for each in earlier for position, item, _ in each.insertions]
        for position, (items, saved) in enumerate(zip(_lists(), self._lists, strict=True)):
            first_old = next((index for index, item in enumerate(items) if item in saved), 0)
            front, back = reversed(items[:first_old]), items[first_old:]
            for item, is_first in [*((each, True) for each in front), *((each, False) for each in back)]:
                if item not in saved and (position, item) not in inserted:
                    own.insertions.append((position, item, is_first))
            items[:] = saved
        expected = {**self._variables, **{name: value for each in earlier for name, value in each.variables.items()}}
        changed = {name for name, _ in os.environ.items() ^ self._variables.items()}
        own.variables = {name: os.environ.get(name) for name in changed if os.environ.get(name) != expected.get(name)}
        _set_variables({name: self._variables.get(name) for name in changed})
        del self._watched[self._always :]
        return own

    def _changed_attributes(self) -> Iterator[Patch]:
        for key in dict.fromkeys(self._watched):
            for owner, now, saved in self._namespaces[key]:
                if len(now) != len(saved) or not all(map(operator.is_, now.values(), saved.values())):
                    for name in dict.fromkeys([*saved, *now]):
                        old, new = saved.get(name, _ABSENT), now.get(name, _ABSENT)
                        # Python itself adds such values as __annotations__ when they are first needed.
                        if old is not new and (callable(old) or callable(new) or not name.startswith("__")):
                            yield Patch(owner, name, old, new)


def _owners(module: object) -> list[object]:
    """It reads no attribute, since a lazy module or a proxy would act on that."""
    if not issubclass(type(module), ModuleType) or type(module).__name__ == "_LazyModule":
        return []
    name, classes = vars(module).get("__name__", ""), []
    for value in list(vars(module).values()):
        if issubclass(type(value), type) and type.__dict__["__flags__"].__get__(value) & _HEAP_TYPE:
            defined_in = str(vars(value).get("__module__"))
            # Python renames some modules after their classes are made, such as the one with PathFinder.
            is_own = defined_in == name or sys.modules.get(defined_in) is module
            classes += [value] * (is_own or ("." not in defined_in and name.startswith(defined_in)))
    return [module, *classes]


def _assign(owner: object, name: str, value: object) -> None:
    if not isinstance(owner, type):
        vars(owner).pop(name, None) if value is _ABSENT else vars(owner).update({name: value})
    elif value is not _ABSENT:
        type.__setattr__(owner, name, value)
    elif name in vars(owner):
        type.__delattr__(owner, name)


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})

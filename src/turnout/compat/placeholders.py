"""Placeholders for names that cannot work. A file may import and declare them, but any real use raises an error."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from turnout.sdk.exceptions import AirflowException
from turnout.sdk.models import history


class NotAvailable(AirflowException):
    pass


@functools.cache
def make(spelling: str, why: str) -> Any:
    """Returns the placeholder for a name. paths/unavailable.py explains the marks in `spelling`."""
    name = spelling.strip("@()<>")
    if spelling.startswith("<"):
        return getattr(history, name)
    if spelling.startswith("@"):
        return _Decorator(name, why)
    if spelling.endswith("()"):
        return _DeclarationClass(name, (_Declaration,), {"_name": name, "_why": why, "__module__": "airflow"})
    return _Class(name, (), {"_name": name, "_why": why, "__module__": "airflow"})


def _refuse(subject: Any, *args: Any, **kwargs: Any) -> NoReturn:
    raise NotAvailable(f"{subject._name} cannot be used in Turnout. {subject._why}")


class _Refusing:
    _name: str
    _why: str

    __call__ = __iter__ = __contains__ = __getitem__ = __setitem__ = __enter__ = __exit__ = _refuse
    # SQLAlchemy calls this on everything that a query names.
    __clause_element__ = _refuse


class _Declaration(_Refusing):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return _part(self, name)


class _Value(_Declaration):
    """An attribute of a placeholder. It can be passed around, but any other use raises an error."""

    __bool__ = __str__ = __int__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__


def _part(whole: Any, name: str) -> _Value:
    # Python and its tools probe for names with an underscore, and must find none.
    if name.startswith("_"):
        raise AttributeError(name)
    part = _Value()
    part._name, part._why = f"{whole._name}.{name}", whole._why
    return part


class _Class(_Refusing, type):
    def __getattr__(cls, name: str) -> Any:
        if "_why" not in vars(cls):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return cls._attribute(name)

    def _attribute(cls, name: str) -> Any:
        return _part(cls, name)


class _DeclarationClass(_Class):
    __call__ = type.__call__

    def _attribute(cls, name: str) -> Any:
        return make(f"{_part(cls, name)._name}()", cls._why)


class _Decorator(_Refusing):
    def __init__(self, name: str, why: str) -> None:
        self._name, self._why = name, why

    def __getattr__(self, name: str) -> "_Decorator":
        return _Decorator(_part(self, name)._name, self._why)

    def __call__(self, *args: Any, **kwargs: Any) -> Callable[..., Any]:  # type: ignore[override]
        if kwargs or len(args) != 1 or not callable(args[0]) or isinstance(args[0], _Refusing):
            return self
        # A guard such as has_access must not let the call through unchecked.
        return functools.wraps(args[0], updated=())(lambda *_, **__: _refuse(self))

"""The base of the models. Each is a plain class, whose attributes become SQLAlchemy columns when a query uses one."""

import importlib
import json
from abc import ABCMeta
from collections.abc import Callable, Mapping
from datetime import datetime
from enum import Enum
from typing import Any, ClassVar, Generic, TypeVar

from turnout.core.backports import UTC, Self
from turnout.core.sql import HIDDEN, unpack
from turnout.sdk import dates
from turnout.sdk.models import transactions
from turnout.sdk.runtime.serialization import decode

T = TypeVar("T")

# Every model that has been imported, by the name of its table.
MODELS: dict[str, type["Model"]] = {}
# The modules of the models that others relate to. They relate in both directions, so they cannot import each other.
_MODULES = {"dag": "models.dags", "dag_run": "runtime.dag_run", "task_instance": "task_instance"}


def model_of(table: str) -> Any:
    if table not in MODELS:
        importlib.import_module(f"turnout.sdk.{_MODULES[table]}")
    return MODELS[table]


def mapped(model: type) -> Any:
    """Returns the model's subclass that SQLAlchemy has mapped. The first call imports SQLAlchemy."""
    return importlib.import_module("turnout.sdk.orm.mapping").mapped(model)


class Column(Generic[T]):
    """A column of a model. `kind` is its type: `dict` means JSON, and `object` means a value encoded like an XCom.

    `read` gives the value for an object that did not come from a query, and the value of a secret that a query hid.
    """

    def __init__(self, kind: type, read: Callable[[Any], Any] | None = None, *, secret: bool = False) -> None:
        self.kind = kind
        self.read = read
        self.secret = secret

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: "Model | None", owner: type["Model"]) -> T:
        if instance is None:
            value = self if owner._is_mapped else getattr(mapped(owner), self.name)
        elif self.name in instance._row and not (self.secret and instance._row[self.name] == HIDDEN):
            value = self.from_sql(unpack(instance._row[self.name]))
        else:
            value = self.read(instance) if self.read else instance._unknown(self)
        if instance is not None and self.kind is dict:
            # The dict is kept, so that a change to it is still there when it is next read.
            vars(instance)[self.name] = value
        return value  # type: ignore[return-value]

    def from_sql(self, value: Any) -> Any:
        if value is None:
            return None
        if self.kind is datetime:
            return _as_pendulum(value if isinstance(value, datetime) else datetime.fromisoformat(value + "+00:00"))
        if self.kind in (dict, object):
            return json.loads(value) if self.kind is dict else decode(value)
        return self.kind(value) if self.kind is bool or issubclass(self.kind, Enum) else value


def _as_pendulum(moment: datetime) -> "dates.DateTime":
    """A query may return a million dates, and pendulum.instance() is many times slower than this."""
    import pendulum

    at = moment.astimezone(UTC) if moment.tzinfo else moment
    return pendulum.DateTime(at.year, at.month, at.day, at.hour, at.minute, at.second, at.microsecond, pendulum.UTC)


def date_column(read: Callable[[Any], Any] | None = None) -> "Column[dates.DateTime]":
    return Column(datetime, read)


class Related(Generic[T]):
    """A relationship to another table. `on` maps each of that table's columns to the column here that it must equal."""

    def __init__(self, table: str, *, many: bool = False, **on: str) -> None:
        self.table = table
        self.many = many
        self.on = on

    def __set_name__(self, owner: type, name: str) -> None:
        # SQLAlchemy's relationship gets a private name, so that it does not hide a method of the model.
        self.mapped_name = f"_related_{name}"

    def __get__(self, instance: "Model | None", owner: type["Model"]) -> T:
        if instance is None:
            return self if owner._is_mapped else getattr(mapped(owner), self.mapped_name)  # type: ignore[return-value]
        found: T = instance._related(self)
        return found


class ModelClass(ABCMeta):
    """Lets a plain model be used in a query. It extends ABCMeta, since users' subclasses may be abstract."""

    def __getattr__(cls, name: str) -> Any:
        # SQLAlchemy calls this on everything that a statement names. A mapped class must not have it, or SQLAlchemy 1.4
        # would take an alias of the class for the table itself.
        if name == "__clause_element__" and not cls._is_mapped:
            return lambda: mapped(cls).__mapper__.__clause_element__()
        if name in ("__table__", "__mapper__", "_state") and "__tablename__" in vars(cls):
            return getattr(mapped(cls), name)
        raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")


class Model(metaclass=ModelClass):
    __tablename__: ClassVar[str]
    # The columns that identify a row.
    _key: ClassVar[tuple[str, ...]] = ("id",)
    _is_mapped: ClassVar[bool] = False
    # The row that this object was loaded from, if it came from a query.
    _row: Mapping[str, Any] = {}
    # Whether session.add() updates this object's existing row, instead of inserting one.
    _is_stored = False
    # The session that loaded this object.
    _session: object = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__tablename__" in vars(cls):
            MODELS[cls.__tablename__] = cls

    def __init__(self, **values: Any) -> None:
        for name in values.keys() - self._members(Column).keys():
            raise TypeError(f"{type(self).__name__} has no column {name!r}.")
        for name, value in values.items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {' '.join(map(str, self._identity.values()))}>"

    @classmethod
    def _members(cls, kind: type[T]) -> dict[str, T]:
        members = (each for base in reversed(cls.__mro__) for each in vars(base).items())
        return {name: member for name, member in members if isinstance(member, kind)}

    @classmethod
    def _select(cls, session: object = None, tail: str = "", **conditions: Any) -> list[Self]:
        """Queries the table. `conditions` are as for `transactions.where`, and `tail` is the ORDER BY and LIMIT.

        With a session, the objects belong to it, so its commit stores what is set on them.
        """
        if transactions.is_ours(session):
            return session._load(cls, *transactions.where(conditions), tail)  # type: ignore[attr-defined, no-any-return]
        return cls._snapshots(session, tail, conditions)

    @classmethod
    def _snapshots(cls, session: object, tail: str, conditions: Mapping[str, Any]) -> list[Self]:
        found = []
        for row in transactions.select(cls.__tablename__, "*", conditions, tail, session):
            found.append(model := object.__new__(MODELS[cls.__tablename__]))
            model._row, model._is_stored = row, True
        return found  # type: ignore[return-value]

    @classmethod
    def _first(cls, session: object = None, order: str = "", **conditions: Any) -> Self | None:
        return next(iter(cls._select(session, f"{order} LIMIT 1", **conditions)), None)

    @classmethod
    def _count(cls, session: object = None, **conditions: Any) -> int:
        return int(transactions.select(cls.__tablename__, "count(*) AS found", conditions, "", session)[0]["found"])

    @property
    def _identity(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._key}

    def _as_stored(self, session: object = None) -> Self | None:
        """Reads this object's row as it is now, ignoring what a session has loaded before."""
        return next(iter(self._snapshots(session, "", transactions.exactly(self._identity))), None)

    def _unknown(self, column: Column[Any]) -> Any:
        """Returns the value of a column that has not been set or loaded."""
        return None

    def _related(self, relation: Related[Any]) -> Any:
        values = {theirs: [getattr(self, ours)] for theirs, ours in relation.on.items()}
        found = model_of(relation.table)._select(None, "", **values)
        return tuple(found) if relation.many else next(iter(found), None)

    def _store(self, session: object, **values: Any) -> bool:
        """Updates the row at the session's commit or, with no session, at once. Returns whether the row exists."""
        found = transactions.update(self.__tablename__, values, [self._identity], session)
        self._remember(values)
        return bool(found)

    def _remember(self, values: Mapping[str, Any]) -> None:
        """Sets values that are already stored, so that a session does not store them again."""
        vars(self).update(values)

    def refresh_from_db(self, session: object = None, **_locking: Any) -> None:
        if stored := self._as_stored(session):
            self._remember({name: getattr(stored, name) for name in self._members(Column) if name in stored._row})

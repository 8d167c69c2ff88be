"""Maps a subclass of each model with SQLAlchemy. Queries return these, so their objects have the models' methods."""

import contextlib
import json
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import sqlalchemy
from sqlalchemy import inspection, orm
from sqlalchemy.engine import Dialect
from sqlalchemy.orm.attributes import set_committed_value

from turnout.core.sql import HIDDEN
from turnout.sdk import task_instance
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.models import assets, dags, history, pools, transactions
from turnout.sdk.models.base import MODELS, Column, Model, ModelClass, Related
from turnout.sdk.runtime import connection, dag_run, variable, xcom
from turnout.sdk.runtime.serialization import encode

# Importing these fills MODELS.
_MODULES = (assets, connection, dag_run, dags, history, pools, task_instance, variable, xcom)
_PLAIN_TYPES = {int: sqlalchemy.BigInteger, float: sqlalchemy.Float, bool: sqlalchemy.Boolean, str: sqlalchemy.Text}
# With these foreign keys, a join that needs no condition in Airflow needs none here.
_FOREIGN_KEYS = {
    "task_instance": "dag_run",
    "xcom": "task_instance",
    "task_fail": "task_instance",
    "dag_tag": "dag",
    "asset_event": "asset",
    "asset_dag_run_queue": "asset",
}


class _Converted(sqlalchemy.TypeDecorator):  # type: ignore[type-arg]
    """Converts values as the model's column does. The dialect's conversions are left out: the driver handles dates."""

    impl: Any = sqlalchemy.Text
    cache_ok = True

    def __init__(self, kind: type) -> None:
        super().__init__()
        self.kind = kind

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], Any] | None:
        return {dict: json.dumps, object: encode}.get(self.kind)  # type: ignore[return-value]

    def result_processor(self, dialect: Dialect, coltype: Any) -> Callable[[Any], Any]:
        return Column[Any](self.kind).from_sql

    def coerce_compared_value(self, op: Any, value: Any) -> Any:
        """Compares a string as plain text, as in `conf LIKE '%x%'`, unless the comparison is for equality."""
        return sqlalchemy.Text() if isinstance(value, str) and op is not sqlalchemy.sql.operators.eq else self


class _Date(_Converted):
    impl = sqlalchemy.DateTime
    cache_ok = True


class _Mapped(Model):
    _is_mapped = True

    @property
    def _session(self) -> object:  # type: ignore[override]
        return orm.object_session(self)

    def _remember(self, values: Mapping[str, Any]) -> None:
        columns = self._members(Column)
        for name, value in values.items():
            set_committed_value(self, f"_{name}" if columns[name].secret else name, value)

    def _related(self, relation: Related[Any]) -> Any:
        key = relation.mapped_name
        if key not in vars(self) and not self._session:
            return Model._related(self, relation)
        # A tuple is returned, since appending to a list would store nothing.
        return tuple(getattr(self, key)) if relation.many else getattr(self, key)


def mapped(model: Any) -> Any:
    return _CLASSES[model.__tablename__]


def _table(model: type[Model], metadata: sqlalchemy.MetaData) -> sqlalchemy.Table:
    # User code calls session.get(DagRun, id), so `id` must be the primary key.
    primary = ("id",) if model is dag_run.DagRun else model._key
    columns = [
        sqlalchemy.Column(name, _type_of(column.kind), autoincrement=False, nullable=True)
        for name, column in model._members(Column).items()
    ]
    constraints: list[Any] = [sqlalchemy.PrimaryKeyConstraint(*primary)]
    if parent := _FOREIGN_KEYS.get(model.__tablename__):
        theirs = MODELS[parent]._key
        ours = [f"{parent}_id"] if theirs == ("id",) else theirs
        constraints.append(sqlalchemy.ForeignKeyConstraint(ours, [f"{parent}.{name}" for name in theirs]))
    return sqlalchemy.Table(model.__tablename__, metadata, *columns, *constraints)


def _type_of(kind: type) -> Any:
    return _PLAIN_TYPES[kind]() if kind in _PLAIN_TYPES else _Date(kind) if kind is datetime else _Converted(kind)


def _properties(model: type[Model], tables: Mapping[str, sqlalchemy.Table]) -> dict[str, Any]:
    table = tables[model.__tablename__]
    properties: dict[str, Any] = {}
    for name, column in model._members(Column).items():
        properties[f"_{name}" if column.secret else name] = table.c[name]
        if column.secret:
            properties[name] = orm.synonym(f"_{name}", descriptor=_revealing(column))
    for relation in model._members(Related).values():
        other = tables[relation.table]
        same = (orm.foreign(table.c[ours]) == orm.remote(other.c[theirs]) for theirs, ours in relation.on.items())
        properties[relation.mapped_name] = orm.relationship(
            _CLASSES[relation.table], primaryjoin=sqlalchemy.and_(*same), uselist=relation.many, viewonly=True
        )
    # Some queries use `_state`, which is Airflow's name for the column behind DagRun.state.
    return properties | ({"_state": orm.synonym("state")} if model is dag_run.DagRun else {})


def _revealing(column: Column[Any]) -> property:
    """Returns a property that fetches a secret column's value, since a query returns only a placeholder for it."""

    def read(self: Any) -> Any:
        if (stored := getattr(self, f"_{column.name}")) != HIDDEN or not column.read:
            return stored
        fetched = sqlalchemy.inspect(self).info
        return fetched[column.name] if column.name in fetched else column.read(self)

    return property(read, lambda self, value: setattr(self, f"_{column.name}", value))


def _fetch_secrets(instance: Any, *_: object) -> None:
    """Fetches the secrets when the row is loaded, since code may read them after deleting or renaming that row."""
    fetched, key = sqlalchemy.inspect(instance).info, tuple(instance._identity.values())
    session: Any = instance._session
    held: dict[str, Any] = {}
    for change in session._held_writes.pending if transactions.is_ours(session) else ():
        if (change.table, change.key) == (instance.__tablename__, key):
            held |= change.values
    fetched.clear()
    for name, column in instance._members(Column).items():
        if column.secret and vars(instance).get(f"_{name}") == HIDDEN:
            # A secret that cannot be decrypted raises only when it is read, so that its row can still be deleted.
            with contextlib.suppress(AirflowException):
                fetched[name] = held[name] if name in held else column.read(instance)


def _map() -> None:
    registry = orm.registry()
    tables = {name: _table(model, registry.metadata) for name, model in MODELS.items()}
    for name, model in MODELS.items():
        registry.map_imperatively(_CLASSES[name], tables[name], properties=_properties(model, tables))
    for model in (connection.Connection, variable.Variable):
        for event in ("load", "refresh"):
            sqlalchemy.event.listen(mapped(model), event, _fetch_secrets, restore_load_context=True)
    registry.configure()
    # aliased(), session.get() and the like look a class up by its metaclass.
    inspection._inspects(ModelClass)(lambda model: None if model._is_mapped else sqlalchemy.inspect(mapped(model)))


_CLASSES: dict[str, Any] = {
    name: ModelClass(model.__name__, (_Mapped, model), {"__module__": __name__}) for name, model in MODELS.items()
}
# pickle looks for the mapped classes among this module's globals.
globals().update({each.__name__: each for each in _CLASSES.values()})
_map()

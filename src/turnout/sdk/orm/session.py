"""SQLAlchemy's session, extended to take the unmapped models that a context, a hook or a constructor gives."""

import copy
import functools
import logging
import os
import threading
from typing import Any

import sqlalchemy
from sqlalchemy import orm
from sqlalchemy.dialects import registry
from sqlalchemy.engine import Engine
from sqlalchemy.pool import NullPool

from turnout.core.task_requests import GetSqlDialect
from turnout.sdk.models.base import Column, Model
from turnout.sdk.models.transactions import Transaction
from turnout.sdk.orm import dialects, driver
from turnout.sdk.orm.mapping import mapped
from turnout.sdk.runtime import client


def engine() -> Engine:
    return _engine(client.request(GetSqlDialect(), str))


@functools.cache
def _engine(name: str) -> Engine:
    registry.register(f"{name}.turnout", dialects.__name__, name.capitalize())
    # A parameter may be a password, and an error would show it.
    options = {"module": driver, "creator": driver.Connection, "poolclass": NullPool, "hide_parameters": True}
    return sqlalchemy.create_engine(f"{name}+turnout://", **options)


@functools.cache
def scoped() -> "orm.scoped_session[Session]":
    """Uses Airflow's options. The scope includes the process id, so a task does not inherit its file's session."""
    maker = orm.sessionmaker(class_=Session, autoflush=False, expire_on_commit=False)
    return orm.scoped_session(maker, scopefunc=lambda: (os.getpid(), threading.current_thread()))


def end_transaction(*, commits: bool) -> None:
    """Commits or rolls back the writes that this thread's session still holds."""
    if scoped().registry.has() and (session := scoped()()).is_active and session._has_writes:
        if commits:
            session.commit()
        else:
            logging.getLogger("airflow.session").warning("The session's writes since its last commit are not stored.")
            session.rollback()


class Query(orm.Query):  # type: ignore[type-arg]
    if not hasattr(orm.Query, "from_self"):

        def from_self(self, *entities: Any) -> Any:
            """Airflow's widely copied cleanup DAG calls this, and SQLAlchemy 2 has it only under a private name."""
            return self._legacy_from_self(*entities)


class Session(orm.Session):
    def __init__(self, bind: Any = None, **options: Any) -> None:
        super().__init__(bind or engine(), **{"query_cls": Query, **options})
        # Unmapped objects that were added. SQLAlchemy cannot see changes to them, so each flush merges them again.
        self._watched: list[Model] = []

    @property
    def _held_writes(self) -> Transaction:
        """The models' methods that take a session add their writes to this transaction."""
        own: Any = self.connection().connection.dbapi_connection
        return own.writes  # type: ignore[no-any-return]

    def _load(self, model: type[Model], condition: str, parameters: dict[str, object], tail: str) -> list[Any]:
        statement = sqlalchemy.text(f"SELECT * FROM {model.__tablename__} WHERE {condition} {tail}")
        return list(self.scalars(sqlalchemy.select(mapped(model)).from_statement(statement), parameters))

    @property
    def _has_writes(self) -> bool:
        has_flushed = self.in_transaction() and self._held_writes.pending
        return bool(has_flushed or self._watched or self.new or self.deleted or any(map(self.is_modified, self.dirty)))

    def execute(self, statement: Any, *args: Any, **kwargs: Any) -> Any:
        """Also takes SQL as a plain string, as the SQLAlchemy of Airflow 2 does."""
        return super().execute(sqlalchemy.text(statement) if isinstance(statement, str) else statement, *args, **kwargs)

    def add(self, instance: object, *args: Any, **kwargs: Any) -> None:
        if isinstance(instance, Model) and not instance._is_mapped and instance._is_stored:
            self.merge(instance)
            self._watched.append(instance)
        else:
            super().add(_as_mapped(instance), *args, **kwargs)

    def bulk_save_objects(self, objects: Any, *_: Any, **__: Any) -> None:
        self.add_all(objects)

    def merge(self, instance: Any, **options: Any) -> Any:
        if not isinstance(instance, Model) or instance._is_mapped:
            return super().merge(instance, **options)
        self.flush_mapped()
        if not (stored := self._row_of(instance)):
            super().add(stored := _as_mapped(copy.copy(instance)))
        for name in instance._members(Column).keys() & vars(instance).keys():
            if getattr(stored, name) != vars(instance)[name]:
                setattr(stored, name, vars(instance)[name])
        return stored

    def delete(self, instance: object) -> None:
        if not isinstance(instance, Model) or instance._is_mapped:
            super().delete(instance)
        elif stored := self._row_of(instance):
            super().delete(stored)

    def refresh(self, instance: object, *args: Any, **kwargs: Any) -> None:
        if isinstance(instance, Model) and not instance._is_mapped:
            instance.refresh_from_db(self)
        else:
            super().refresh(instance, *args, **kwargs)

    def expunge(self, instance: object) -> None:
        if isinstance(instance, Model) and not instance._is_mapped:
            self._watched = [each for each in self._watched if each is not instance]
        else:
            super().expunge(instance)

    def flush(self, objects: Any = None) -> None:
        for instance in self._watched:
            self.merge(instance)
        self.flush_mapped()

    def flush_mapped(self) -> None:
        # SQLAlchemy inserts before it deletes, so deleting a connection and adding one with the same id would fail.
        if self.deleted and self.new:
            added = list(self.new)
            for instance in added:
                super().expunge(instance)
            super().flush()
            self.add_all(added)
        super().flush()

    def commit(self) -> None:
        self.flush()
        self._watched = []
        super().commit()

    def rollback(self) -> None:
        self._watched = []
        super().rollback()

    def close(self) -> None:
        self._watched = []
        super().close()

    def _row_of(self, instance: Model) -> Any:
        return self.query(mapped(instance)).filter_by(**instance._identity).first()


def _as_mapped(instance: Any) -> Any:
    """Changes the object's class in place, so that the session sees what is set on it later."""
    if isinstance(instance, Model) and not instance._is_mapped:
        values = {name: vars(instance).pop(name) for name in instance._members(Column).keys() & vars(instance).keys()}
        instance.__class__ = mapped(instance)
        sqlalchemy.inspect(type(instance)).class_manager.setup_instance(instance)
        for name, value in values.items():
            setattr(instance, name, value)
    return instance

"""`create_session`, `provide_session` and `settings.Session`. SQLAlchemy is loaded when one of them is used."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

from turnout.core.task_requests import GetSqlDialect
from turnout.sdk.runtime import client
from turnout.sdk.runtime.connection import Connection
from turnout.sdk.utils import signatures

P = ParamSpec("P")
T = TypeVar("T")

# The default of an argument that provide_session fills in.
NEW_SESSION: Any = None


def _orm() -> Any:
    return importlib.import_module("turnout.sdk.orm.session")


class _ScopedSession:
    """A proxy for SQLAlchemy's scoped_session, which it imports on first use. Calling it gives the thread's session."""

    def __call__(self, **options: Any) -> Any:
        return _orm().scoped()(**options)

    @property
    def _held_writes(self) -> Any:
        """User code also passes the class `Session` itself as `session=`."""
        return self()._held_writes

    def _load(self, *query: Any) -> Any:
        return self()._load(*query)

    def __getattr__(self, name: str) -> Any:
        # Tools that inspect a module's globals probe for private names, which must not import SQLAlchemy.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(_orm().scoped(), name)


Session = _ScopedSession()


@contextlib.contextmanager
def create_session(scoped: bool = True) -> Iterator[Any]:
    with Session() if scoped else Session.session_factory() as session:
        yield session
        session.commit()


def provide_session(function: Callable[P, T]) -> Callable[P, T]:
    names = list(signatures.signature(function).parameters)
    if "session" not in names:
        raise ValueError(f"{function.__qualname__} has no argument `session` for provide_session to fill in.")

    @functools.wraps(function)
    def with_session(*args: Any, **kwargs: Any) -> T:
        if "session" in kwargs or names.index("session") < len(args):
            return function(*args, **kwargs)
        with create_session() as session:
            return function(*args, **kwargs, session=session)

    return with_session


def initdb(*_: Any, **__: Any) -> None:
    """Any request creates or migrates the database, so this sends a cheap one."""
    client.request(GetSqlDialect(), str)


def merge_conn(conn: Connection, session: Any = None) -> None:
    """Adds the connection, unless one with its id exists."""
    if not Connection._count(session, conn_id=conn.conn_id):
        with contextlib.nullcontext(session) if session else create_session() as adding:
            adding.add(conn)
            adding.commit()


def __getattr__(name: str) -> Any:
    if name == "engine":
        return _orm().engine()
    raise AttributeError(name)

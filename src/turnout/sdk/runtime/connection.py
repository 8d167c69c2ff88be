"""Connections, as hooks and DAG files use them."""

import contextlib
import json
import shlex
from collections.abc import Mapping
from typing import Any

from msgspec import structs

from turnout.core.backports import Self
from turnout.core.task_requests import GetConnection
from turnout.sdk.exceptions import AirflowException, AirflowNotFoundException
from turnout.sdk.extensions import providers
from turnout.sdk.models.base import Column, Model
from turnout.sdk.runtime import client, secrets, tracebacks
from turnout.sdk.utils.logging_mixin import LoggingMixin
from turnout.secrets import connections, masking
from turnout.secrets.connections import ConnectionRecord


def _secret(name: str) -> Column[str | None]:
    def stored(connection: "Connection") -> str | None:
        record = client.request(GetConnection(connection.conn_id), ConnectionRecord | None)
        return getattr(Connection.of(record), name) if record else None

    return Column(str, stored, secret=True)


class Connection(Model, LoggingMixin):
    __tablename__ = "connection"
    _key = ("conn_id",)
    # This is a slot, to keep it out of vars(), from which user code reads the fields.
    __slots__ = ("_is_stored",)
    EXTRA_KEY = connections.EXTRA_KEY

    id = Column[int | None](int)
    conn_id = Column[str](str)
    conn_type = Column[str | None](str)
    description = Column[str | None](str)
    host = Column[str | None](str)
    schema = Column[str | None](str)
    login = Column[str | None](str)
    password = _secret("password")
    port = Column[int | None](int)
    extra = _secret("extra")
    is_encrypted = Column[bool | None](bool)
    is_extra_encrypted = Column[bool | None](bool)

    def __init__(
        self,
        conn_id: str | None = None,
        conn_type: str | None = None,
        description: str | None = None,
        host: str | None = None,
        login: str | None = None,
        password: str | None = None,
        schema: str | None = None,
        port: int | None = None,
        extra: str | Mapping[str, Any] | None = None,
        uri: str | None = None,
    ) -> None:
        if extra is not None and not isinstance(extra, str):
            extra = json.dumps(extra)
        record = ConnectionRecord(conn_id or "", conn_type, description, host, schema, login, password, port, extra)
        if uri:
            if any((conn_type, host, schema, login, password, port, extra)):
                raise AirflowException("Give a Connection either a uri or its fields, and not both.")
            with secrets.explaining(f"The connection {conn_id!r} cannot be read."):
                record = structs.replace(connections.from_uri(record.conn_id, uri), description=description)
        # The fields are not assigned one by one, since a subclass may have made one of them a property.
        vars(self).update(structs.asdict(record))
        self._is_stored = False
        masking.mask_secret(self.password)
        if self.host and "@" in self.host:
            masking.mask_stored(self.host, "host")
        if self.extra:
            masking.mask_stored(self.extra, "extra")

    @classmethod
    def of(cls, record: ConnectionRecord) -> Self:
        return cls(**structs.asdict(record))

    @property
    def record(self) -> ConnectionRecord:
        return ConnectionRecord(*(getattr(self, name) for name in ConnectionRecord.__struct_fields__))

    def __repr__(self) -> str:
        return self.conn_id

    @classmethod
    def get(cls, conn_id: str) -> "Connection":
        if record := secrets.find_connection(str(conn_id)):
            found = Connection.of(record)
            found._is_stored = True
            return found
        advice = f"turnout connections add {shlex.quote(str(conn_id))} --conn-uri URI"
        raise AirflowNotFoundException(
            f"There is no connection {conn_id!r}. Add it with `{advice}`, or set AIRFLOW_CONN_{str(conn_id).upper()}."
        )

    get_connection_from_secrets = get

    @classmethod
    async def async_get(cls, conn_id: str) -> "Connection":
        import asyncio

        return await asyncio.to_thread(cls.get, conn_id)

    @classmethod
    def from_json(cls, value: str, conn_id: str | None = None) -> Self:
        with secrets.explaining(f"The connection {conn_id!r} cannot be read."):
            fields = connections.json_object(value, "It")
            return cls.of(connections.from_fields(conn_id or fields.get("conn_id") or "", fields))

    @classmethod
    def from_uri(cls, uri: str, conn_id: str | None = None) -> Self:
        return cls(conn_id, uri=uri)

    def as_json(self) -> str:
        fields = self.record.fields() | {"extra": self.extra_dejson or None}
        return json.dumps({name: value for name, value in fields.items() if value is not None})

    def parse_from_uri(self, uri: str) -> None:
        fields = structs.asdict(self.from_uri(uri, self.conn_id).record)
        for name in fields.keys() - {"description"}:
            setattr(self, name, fields[name])

    def get_uri(self) -> str:
        return connections.to_uri(self.record)

    @property
    def extra_dejson(self) -> dict[str, Any]:
        return self.get_extra_dejson()

    def get_extra_dejson(self, nested: bool = False) -> dict[str, Any]:
        """With `nested`, a field whose text is JSON is parsed too."""
        with secrets.explaining(f"The connection {self.conn_id!r} cannot be read."):
            fields = connections.json_object(self.extra or "{}", "Its extra")
        for name, value in fields.items() if nested else ():
            with contextlib.suppress(TypeError, ValueError):
                fields[name] = json.loads(value)
        return fields

    async def aextra_dejson(self) -> dict[str, Any]:
        return self.extra_dejson

    def get_password(self) -> str | None:
        return self.password

    def set_password(self, value: str | None) -> None:
        self.password = value
        masking.mask_secret(value)

    def get_extra(self) -> str | None:
        return self.extra

    def set_extra(self, value: str | None) -> None:
        self.extra = value
        masking.mask_stored(value or "", "extra")

    def get_hook(self, *, hook_params: Mapping[str, Any] | None = None) -> Any:
        hook_class = providers.hook_class(self.conn_type)
        return hook_class(**{hook_class.conn_name_attr: self.conn_id, **(hook_params or {})})

    def test_connection(self) -> tuple[bool, str]:
        try:
            hook = self.get_hook()
            if not hasattr(hook, "test_connection"):
                return False, f"{type(hook).__name__} has no way to test a connection."
            works, message = hook.test_connection()
        except Exception as error:
            return False, tracebacks.message(error)
        return works, masking.masked(str(message))

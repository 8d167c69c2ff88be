"""Variables, and the accessors through which templates read Variables and connections."""

import json
from typing import Any

from turnout.core.task_requests import GetVariable, SetVariable
from turnout.sdk.exceptions import AirflowNotFoundException, VariableNotFound
from turnout.sdk.models.base import Column, Model
from turnout.sdk.runtime import client, secrets
from turnout.sdk.states import NOTSET
from turnout.secrets import masking


def _stored_value(variable: "Variable") -> str | None:
    text: str | None = client.request(GetVariable(variable.key), str | None) if variable.key else None
    masking.mask_stored(text or "", variable.key or "")
    return text


_LONGEST_KEY = 250


class Variable(Model):
    __tablename__ = "variable"
    _key = ("key",)

    id = Column[int](int)
    key = Column[str](str)
    val = Column[str | None](str, _stored_value, secret=True)
    description = Column[str | None](str)
    is_encrypted = Column[bool](bool)

    def __init__(self, key: str | None = None, val: str | None = None, description: str | None = None) -> None:
        """Makes a Variable that is stored only when it is added to a session."""
        super().__init__(key=key, val=val, description=description)

    def get_val(self) -> str | None:
        return self.val

    def set_val(self, value: str | None) -> None:
        self.val = value

    @classmethod
    def get(cls, key: str, default: Any = NOTSET, deserialize_json: bool = False, *, default_var: Any = NOTSET) -> Any:
        text = secrets.find_variable(key)
        if text is not None:
            return json.loads(text) if deserialize_json else text
        if default is NOTSET and default_var is NOTSET:
            raise VariableNotFound(f"Variable {key} does not exist")
        return default_var if default is NOTSET else default

    @classmethod
    def set(
        cls, key: str, value: Any, description: str | None = None, serialize_json: bool = False, session: object = None
    ) -> None:
        if len(str(key)) > _LONGEST_KEY:
            raise ValueError(f"A Variable's key may have {_LONGEST_KEY} characters, and this one has {len(key):,}.")
        text = json.dumps(value, indent=2) if serialize_json else str(value)
        masking.mask_stored(text, key)
        client.send(SetVariable(key, text, description))

    @classmethod
    def update(cls, key: str, value: Any, serialize_json: bool = False, session: object = None) -> None:
        cls.get(key)
        cls.set(key, value, serialize_json=serialize_json)

    @classmethod
    def setdefault(cls, key: str, default: Any, description: str | None = None, deserialize_json: bool = False) -> Any:
        try:
            return cls.get(key, deserialize_json=deserialize_json)
        except VariableNotFound:
            cls.set(key, default, description, serialize_json=deserialize_json)
            return default

    @classmethod
    def delete(cls, key: str, session: object = None) -> None:
        client.send(SetVariable(key, None))


class VariableAccessor:
    """`var.value` and `var.json` in templates."""

    def __init__(self, *, deserialize_json: bool) -> None:
        self._deserialize_json = deserialize_json

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__"):
            raise AttributeError(key)
        return self.get(key)

    def get(self, key: str, default: Any = NOTSET) -> Any:
        return Variable.get(key, default, self._deserialize_json)


class ConnectionAccessor:
    """`conn` in templates."""

    def __getattr__(self, conn_id: str) -> Any:
        if conn_id.startswith("__"):
            raise AttributeError(conn_id)
        return self.get(conn_id)

    def get(self, conn_id: str, default_conn: Any = NOTSET) -> Any:
        from turnout.sdk.runtime.connection import Connection

        try:
            return Connection.get(conn_id)
        except AirflowNotFoundException:
            if default_conn is NOTSET:
                raise
            return default_conn

"""Connections. A password or a sensitive extra is never given back."""

from functools import partial
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import BaseModel, Field

from turnout.core.errors import UserError
from turnout.operations.admin import connections
from turnout.secrets.connections import ConnectionRecord
from turnout.store import connections as stored
from turnout.store.db.database import Database
from turnout.web.api.common import Body, Names, Paging, Pattern, Seen, masked_by, router_for, set_etag
from turnout.web.app_state import Db
from turnout.web.auth.access import AsOp

router = router_for("Connections")

ONE = "/connections/{connection_id:path}"


class Connection(BaseModel):
    connection_id: str
    conn_type: str
    description: str | None = None
    host: str | None = None
    login: str | None = None
    # Pydantic's models have a method of this name.
    schema_: str | None = Field(None, alias="schema")
    port: int | None = None
    password: str | None = None
    extra: str | None = Field(None, description="A JSON object, as text.")


class NewConnection(Body, Connection):
    port: int | None = Field(None, ge=0, le=65535)
    team_name: None = None


class Connections(BaseModel):
    connections: list[Connection]
    total_entries: int


class ConnectionFilters(Paging):
    connection_id_pattern: Pattern = None
    connection_id_prefix_pattern: Pattern = None


@router.get("/connections")
def list_connections(actor: AsOp, db: Db, wanted: Annotated[ConnectionFilters, Query()]) -> Connections:
    def field_of(name: str, conn_id: str) -> object:
        return getattr(connections.get(db, conn_id), name)

    types = stored.types(db)
    ids = [conn_id for conn_id in types if wanted.admits(connection_id=conn_id)]
    keys: dict[str, Any] = {"connection_id": str, "conn_id": str, "conn_type": types.get, "id": stored.numbers(db).get}
    page = wanted.of(ids, keys | {name: partial(field_of, name) for name in ("description", "host", "port")})
    return Connections(connections=[shown(db, each) for each in page], total_entries=len(ids))


@router.post("/connections", status_code=201)
def add_connection(actor: AsOp, db: Db, body: NewConnection) -> Connection:
    connections.add(actor, db, ConnectionRecord(body.connection_id, **_stored_fields(body.model_dump(by_alias=True))))
    return shown(db, body.connection_id)


@router.get(ONE)
def get_connection(actor: AsOp, db: Db, connection_id: str, reply: Response) -> Connection:
    set_etag(reply, stored.stamp(db, connection_id))
    return shown(db, connection_id)


@router.patch(ONE)
def change_connection(
    actor: AsOp, db: Db, connection_id: str, body: NewConnection, seen: Seen, reply: Response, update_mask: Names = None
) -> Connection:
    """Fields that are left out stay as they are, and so does a secret that is sent back as `***`."""
    if body.connection_id != connection_id:
        raise UserError(f"The body has the id {body.connection_id!r}, and the address {connection_id!r}.")
    connections.edit(actor, db, connection_id, _stored_fields(masked_by(update_mask, body)), seen)
    return get_connection(actor, db, connection_id, reply)


@router.delete(ONE, status_code=204)
def delete_connection(actor: AsOp, db: Db, connection_id: str, seen: Seen) -> None:
    connections.delete(actor, db, connection_id, seen)


def shown(db: Database, conn_id: str) -> Connection:
    return Connection(connection_id=conn_id, **connections.redacted(connections.get(db, conn_id)).fields())


def _stored_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in ConnectionRecord.__struct_fields__}

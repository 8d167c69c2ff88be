"""Variables, connections and pools."""

from typing import Annotated

from fastapi import Query, Response

from turnout.operations.admin import variables as operations
from turnout.secrets.files import VariableRecord
from turnout.web.api import connections, pools, variables
from turnout.web.api.common import Body, Index, Seen, masked_by
from turnout.web.api_v1.common import Json, Masked, OrderedPage, picked, router_for
from turnout.web.app_state import Db
from turnout.web.auth.access import AsOp

router = router_for()

_OF_VARIABLE = "key value description"

_Listing = Annotated[OrderedPage, Query()]
_Masking = Annotated[Masked, Query()]


class Variable(Body):
    key: str
    value: str
    description: str | None = None


class ConnectionChange(connections.NewConnection):
    connection_id: str = ""
    conn_type: str = ""


class PoolChange(Body):
    name: str | None = None
    slots: Index | None = None
    description: str | None = None
    include_deferred: bool | None = None


@router.get("/variables")
def list_variables(actor: AsOp, db: Db, wanted: _Listing) -> Json:
    found = variables.list_variables(actor, db, wanted.as_v2(variables.VariableFilters))
    return {"variables": [picked(each, _OF_VARIABLE) for each in found.variables], "total_entries": found.total_entries}


@router.post("/variables")
def set_variable(actor: AsOp, db: Db, body: Variable) -> Json:
    """Unlike in /api/v2, it replaces a Variable that exists."""
    operations.put(actor, db, [VariableRecord(body.key, body.value, body.description)])
    return picked(variables.shown(db, body.key), _OF_VARIABLE)


@router.get(variables.ONE)
def get_variable(actor: AsOp, db: Db, key: str, reply: Response) -> Json:
    return picked(variables.get_variable(actor, db, key, reply), _OF_VARIABLE)


@router.patch(variables.ONE)
def change_variable(
    actor: AsOp, db: Db, key: str, body: Variable, seen: Seen, reply: Response, wanted: _Masking
) -> Json:
    change = variables.NewVariable(**body.model_dump(exclude_unset=True))
    return picked(variables.change_variable(actor, db, key, change, seen, reply, wanted.for_body(body)), _OF_VARIABLE)


@router.get("/connections")
def list_connections(actor: AsOp, db: Db, wanted: _Listing) -> Json:
    found = connections.list_connections(actor, db, wanted.as_v2(connections.ConnectionFilters))
    listed = [_connection(each, "extra") for each in found.connections]
    return {"connections": listed, "total_entries": found.total_entries}


@router.post("/connections")
def add_connection(actor: AsOp, db: Db, body: connections.NewConnection) -> Json:
    return _connection(connections.add_connection(actor, db, body))


@router.get(connections.ONE)
def get_connection(actor: AsOp, db: Db, connection_id: str, reply: Response) -> Json:
    return _connection(connections.get_connection(actor, db, connection_id, reply))


@router.patch(connections.ONE)
def change_connection(
    actor: AsOp, db: Db, connection_id: str, body: ConnectionChange, seen: Seen, reply: Response, wanted: _Masking
) -> Json:
    change, mask = body.model_copy(update={"connection_id": body.connection_id or connection_id}), wanted.for_body(body)
    return _connection(connections.change_connection(actor, db, connection_id, change, seen, reply, mask))


@router.get("/pools")
def list_pools(db: Db, wanted: _Listing) -> pools.Pools:
    return pools.list_pools(db, wanted.as_v2(pools.PoolFilters))


@router.patch(pools.ONE)
def change_pool(
    actor: AsOp, db: Db, name: str, body: PoolChange, seen: Seen, reply: Response, wanted: _Masking
) -> pools.Pool:
    changes = masked_by(wanted.for_body(body), body)
    return pools.change_pool(actor, db, name, pools.PoolChange(pool=changes.pop("name", None), **changes), seen, reply)


# These take and give the same as in /api/v2.
router.add_api_route("/pools", pools.add_pool, methods=["POST"])
router.add_api_route(pools.ONE, pools.get_pool)
router.add_api_route(pools.ONE, pools.delete_pool, methods=["DELETE"], status_code=204)
router.add_api_route(variables.ONE, variables.delete_variable, methods=["DELETE"], status_code=204)
router.add_api_route(connections.ONE, connections.delete_connection, methods=["DELETE"], status_code=204)


def _connection(connection: connections.Connection, *without: str) -> Json:
    return connection.model_dump(by_alias=True, exclude={"password", *without})

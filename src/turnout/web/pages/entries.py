"""The pages of Variables, connections, pools and the audit log. Their forms call the routes of the REST API."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from fastapi import Request, Response
from pydantic import BaseModel, ValidationError

from turnout.core.errors import UserError
from turnout.operations.actor import Actor, UserRole
from turnout.store import connections as stored_connections
from turnout.store import pools as stored_pools
from turnout.store import users
from turnout.store import variables as stored_variables
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.web.api import connections, pools, variables
from turnout.web.app_state import Db
from turnout.web.auth import access
from turnout.web.auth.access import AsAdmin, AsOp, AsViewer
from turnout.web.pages.render import Form, Number, page, page_router, redirect

router = page_router()

_ROWS = 50


class FormField(NamedTuple):
    name: str
    label: str
    input: Literal["text", "lines", "number", "password", "checkbox"] = "text"
    is_required: bool = False
    is_listed: bool = True


class EntryKind(NamedTuple):
    """How to list and edit Variables, connections or pools. The first of `fields` is an entry's name."""

    path: str
    noun: str
    readers: UserRole
    fields: tuple[FormField, ...]
    names: Callable[[Database], list[str]]
    get: Callable[[Actor, Database, str], BaseModel]
    add: Callable[[Actor, Database, dict[str, Any]], object]
    change: Callable[[Actor, Database, str, dict[str, Any]], object]
    delete: Callable[[Actor, Database, str], None]


_KINDS = (
    EntryKind(
        "/variables",
        "Variable",
        UserRole.OP,
        (
            FormField("key", "Key", is_required=True),
            FormField("value", "Value", "lines"),
            FormField("description", "Description"),
        ),
        stored_variables.keys,
        variables.get_variable,
        lambda actor, db, given: variables.add_variable(actor, db, variables.NewVariable(**given)),
        lambda actor, db, key, given: variables.change_variable(actor, db, key, variables.NewVariable(**given)),
        variables.delete_variable,
    ),
    EntryKind(
        "/connections",
        "connection",
        UserRole.OP,
        (
            FormField("connection_id", "Id", is_required=True),
            FormField("conn_type", "Type", is_required=True),
            FormField("host", "Host"),
            FormField("port", "Port", "number"),
            FormField("schema", "Schema"),
            FormField("login", "Login"),
            FormField("password", "Password", "password", is_listed=False),
            FormField("extra", "Extra, as JSON", "lines", is_listed=False),
            FormField("description", "Description"),
        ),
        lambda db: list(stored_connections.types(db)),
        connections.get_connection,
        lambda actor, db, given: connections.add_connection(actor, db, _connection(given)),
        lambda actor, db, name, given: connections.change_connection(actor, db, name, _connection(given)),
        connections.delete_connection,
    ),
    EntryKind(
        "/pools",
        "pool",
        UserRole.VIEWER,
        (
            FormField("name", "Name", is_required=True),
            FormField("slots", "Slots", "number", is_required=True),
            FormField("description", "Description"),
            FormField("include_deferred", "Deferred tasks hold slots", "checkbox", is_listed=False),
        ),
        lambda db: list(stored_pools.by_name(db)),
        lambda _, db, name: pools.get_pool(db, name),
        lambda actor, db, given: pools.add_pool(actor, db, pools.NewPool(**given)),
        lambda actor, db, name, given: pools.change_pool(actor, db, name, _pool_change(given)),
        pools.delete_pool,
    ),
)


@router.get("/activity")
def activity(request: Request, actor: AsAdmin, db: Db, before: Number = 0) -> Response:
    found = users.latest_actions(db, before or None, _ROWS + 1)
    return page(request, "activity.html", actions=found[:_ROWS], has_older=len(found) > _ROWS)


def _connection(given: dict[str, Any]) -> connections.NewConnection:
    return connections.NewConnection.model_validate({name: value or None for name, value in given.items()})


def _pool_change(given: dict[str, Any]) -> pools.PoolChange:
    return pools.PoolChange(**{name: value for name, value in given.items() if name != "name"})


def _show(request: Request, actor: Actor, db: Database, kind: EntryKind, q: str, start: int, **form: Any) -> Response:
    def entry(name: str) -> dict[str, Any]:
        try:
            return kind.get(actor, db, name).model_dump(by_alias=True)
        except DatabaseUnavailable:
            raise
        except UserError as unreadable:
            # An entry whose encryption key is lost must not hide the others, and can still be deleted.
            return {kind.fields[0].name: name, "description": str(unreadable)}

    names = [name for name in kind.names(db) if q.casefold() in name.casefold()]
    if form["edit"] and not form["error"]:
        form["given"] = entry(form["edit"])
    rows, paging = [entry(name) for name in names[start : start + _ROWS]], (start, _ROWS, len(names))
    status = 400 if form["error"] else 200
    return page(request, "entries.html", status=status, kind=kind, rows=rows, paging=paging, q=q, **form)


def _add_routes(kind: EntryKind) -> None:
    @router.get(kind.path)
    def show(request: Request, actor: AsViewer, db: Db, q: str = "", edit: str = "", start: Number = 0) -> Response:
        access.require(actor, kind.readers)
        return _show(request, actor, db, kind, q, start, edit=edit, given={}, error=None)

    @router.post(kind.path)
    def save(request: Request, actor: AsOp, db: Db, form: Form) -> Response:
        edit = form.get("edit", "")
        given = {
            field.name: field.name in form if field.input == "checkbox" else form.get(field.name, "")
            for field in kind.fields
        }
        try:
            if "delete" in form:
                kind.delete(actor, db, edit)
            elif edit:
                kind.change(actor, db, edit, given)
            else:
                kind.add(actor, db, given)
        except DatabaseUnavailable:
            raise
        except UserError as rejected:
            error = str(rejected)
        except ValidationError as invalid:
            error = " ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in invalid.errors())
        else:
            return redirect(kind.path)
        return _show(request, actor, db, kind, "", 0, edit=edit, given=given, error=error)


for _kind in _KINDS:
    _add_routes(_kind)

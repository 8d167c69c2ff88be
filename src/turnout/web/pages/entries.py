"""The pages of Variables, connections and pools. Their forms use the bodies of the REST API."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from fastapi import Request, Response
from msgspec.structs import asdict
from pydantic import BaseModel, ValidationError

from turnout.core.errors import Conflict, NotFound, UserError
from turnout.operations import repeats
from turnout.operations.actor import Actor, UserRole
from turnout.operations.admin import connections as connection_operations
from turnout.operations.admin import pools as pool_operations
from turnout.operations.admin import variables as variable_operations
from turnout.store import connections as stored_connections
from turnout.store import pools as stored_pools
from turnout.store import variables as stored_variables
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.web.api import connections, pools, variables
from turnout.web.app_state import Db
from turnout.web.auth import access
from turnout.web.auth.access import AsOp, AsViewer
from turnout.web.pages import entry_form, links
from turnout.web.pages.across import pool_use
from turnout.web.pages.entry_form import FormField
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Form, Number, page, page_router, redirect

router = page_router()

_ROWS = 50


class EntryKind(NamedTuple):
    """How to list and edit Variables, connections or pools. The first of `fields` is an entry's name."""

    path: str
    noun: str
    readers: UserRole
    fields: tuple[FormField, ...]
    names: Callable[[Database], list[str]]
    stamp: Callable[[Database, str], str]
    shown: Callable[[Database, str], BaseModel]
    # The body of the route that adds one. It checks and converts the text of a form.
    body: type[BaseModel]
    add: Callable[[Actor, Database, Any], object]
    edit: Callable[[Actor, Database, str, Mapping[str, Any], str | None], None]
    delete: Callable[[Actor, Database, str, str | None], None]
    # What an empty box stands for.
    blank: str | None = ""
    # What else the page shows, given the names that it lists and its search.
    extras: Callable[[Database, Collection[str], str], dict[str, Any]] = lambda db, names, q: {}
    warning_on_deletion: Callable[[Database, str], str | None] = lambda db, name: None


class InUse(UserError):
    """The user may delete the entry all the same."""


_KINDS = (
    EntryKind(
        "/variables",
        "Variable",
        UserRole.OP,
        (
            FormField("key", "Key", is_required=True),
            FormField("value", "Value", "lines", may_be_secret=True),
            FormField("description", "Description"),
        ),
        stored_variables.keys,
        stored_variables.stamp,
        variables.shown,
        variables.NewVariable,
        variables.add_variable,
        variable_operations.edit,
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
            FormField("password", "Password", "password", is_listed=False, may_be_secret=True),
            FormField("extra", "Extra, as JSON", "lines", is_listed=False),
            FormField("description", "Description"),
        ),
        lambda db: list(stored_connections.types(db)),
        stored_connections.stamp,
        connections.shown,
        connections.NewConnection,
        connections.add_connection,
        connection_operations.edit,
        connections.delete_connection,
        blank=None,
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
        pool_operations.stamp,
        lambda db, name: pools.NewPool(**asdict(pool_operations.get(db, name))),
        pools.NewPool,
        pools.add_pool,
        pool_operations.edit,
        pools.delete_pool,
        extras=pool_use.of,
        warning_on_deletion=pool_operations.warning_on_deletion,
    ),
)


def _entry(db: Database, kind: EntryKind, name: str) -> dict[str, Any]:
    try:
        return kind.shown(db, name).model_dump(by_alias=True)
    except DatabaseUnavailable:
        raise
    except UserError as unreadable:
        # An entry whose encryption key is lost must not hide the others, and can still be deleted.
        return {kind.fields[0].name: name, "description": str(unreadable)}


def _show(
    request: Request,
    db: Database,
    kind: EntryKind,
    edit: str,
    *,
    q: str = "",
    start: int = 0,
    done: str | None = None,
    form: Mapping[str, str] | None = None,
    error: UserError | None = None,
) -> Response:
    """A `form` that comes back with an `error` shows the user's changes on top of the entry as it is now."""
    names = kind.names(db)
    if edit and edit not in names:
        # The boxes are kept, so that saving adds it again.
        edit, error = "", error or NotFound(f"There is no {kind.noun} {edit}.")
        form = {name: text for name, text in (form or {}).items() if not name.startswith("was.")}
    # The user has not yet been told of a change by someone else, unless that is the error.
    seen = form.get("stamp") if form and not isinstance(error, Conflict) else None
    stamp = edit and (seen or kind.stamp(db, edit))
    found = [name for name in names if q.casefold() in name.casefold()]
    listed = found[start : start + _ROWS]
    return page(
        request,
        "entries.html",
        status=409 if isinstance(error, Conflict | InUse) else 400 if error else 200,
        kind=kind,
        rows=[_entry(db, kind, name) for name in listed],
        paging=(start, _ROWS, len(found)),
        q=q,
        edit=edit,
        stamp=stamp,
        boxes=entry_form.boxes(kind.fields, _entry(db, kind, edit) if edit else {}, form),
        error=error and str(error),
        is_conflict=isinstance(error, Conflict),
        is_in_use=isinstance(error, InUse),
        done=done,
        **kind.extras(db, listed, q),
    )


def _save(actor: Actor, db: Database, kind: EntryKind, form: Mapping[str, str]) -> str:
    edit, seen = form.get("edit", ""), form.get("stamp") or None
    if "delete" in form:
        if form["delete"] != "anyway" and (warning := kind.warning_on_deletion(db, edit)):
            raise InUse(warning)
        kind.delete(actor, db, edit, seen)
        return edit
    entry = kind.shown(db, edit).model_dump(by_alias=True) if edit else {}
    typed = entry_form.changes(kind.fields[bool(edit) :], entry, form)
    given = {}
    for field in kind.fields:
        text = typed.get(field.name, entry.get(field.name))
        given[field.name] = bool(text) if field.input == "checkbox" else kind.blank if text in ("", None) else text
    key = kind.fields[0].name
    # Spaces around a name come from pasting it. An entry that has them already keeps its name.
    given[key] = edit or str(given[key] or "").strip()
    try:
        body = kind.body.model_validate(given)
    except ValidationError as invalid:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in invalid.errors())
        raise UserError(" ".join(problems)) from None
    if edit:
        fields = body.model_dump(by_alias=True)
        kind.edit(actor, db, edit, {name: fields[name] for name in typed}, seen)
    else:
        kind.add(actor, db, body)
    return str(given[key])


def _add_routes(kind: EntryKind) -> None:
    @router.get(kind.path, dependencies=LIVE)
    def show(
        request: Request,
        actor: AsViewer,
        db: Db,
        q: str = "",
        edit: str = "",
        start: Number = 0,
        saved: str = "",
        deleted: bool = False,
    ) -> Response:
        access.require(actor, kind.readers)
        done = f"The {kind.noun} was deleted." if deleted else None
        if saved and saved in kind.names(db):
            done = f"The {kind.noun} {saved} was saved."
        return _show(request, db, kind, edit, q=q, start=start, done=done)

    @router.post(kind.path)
    def save(request: Request, actor: AsOp, db: Db, form: Form) -> Response:
        try:
            name = repeats.once(actor, db, form.get("once"), (kind.path, form), lambda: _save(actor, db, kind, form))
        except DatabaseUnavailable:
            raise
        except UserError as error:
            return _show(request, db, kind, form.get("edit", ""), form=form, error=error)
        return redirect(links.to(kind.path, deleted="true") if "delete" in form else links.to(kind.path, saved=name))


for _kind in _KINDS:
    _add_routes(_kind)

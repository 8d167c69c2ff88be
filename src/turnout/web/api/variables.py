"""Variables. A sensitive value is never given back."""

import json
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import BaseModel, Field

from turnout.core.errors import NotFound, UserError
from turnout.operations.admin import variables
from turnout.secrets.files import VariableRecord
from turnout.store import variables as stored
from turnout.store.db.database import Database
from turnout.web.api.common import Body, Names, Paging, Pattern, Seen, masked_by, router_for, set_etag
from turnout.web.app_state import Db
from turnout.web.auth.access import AsOp

router = router_for("Variables")

ONE = "/variables/{key:path}"


class NewVariable(Body):
    key: str
    value: Any = Field(description="What is not text is stored as JSON.")
    description: str | None = None
    team_name: None = None


class Variable(BaseModel):
    key: str
    value: str
    description: str | None
    is_encrypted: bool = True


class Variables(BaseModel):
    variables: list[Variable]
    total_entries: int


class VariableFilters(Paging):
    variable_key_pattern: Pattern = None
    variable_key_prefix_pattern: Pattern = None


@router.get("/variables")
def list_variables(actor: AsOp, db: Db, wanted: Annotated[VariableFilters, Query()]) -> Variables:
    keys = [key for key in stored.keys(db) if wanted.admits(variable_key=key)]
    page = wanted.of(keys, {"key": str, "id": str, "description": lambda key: shown(db, key).description})
    return Variables(variables=[shown(db, key) for key in page], total_entries=len(keys))


@router.post("/variables", status_code=201)
def add_variable(actor: AsOp, db: Db, body: NewVariable) -> Variable:
    variables.put(actor, db, [VariableRecord(body.key, _as_text(body.value), body.description)], "fail")
    return shown(db, body.key)


@router.get(ONE)
def get_variable(actor: AsOp, db: Db, key: str, reply: Response) -> Variable:
    set_etag(reply, stored.stamp(db, key))
    return shown(db, key)


@router.patch(ONE)
def change_variable(
    actor: AsOp, db: Db, key: str, body: NewVariable, seen: Seen, reply: Response, update_mask: Names = None
) -> Variable:
    """Where the value still has `***`, the secret stays."""
    if body.key != key:
        raise UserError(f"The body has the key {body.key!r}, and the address {key!r}. A Variable cannot be renamed.")
    changes = masked_by(update_mask, body)
    if "value" in changes:
        changes["value"] = _as_text(changes["value"])
    variables.edit(actor, db, key, changes, seen)
    return get_variable(actor, db, key, reply)


@router.delete(ONE, status_code=204)
def delete_variable(actor: AsOp, db: Db, key: str, seen: Seen) -> None:
    if not variables.delete(actor, db, key, seen):
        raise NotFound(f"Variable {key} does not exist.")


def shown(db: Database, key: str) -> Variable:
    return Variable(**variables.redacted(variables.get(db, key))._asdict())


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)

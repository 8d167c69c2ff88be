"""Variables. A sensitive value is never given back."""

import json
from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, Field

from turnout.core.errors import NotFound, UserError
from turnout.operations.admin import variables
from turnout.secrets.files import VariableRecord
from turnout.store import variables as stored
from turnout.web.api.common import Body, Names, Paging, Pattern, masked_by, router_for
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
    page = wanted.of(keys, {"key": str, "id": str, "description": lambda key: get_variable(actor, db, key).description})
    return Variables(variables=[get_variable(actor, db, key) for key in page], total_entries=len(keys))


@router.post("/variables", status_code=201)
def add_variable(actor: AsOp, db: Db, body: NewVariable) -> Variable:
    variables.put(actor, db, [VariableRecord(body.key, _as_text(body.value), body.description)], "fail")
    return get_variable(actor, db, body.key)


@router.get(ONE)
def get_variable(actor: AsOp, db: Db, key: str) -> Variable:
    return Variable(**variables.redacted(variables.get(db, key))._asdict())


@router.patch(ONE)
def change_variable(actor: AsOp, db: Db, key: str, body: NewVariable, update_mask: Names = None) -> Variable:
    """Where the value still has `***`, the secret stays."""
    if body.key != key:
        raise UserError(f"The body has the key {body.key!r}, and the address {key!r}. A Variable cannot be renamed.")
    fields = variables.get(db, key)._asdict() | masked_by(update_mask, body)
    variables.edit(actor, db, VariableRecord(key, _as_text(fields["value"]), fields["description"]))
    return get_variable(actor, db, key)


@router.delete(ONE, status_code=204)
def delete_variable(actor: AsOp, db: Db, key: str) -> None:
    if not variables.delete(actor, db, key):
        raise NotFound(f"Variable {key} does not exist.")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)

"""Listing and changing the Variables in the database. Each change is atomic."""

import json
from collections.abc import Collection, Mapping
from typing import Any, Literal

from turnout.core import errors
from turnout.core.errors import did_you_mean, listing
from turnout.core.task_requests import SetVariable
from turnout.core.values import MASK
from turnout.operations.actor import Actor
from turnout.operations.admin import differences, names
from turnout.secrets import edits, redaction
from turnout.secrets.files import VariableRecord
from turnout.store import stamps, variables
from turnout.store.db.database import Database

IfExists = Literal["overwrite", "skip", "fail"]


def everything(db: Database) -> list[VariableRecord]:
    return [record for key in variables.keys(db) if (record := variables.find(db, key))]


def get(db: Database, key: str) -> VariableRecord:
    if not (record := variables.find(db, key)):
        raise errors.NotFound(f"Variable {key} does not exist.{did_you_mean(key, variables.keys(db))}")
    return record


def redacted(record: VariableRecord) -> VariableRecord:
    return record._replace(value=redaction.redact_stored(record.value, record.key))


def put(
    actor: Actor, db: Database, records: Collection[VariableRecord], if_exists: IfExists = "overwrite"
) -> list[str]:
    """Returns the keys that were skipped. A description of None keeps the stored description."""
    for record in records:
        _check(record)
    with db.transaction():
        existing = set(variables.keys(db))
        taken = set() if if_exists == "overwrite" else {record.key for record in records} & existing
        if taken and if_exists == "fail":
            raise errors.AlreadyExists(
                f"Nothing was changed, because these Variables exist: {listing(sorted(taken), most=20)}."
            )
        for record in records:
            if record.key not in taken:
                if MASK in record.value:
                    edits.refuse_masks(
                        record.value, record.key, variables.get(db, record.key), f"The Variable {record.key}"
                    )
                _write(actor, db, SetVariable(*record), "changed" if record.key in existing else "added")
    return sorted(taken)


def edit(actor: Actor, db: Database, key: str, changes: Mapping[str, Any], seen: str | None = None) -> None:
    """Changes `value` or `description` of a Variable that was shown redacted. `seen` is its stamp from then."""
    with db.transaction():
        stored = get(db, key)
        stamps.require(seen, variables.stamp(db, key), f"The Variable {key}")
        shown = redacted(stored).value
        value = edits.restored(changes.get("value", shown), shown, stored.value, f"The Variable {key}")
        put(actor, db, [VariableRecord(key, value, changes.get("description"))])


def delete(actor: Actor, db: Database, key: str, seen: str | None = None) -> bool:
    """Returns whether the Variable existed."""
    with db.transaction():
        existed = key in variables.keys(db)
        if existed:
            stamps.require(seen, variables.stamp(db, key), f"The Variable {key}")
            _write(actor, db, SetVariable(key, None), "deleted")
    return existed


def _write(actor: Actor, db: Database, change: SetVariable, verb: str) -> None:
    old = differences.readable(lambda: variables.find(db, change.key))
    variables.put(db, change)
    new = variables.find(db, change.key)
    details = differences.between(
        old, new, lambda each: {"value": each.value, "description": each.description}, redacted
    )
    actor.audit(db, f"{verb} the Variable {change.key}", details=details, encrypts=True)


def exported(records: Collection[VariableRecord]) -> str:
    return json.dumps({record.key: _entry(record) for record in records}, indent=4)


def _entry(record: VariableRecord) -> Any:
    """A JSON value is exported as JSON, unless importing it would change its text, as with 1.10 or "quoted"."""
    try:
        value = json.loads(record.value)
    except ValueError:
        value = record.value
    if isinstance(value, str) or not (isinstance(value, dict | list) or json.dumps(value) == record.value):
        value = record.value
    needs_wrapping = record.description or (isinstance(value, dict) and "value" in value)
    return {"value": value, "description": record.description} if needs_wrapping else value


def _check(record: VariableRecord) -> None:
    names.check(record.key, "Variable")
    names.check_texts(record, f"The Variable {record.key}")

"""Listing and changing the connections in the database. Each change is atomic."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from msgspec import structs

from turnout.core import errors
from turnout.core.errors import UserError, did_you_mean
from turnout.core.values import MASK
from turnout.operations.actor import Actor
from turnout.operations.admin import differences, names
from turnout.secrets import edits, redaction
from turnout.secrets.connections import ConnectionRecord, json_object, to_uri
from turnout.store import connections, stamps
from turnout.store.db.database import Database

_ID = re.compile(r"[\w.#!()/:\\-]{1,250}")
_WITH_SECRETS = ("password", "extra", "host")


def everything(db: Database) -> list[ConnectionRecord]:
    return [record for conn_id in connections.types(db) if (record := connections.get(db, conn_id))]


def get(db: Database, conn_id: str) -> ConnectionRecord:
    if not (record := connections.get(db, conn_id)):
        raise _missing(db, conn_id)
    return record


def redacted(record: ConnectionRecord) -> ConnectionRecord:
    host, extra = (text and redaction.redact_stored(text) for text in (record.host, record.extra))
    return structs.replace(record, host=host, password=record.password and MASK, extra=extra)


def add(actor: Actor, db: Database, record: ConnectionRecord) -> None:
    if put(actor, db, [record], overwrite=False):
        raise errors.AlreadyExists(f"A connection with `conn_id`={record.conn_id} already exists.")


def put(actor: Actor, db: Database, records: Collection[ConnectionRecord], *, overwrite: bool) -> set[str]:
    """Returns the ids that were skipped."""
    for record in records:
        _check(record)
    with db.transaction():
        existing = connections.types(db).keys()
        taken = set() if overwrite else {record.conn_id for record in records} & existing
        for record in records:
            if record.conn_id not in taken:
                _refuse_masks(db, record)
                _write(actor, db, record.conn_id, record, "changed" if record.conn_id in existing else "added")
    return taken


def edit(actor: Actor, db: Database, conn_id: str, changes: Mapping[str, Any], seen: str | None = None) -> None:
    """Changes some fields of a connection that was shown redacted. `seen` is its stamp from then."""
    with db.transaction():
        stored, fields = get(db, conn_id), dict(changes)
        stamps.require(seen, connections.stamp(db, conn_id), f"The connection {conn_id}")
        for name in _WITH_SECRETS:
            if fields.get(name) and (text := getattr(stored, name)):
                shown = getattr(redacted(stored), name)
                fields[name] = edits.restored(fields[name], shown, text, f"The {name} of the connection {conn_id}")
        put(actor, db, [structs.replace(stored, **fields)], overwrite=True)


def delete(actor: Actor, db: Database, conn_id: str, seen: str | None = None) -> None:
    with db.transaction():
        if conn_id not in connections.types(db):
            raise _missing(db, conn_id)
        stamps.require(seen, connections.stamp(db, conn_id), f"The connection {conn_id}")
        _write(actor, db, conn_id, None, "deleted")


def _write(actor: Actor, db: Database, conn_id: str, new: ConnectionRecord | None, verb: str) -> None:
    old = differences.readable(lambda: connections.get(db, conn_id))
    if new:
        connections.put(db, new)
    else:
        connections.delete(db, conn_id)
    details = differences.between(old, new, _settings_of, redacted)
    actor.audit(
        db,
        f"{verb} the connection {conn_id}",
        details=details,
        encrypts=any(each and each.extra for each in (old, new)),
    )


def _settings_of(record: ConnectionRecord) -> dict[str, Any]:
    return {name: value for name, value in structs.asdict(record).items() if name != "conn_id"}


def exported(records: Collection[ConnectionRecord], file_format: str, *, as_uris: bool = True) -> str:
    """`as_uris` applies to the format env, where each line holds either a URI or JSON."""
    if file_format == "env":
        return "\n".join(f"{each.conn_id}={to_uri(each) if as_uris else json.dumps(each.fields())}" for each in records)
    entries = {record.conn_id: record.fields() for record in records}
    if file_format == "json":
        return json.dumps(entries, indent=2)
    import yaml

    return yaml.safe_dump(entries).rstrip("\n")


def _missing(db: Database, conn_id: str) -> errors.NotFound:
    hint = did_you_mean(conn_id, connections.types(db))
    return errors.NotFound(f"Did not find a connection with `conn_id`={conn_id}.{hint}")


def _refuse_masks(db: Database, record: ConnectionRecord) -> None:
    for name in _WITH_SECRETS:
        if MASK in (text := getattr(record, name) or ""):
            before = getattr(connections.get(db, record.conn_id), name, None)
            edits.refuse_masks(text, name, before, f"The {name} of the connection {record.conn_id}")


def _check(record: ConnectionRecord) -> None:
    if not _ID.fullmatch(record.conn_id):
        raise UserError(
            f"{record.conn_id[:250]!r} cannot be the id of a connection. Use 1 to 250 letters, digits, dashes, dots "
            "and underscores."
        )
    if not record.conn_type:
        raise UserError(f"The connection {record.conn_id} has no conn_type. Give it one, such as postgres or http.")
    names.check_texts(structs.astuple(record), f"The connection {record.conn_id}")
    if record.extra:
        json_object(record.extra, f"The extra of the connection {record.conn_id}")

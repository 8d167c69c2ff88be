"""Reading rendered fields and the names of map indexes. WriteBatch writes them, with the end of their try."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import select

from turnout.core.states import TaskKey
from turnout.store.db.database import Database
from turnout.store.tables import index_names, rendered_fields


class Fields(NamedTuple):
    try_number: int
    values: dict[str, Any]


def fields(db: Database, run: int, key: TaskKey) -> Fields | None:
    """Those of the last try that has reported any."""
    row = rendered_fields.c
    is_it = row.run == run, row.task_id == key.task_id, row.map_index == key.map_index
    found = db.execute(select(row.try_number, row.fields).where(*is_it)).first()
    return Fields(found.try_number, json.loads(found.fields)) if found else None


def names(db: Database, run: int, task_ids: Collection[str] | None = None) -> dict[TaskKey, str]:
    query = select(index_names).where(index_names.c.run == run)
    rows = db.execute(query if task_ids is None else query.where(index_names.c.task_id.in_(task_ids)))
    return {TaskKey(row.task_id, row.map_index): row.name for row in rows}

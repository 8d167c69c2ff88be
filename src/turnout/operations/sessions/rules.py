"""Which writes a session may make and, for any other, the way to do it instead."""

from collections.abc import Collection
from typing import NamedTuple

from turnout.core.errors import UserError, listing


class TableRule(NamedTuple):
    advice: str
    # The columns that identify a row.
    key: tuple[str, ...] = ("id",)
    inserts: Collection[str] = ()
    updates: Collection[str] = ()
    deletes: bool = False
    secrets: Collection[str] = ()


_CONNECTION = ("conn_id", "conn_type", "description", "host", "schema", "login", "password", "port", "extra")
_VARIABLE = ("key", "val", "description")
_POOL = ("pool", "slots", "description", "include_deferred")
_TASK_KEY = ("dag_id", "run_id", "task_id", "map_index")
# Code that sets a state usually sets these too. Their values are replaced by the time of the change.
_WITH_STATE = ("start_date", "end_date", "duration", "queued_at", "updated_at")
# An INSERT may name these columns, but their values are derived from the rest of the row.
_DERIVED = ("id", "is_encrypted", "is_extra_encrypted", "dag_run_id", "timestamp", "execution_date", "logical_date")

_ASSETS = "An asset is declared in a DAG file, and updated by a task that has it in `outlets`."
_ASSET_EVENTS = f"{_ASSETS} `turnout db clean` deletes old events."
_QUEUE = "An update waits until the DAG's run takes it. Trigger that run with TriggerDagRunOperator."
WITH_ITS_RUN = "is part of its run, and goes when that is deleted: delete the DagRun, or use `turnout db clean`."

RULES = {
    "connection": TableRule("", ("conn_id",), _CONNECTION, _CONNECTION, True, ("password", "extra")),
    "variable": TableRule("", ("key",), _VARIABLE, _VARIABLE, True, ("val",)),
    "slot_pool": TableRule("", ("pool",), _POOL, _POOL, True),
    "xcom": TableRule("Use ti.xcom_push().", (*_TASK_KEY, "key"), (*_TASK_KEY, "key", "value"), ("value",), True),
    "dag": TableRule(
        "The rest of a DAG comes from its file. `turnout dags delete` deletes its history.",
        ("dag_id",),
        (),
        ("is_paused",),
    ),
    "dag_run": TableRule(
        "Start a run with TriggerDagRunOperator or dag.create_dagrun(), and pass values on with ti.xcom_push().",
        ("dag_id", "run_id"),
        updates=("state", "note"),
        deletes=True,
    ),
    "task_instance": TableRule(
        "Use ti.set_state() or clear_task_instances(). The rest of a task comes from its DAG's file.",
        _TASK_KEY,
        updates=("state", "note"),
        deletes=True,
    ),
    "task_fail": TableRule(f"A failure {WITH_ITS_RUN}", deletes=True),
    "log": TableRule("Write to the task's log with `logging`.", deletes=True),
    "dag_tag": TableRule("Tags come from the DAG's file.", ("dag_id", "name")),
    "import_error": TableRule("An import error goes when its file is mended or removed."),
    "asset": TableRule(_ASSETS),
    "dataset": TableRule(_ASSETS),
    "asset_event": TableRule(_ASSET_EVENTS),
    "dataset_event": TableRule(_ASSET_EVENTS),
    "asset_dag_run_queue": TableRule(_QUEUE, ("asset_id", "target_dag_id")),
    "dataset_dag_run_queue": TableRule(_QUEUE, ("dataset_id", "target_dag_id")),
}


def check_update(table: str, columns: Collection[str]) -> None:
    rule = RULES[table]
    allowed = (*rule.updates, *(_WITH_STATE if "state" in columns else ()))
    if others := [column for column in columns if column not in allowed]:
        may = f" It can change {listing(list(rule.updates), most=9)}." if rule.updates else ""
        raise UserError(f"A session cannot change {listing(others)} in {table}.{may} {rule.advice}".strip())


def check_insert(table: str, columns: Collection[str]) -> None:
    rule = RULES[table]
    if not rule.inserts:
        raise UserError(f"A session cannot add a row to {table}. {rule.advice}")
    if others := [column for column in columns if column not in (*rule.inserts, *_DERIVED)]:
        raise UserError(f"{table} has no column {listing(others)}. It has {listing(list(rule.inserts), most=9)}.")


def check_delete(table: str) -> None:
    if not RULES[table].deletes:
        raise UserError(f"A session cannot delete from {table}. {RULES[table].advice}")

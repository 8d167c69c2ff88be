"""Hides DAGs from every query at once, by putting a filtered view in the place of each table that the query names.

A table with a `dag_id`, a `run` or a `version_id` is filtered by that. Any other looks empty unless it is listed here.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Table

from turnout.store import tables

# They say nothing about a DAG, or are reached only through a version.
SHARED = {
    *(tables.variables, tables.connections, tables.pools, tables.leases),
    *(tables.users, tables.roles, tables.revoked_tokens, tables.answered_requests),
    *(tables.named_tokens, tables.identities),
    *(tables.sources, tables.snapshots, tables.snapshot_files, tables.file_contents),
}
# They are for those who run the installation.
EMPTY = {tables.cursors, tables.imported_entries, tables.imported_events}
# The `source_dag_id` of an asset event that a hidden DAG has made.
HIDDEN_DAG = ""

_HIDDEN_ERROR = "The file does not load. It also defines a DAG that you may not see, so its error is not shown."
_TABLE = re.compile(r"\bturnout_\w+")
_OPENING = re.compile(r"[\s(]*SELECT\b|\s*WITH(?P<recursive> RECURSIVE)?\b")


class Visible(NamedTuple):
    dag_ids: frozenset[str]
    # The sources whose errors and files are shown even if they have none of those DAGs.
    sources: frozenset[str] = frozenset()


def restricted(sql: str, parameters: Sequence[Any], visible: Visible, is_postgres: bool) -> tuple[str, Sequence[Any]]:
    """Returns any statement but a query as it is. SQLite needs the functions `shows_dag` and `shows_source`."""
    if (rewritten := _rewritten(sql, is_postgres)) is None:
        return sql, parameters
    return rewritten, [*map(list, visible), *parameters] if is_postgres else parameters


@lru_cache(maxsize=512)
def _rewritten(sql: str, is_postgres: bool) -> str | None:
    views = _views(is_postgres)
    if not (opening := _OPENING.match(sql)) or not (named := sorted(views.keys() & _TABLE.findall(sql))):
        return None
    rest = _TABLE.sub(lambda name: f"visible_{name[0]}" if name[0] in views else name[0], sql)
    parts = [f"shown_{each}(name) AS MATERIALIZED (SELECT unnest(%s::text[]))" for each in ("dags", "sources")]
    parts = [*parts * is_postgres, f"shown_keys(key) AS ({_asset_keys(_Dialect(is_postgres))})"]
    # Unless they are merged into the query, it cannot use the tables' indexes.
    parts += [f"visible_{name} AS NOT MATERIALIZED ({views[name]})" for name in named]
    rest = f", {rest[opening.end() :]}" if "WITH" in opening[0] else rest
    return f"WITH{opening['recursive'] or ''} {', '.join(parts)} {rest}"


class _Dialect(NamedTuple):
    is_postgres: bool

    def shows(self, kind: str, name: str) -> str:
        """Neither form can use an index, so a query keeps the plan that it was written for."""
        return f"({name} IN (SELECT name FROM shown_{kind}s)) IS TRUE" if self.is_postgres else f"shows_{kind}({name})"

    def field(self, column: str, name: str, *, first: bool = False) -> str:
        if self.is_postgres:
            return f"({column}::json #>> '{{{name}{',0' * first}}}')"
        return f"json_extract({column}, '$.{name}{'[0]' * first}')"

    def patched(self, column: str, patch: str) -> str:
        """A null in the patch leaves the field without a value."""
        return f"({column}::jsonb || '{patch}')::text" if self.is_postgres else f"json_patch({column}, '{patch}')"


@cache
def _views(is_postgres: bool) -> dict[str, str]:
    sql = _Dialect(is_postgres)
    return {name: _view(sql, table) for name, table in tables.metadata.tables.items() if table not in SHARED}


def _view(sql: _Dialect, table: Table) -> str:
    masks = _masks(sql).get(table, {})
    columns = (f'{masks[name]} AS "{name}"' if name in masks else f't."{name}"' for name in table.c.keys())  # noqa: SIM118
    return f"SELECT {', '.join(columns)} FROM {table.name} t WHERE {filter_of(table, sql.is_postgres) or '1 = 0'}"


def filter_of(table: Table, is_postgres: bool = False) -> str | None:
    """The condition on a row `t`."""
    sql = _Dialect(is_postgres)

    def through(other: Table, link: str) -> str:
        return f"EXISTS (SELECT 1 FROM {other.name} o WHERE {link} AND {sql.shows('dag', 'o.dag_id')})"

    if "dag_id" in table.c:
        return sql.shows("dag", "t.dag_id")
    for column, other in (("run", tables.runs), ("version_id", tables.versions)):
        if column in table.c:
            return f"(SELECT {sql.shows('dag', 'o.dag_id')} FROM {other.name} o WHERE o.id = t.{column})"
    is_of_shown_asset = "k.event = t.id AND substr(k.key, 1, 4) = 'uri:' AND k.key IN (SELECT key FROM shown_keys)"
    return {
        tables.dag_files: f"({sql.shows('source', 't.source')} OR {through(tables.dags, 'o.path = t.path')})",
        tables.source_states: f"({sql.shows('source', 't.name')} OR {through(tables.dags, 'o.source = t.name')})",
        tables.asset_event_keys: "t.key IN (SELECT key FROM shown_keys)",
        tables.asset_events: f"EXISTS (SELECT 1 FROM turnout_asset_event_keys k WHERE {is_of_shown_asset})",
    }.get(table)


def _asset_keys(sql: _Dialect) -> str:
    """The assets that a visible DAG names, and those that its aliases and references have stood for."""
    uses, keys = f"SELECT key FROM turnout_asset_uses WHERE {sql.shows('dag', 'dag_id')}", "turnout_asset_event_keys"
    return (
        f"{uses} UNION SELECT b.key FROM {keys} a JOIN {keys} b ON b.event = a.event "
        f"WHERE a.key IN ({uses} AND declared IS NULL) AND substr(b.key, 1, 4) = 'uri:'"
    )


def _masks(sql: _Dialect) -> dict[Table, dict[str, str]]:
    """The columns in which a visible row can tell of a hidden DAG, each with what is read in its place."""

    def unless_hidden(column: str, dag_id: str, patch: str) -> str:
        is_harmless = f"{dag_id} IS NULL OR {sql.shows('dag', dag_id)}"
        return f"CASE WHEN {is_harmless} THEN {column} ELSE {sql.patched(column, patch)} END"

    start = '{"kind":"Triggered"'
    trigger = unless_hidden("t.reason", sql.field("t.reason", "source", first=True), '{"source":null}')
    reason = f"CASE WHEN substr(t.reason, 1, {len(start)}) = '{start}' THEN {trigger} ELSE t.reason END"
    no_source = f'{{"source_dag_id":"{HIDDEN_DAG}","source_run_id":null,"source_task":null}}'
    of_file = (
        f"SELECT 1 FROM turnout_dags o WHERE o.path = t.path AND o.is_active AND NOT ({sql.shows('dag', 'o.dag_id')})"
    )
    return {
        tables.runs: {"reason": reason},
        tables.changes: {"reason": reason},
        tables.asset_events: {"record": unless_hidden("t.record", sql.field("t.record", "source_dag_id"), no_source)},
        # It names files, which may be another team's.
        tables.source_states: {"warning": f"CASE WHEN {sql.shows('source', 't.name')} THEN t.warning END"},
        tables.dag_files: {
            "error": f"CASE WHEN t.error IS NOT NULL AND EXISTS ({of_file}) THEN '{_HIDDEN_ERROR}' ELSE t.error END"
        },
    }

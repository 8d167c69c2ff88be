"""Running a session's SQL against the views. A write changes nothing yet: it returns the row changes to commit."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from turnout.core.errors import AlreadyExists, UserError, listing
from turnout.core.sql import HIDDEN, TABLES, Cell, RowChange, SqlResult, pack, unpack
from turnout.core.task_requests import RunSql
from turnout.operations.sessions import rules, sql_parser
from turnout.operations.sessions.rules import RULES
from turnout.operations.sessions.sql_parser import Maintenance, Tokens, Write
from turnout.store import tables, views
from turnout.store.db.database import Database
from turnout.store.db.readers import NoSuchTable, Rows, SqlReader

Parameters = Mapping[str, object]

# The separator of a key's parts. It is a control character, which no id contains.
_BETWEEN = "\x1f"
_HINT = f"A session has {listing(TABLES, most=len(TABLES))}."
# Airflow's other tables that DAG code is known to read.
_NOT_KEPT = {
    "ab_user": "`turnout users list` shows the users.",
    "job": "`turnout jobs check` tells whether a scheduler is alive.",
    "rendered_task_instance_fields": "`turnout tasks render` shows a task's fields.",
    "serialized_dag": "DagBag() loads the DAGs themselves.",
    "session": "A login is a signed token, which needs no cleaning.",
    "sla_miss": "`turnout why` shows the slas that a run has missed.",
    "task_reschedule": "A task's context has task_reschedule_count.",
}


def run(db: Database, request: RunSql) -> SqlResult:
    """Returns the rows of the last statement, and the changes of all statements."""
    session = _Session(SqlReader.of(db), request.pending)
    changes: list[RowChange] = []
    notices: list[str] = []
    result = None
    for statement in sql_parser.statements(request.sql):
        if isinstance(statement, Maintenance):
            result = None
            notices.append(f"{statement.verb} is skipped, since a session's tables are views. See `turnout db --help`.")
            continue
        session.set_pending(changes)
        for packed in request.parameters:
            parameters = {name: unpack(cell) for name, cell in packed.items()}
            if isinstance(statement, Write):
                result = None
                changes += session.changes(statement, parameters)
            else:
                result = session.fetch(statement.tokens, parameters)
    rows = [list(map(pack, row)) for row in result.rows] if result else []
    return SqlResult(result.columns if result else None, rows, tuple(changes), tuple(notices))


class _Session:
    def __init__(self, reader: SqlReader, pending: Sequence[RowChange]) -> None:
        self._reader = reader
        self._earlier = self._pending = pending
        self._views: dict[str, str] = {}

    def set_pending(self, changes: Sequence[RowChange]) -> None:
        """Makes later statements see these changes, on top of those from the session's earlier requests."""
        self._pending, self._views = [*self._earlier, *changes], {}

    def fetch(self, tokens: Tokens, parameters: Parameters) -> Rows:
        names = set(map(sql_parser.name_of, tokens))
        if own := names & tables.metadata.tables.keys():
            raise UserError(f"{own.pop()} is one of Turnout's own tables, which change between releases. {_HINT}")
        query = sql_parser.render(tokens, parameters, self._reader.literal)
        if definitions := [f"{name} AS NOT MATERIALIZED ({self._view(name)})" for name in TABLES if name in names]:
            # In brackets, the query may have a WITH of its own.
            query = f"WITH {', '.join(definitions)} SELECT * FROM ({query}) AS query"
        try:
            return self._reader.fetch(query)
        except NoSuchTable as error:
            raise _no_such_table(names, str(error)) from None

    def changes(self, write: Write, parameters: Parameters) -> Iterator[RowChange]:
        if write.table not in RULES:
            raise _no_such_table({write.table}, f"There is no table {write.table} to write to.")
        match write.verb:
            case "insert":
                return self._inserted(write, parameters)
            case "update":
                return self._updated(write, parameters)
            case "delete":
                return self._deleted(write, parameters)

    def _inserted(self, write: Write, parameters: Parameters) -> Iterator[RowChange]:
        rows = [self._evaluated(row, parameters) for row in write.rows]
        for row in rows or self.fetch([*write.prefix, *write.source], parameters).rows:
            if len(row) != len(write.columns):
                raise UserError(f"The INSERT names {len(write.columns)} columns, and gives {len(row)} values.")
            values = {
                column: pack(value) for column, value in zip(write.columns, row, strict=True) if value is not None
            }
            rules.check_insert(write.table, values)
            values = {"map_index": -1} | values if write.table == "xcom" else values
            key = {column: values.get(column) for column in RULES[write.table].key}
            self._check_is_free(write.table, key)
            _refuse_copied_secrets(write.table, values, () if rows else values)
            yield _change("insert", write.table, key, values, values)

    def _updated(self, write: Write, parameters: Parameters) -> Iterator[RowChange]:
        rules.check_update(write.table, write.columns)
        expressions = dict(zip(write.columns, write.rows[0], strict=True))
        known = {
            name: value[0] for name, each in expressions.items() if (value := sql_parser.constant(each, parameters))
        }
        unknown = [name for name in expressions if name not in known]
        selected = [*_of(write, "*"), *(token for name in unknown for token in (", ", *expressions[name]))]
        found = self._matching(write, selected, parameters)
        width = len(found.columns) - len(unknown)
        for row in found.rows:
            before = dict(zip(found.columns, map(pack, row[:width]), strict=False))
            values = {name: pack(value) for name, value in (*known.items(), *zip(unknown, row[width:], strict=True))}
            _refuse_copied_secrets(write.table, values, unknown)
            yield _change("update", write.table, before, values, before | values)

    def _deleted(self, write: Write, parameters: Parameters) -> Iterator[RowChange]:
        key = RULES[write.table].key
        selected = [token for column in key for token in (", ", *_of(write, column))]
        # The rule is checked only when a row matches, so that a cleanup which finds nothing to delete succeeds.
        for row in self._matching(write, [" DISTINCT", *selected[1:]], parameters).rows:
            rules.check_delete(write.table)
            yield RowChange("delete", write.table, tuple(row))

    def _matching(self, write: Write, selected: Tokens, parameters: Parameters) -> Rows:
        others = [", ", *write.other_tables] if write.other_tables else []
        source = [" FROM", f" {write.table}", *write.alias, *others]
        return self.fetch([*write.prefix, " SELECT", *selected, *source, *write.condition], parameters)

    def _evaluated(self, row: Sequence[Tokens], parameters: Parameters) -> Sequence[Any]:
        return [
            (sql_parser.constant(each, parameters) or self.fetch(["SELECT ", *each], parameters).rows[0])[0]
            for each in row
        ]

    def _check_is_free(self, table: str, key: Mapping[str, Cell]) -> None:
        if missing := [column for column, value in key.items() if value is None]:
            raise UserError(f"A new row of {table} needs {listing(missing, most=5)}.")
        condition = " AND ".join(f"{column} = {self._reader.literal(value)}" for column, value in key.items())
        if self._reader.fetch(f"SELECT 1 FROM ({self._view(table)}) AS view WHERE {condition}").rows:
            raise AlreadyExists(f"{table} already has a row with {condition}.")

    def _view(self, name: str) -> str:
        if name not in self._views:
            self._views[name] = self._with_pending(name, views.definition(self._reader, name))
        return self._views[name]

    def _with_pending(self, name: str, view: str) -> str:
        """Returns the view's SQL with the session's uncommitted inserts, updates and deletes applied."""
        key, rows = RULES[name].key, dict[tuple[Cell, ...], dict[str, Cell]]()
        for change in self._pending:
            if change.table == name:
                # An update may change the key itself.
                rows[change.key] = {}
                if change.row:
                    rows[tuple(change.row[column] for column in key)] = change.row
        if not rows:
            return view
        # With this form, both databases use a hashed look-up. With others, one of them scans the list for each row.
        joined_key = f" || '{_BETWEEN}' || ".join(f"CAST({column} AS text)" for column in key)
        gone = self._reader.literal(tuple(_BETWEEN.join(map(str, each)) for each in rows))
        kept = f"SELECT * FROM ({view}) AS stored WHERE ({joined_key} IN {gone}) IS NOT TRUE"
        if not any(rows.values()):
            return kept
        casts = self._reader.like(view)
        added = self._reader.values([unpack(row.get(column)) for column in casts] for row in rows.values() if row)
        columns = ", ".join(cast.format(f"column{place}") for place, cast in enumerate(casts.values(), 1))
        return f"{kept} UNION ALL SELECT {columns} FROM {added} AS added"


def _of(write: Write, column: str) -> Tokens:
    return [*(write.alias or [f" {write.table}"]), ".", column]


def _refuse_copied_secrets(table: str, values: Mapping[str, Cell], computed: Collection[str]) -> None:
    """The `computed` columns come from expressions, such as `val || 'x'`, which may have read the mask."""
    for column in RULES[table].secrets:
        if values.get(column) == HIDDEN or (column in computed and HIDDEN in str(values[column])):
            raise UserError(
                f"SQL sees {HIDDEN} for a secret in {table}, so it cannot copy one. Use the model's attribute."
            )


def _change(
    verb: Any, table: str, before: Mapping[str, Cell], values: dict[str, Cell], row: dict[str, Cell]
) -> RowChange:
    rule = RULES[table]
    hidden = {column: HIDDEN for column in rule.secrets if row.get(column)}
    return RowChange(verb, table, tuple(before[column] for column in rule.key), values, row | hidden)


def _no_such_table(names: set[str], message: str) -> UserError:
    for name in sorted(names & _NOT_KEPT.keys()):
        return UserError(f"Turnout keeps no table {name}. {_NOT_KEPT[name]}")
    return UserError(f"{message} {_HINT}")

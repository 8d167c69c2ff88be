"""Sends a session's SQL to the process that has the database, and holds its writes until they are committed."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from turnout.core.sql import Cell, RowChange, SqlFailure, SqlResult, pack
from turnout.core.task_requests import ApiRequest, CommitChanges, RunSql
from turnout.sdk import dates
from turnout.sdk.definition import scope
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime import client

_COMPARISONS = {"": "=", "not": "<>", "from": ">=", "until": "<=", "before": "<"}


class SqlError(AirflowException):
    def __init__(self, failure: SqlFailure) -> None:
        super().__init__(failure.message)
        self.kind = failure.kind


class Transaction:
    """Holds the writes that are not yet committed, and sends them with each query so that it sees them."""

    def __init__(self) -> None:
        self.pending: list[RowChange] = []

    def execute(self, sql: str, parameter_sets: Sequence[Mapping[str, object]] = ({},)) -> SqlResult:
        packed = tuple({name: pack(value) for name, value in each.items()} for each in parameter_sets)
        lowered = sql.lower()
        result = _send(RunSql(sql, packed, tuple(change for change in self.pending if change.table in lowered)))
        self.pending += result.changes
        for notice in result.notices:
            logging.getLogger("airflow.session").warning(notice)
        return result

    def commit(self) -> None:
        changes, self.pending = self.pending, []
        if changes:
            _send(_commit_request(tuple(changes)))


def _send(request: ApiRequest) -> SqlResult:
    response: SqlResult | SqlFailure = client.request(request, SqlResult | SqlFailure)
    if isinstance(response, SqlFailure):
        raise SqlError(response)
    return response


def _commit_request(changes: tuple[RowChange, ...]) -> CommitChanges:
    if ti := scope.task_context and scope.task_context.get("ti"):
        return CommitChanges(changes, f"code in {ti.dag_id}.{ti.task_id}", (ti.dag_id, ti.run_id))
    return CommitChanges(changes, "code outside a task")


def is_ours(session: object) -> bool:
    """Whether this is one of Turnout's sessions. A test may pass a mock instead."""
    return hasattr(type(session), "_held_writes")


@contextlib.contextmanager
def joining(session: object) -> Iterator[Transaction]:
    """Gives the session's transaction, if the session is ours, or else a new one that is committed at the end."""
    if is_ours(session):
        yield session._held_writes  # type: ignore[attr-defined]
    else:
        yield (transaction := Transaction())
        transaction.commit()


def where(conditions: Mapping[str, object]) -> tuple[str, dict[str, object]]:
    """Builds a WHERE clause and its parameters. A value of None is ignored, and a collection means IN.

    In a collection, None matches NULL. A name may end in `__not`, `__from`, `__until` or `__before`.
    """
    terms, parameters = ["1 = 1"], dict[str, object]()
    for name, value in conditions.items():
        column, _, comparison = name.partition("__")
        if isinstance(value, list | tuple | set | frozenset):
            parameters[name] = tuple(_aware(each) for each in value if each is not None)
            terms.append(f"({column} IN :{name}{f' OR {column} IS NULL' if None in value else ''})")
        elif value is not None:
            parameters[name] = _aware(value)
            terms.append(f"{column} {_COMPARISONS[comparison]} :{name}")
    return " AND ".join(terms), parameters


def exactly(values: Mapping[str, object]) -> dict[str, Any]:
    """Turns values into conditions in which None matches NULL, instead of being ignored."""
    return {column: [value] for column, value in values.items()}


def _aware(value: object) -> object:
    return dates.make_aware(value) if isinstance(value, datetime) else value


def choices(given: Any) -> Any:
    """Turns one value, or an iterable of them, into a condition. An empty iterable is no condition, as in Airflow."""
    return given if given is None or isinstance(given, str | int | datetime) else list(given) or None


def select(
    table: str, what: str, conditions: Mapping[str, object], tail: str, session: object
) -> list[dict[str, Cell]]:
    condition, parameters = where(conditions)
    with joining(session) as transaction:
        result = transaction.execute(f"SELECT {what} FROM {table} WHERE {condition} {tail}", [parameters])
    return [dict(zip(result.columns or (), row, strict=True)) for row in result.rows]


def update(table: str, values: Mapping[str, object], keys: Sequence[Mapping[str, object]], session: object) -> int:
    """Returns the number of rows that matched."""
    if not keys:
        return 0
    assignments = ", ".join(f"{column} = :new_{column}" for column in values)
    condition = " AND ".join(f"{column} = :{column}" for column in keys[0])
    new = {f"new_{column}": value for column, value in values.items()}
    with joining(session) as transaction:
        sql = f"UPDATE {table} SET {assignments} WHERE {condition}"
        return len(transaction.execute(sql, [{**key, **new} for key in keys]).changes)


def delete(transaction: Transaction, table: str, conditions: Mapping[str, object]) -> None:
    condition, parameters = where(conditions)
    transaction.execute(f"DELETE FROM {table} WHERE {condition}", [parameters])


def replace(table: str, key: Mapping[str, object], values: Mapping[str, object], session: object) -> None:
    row = {**key, **values}
    with joining(session) as transaction:
        delete(transaction, table, exactly(key))
        transaction.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})", [row])

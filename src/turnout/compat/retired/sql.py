"""The operators for single databases, which SQLExecuteQueryOperator has replaced."""

from collections.abc import Mapping
from typing import Any

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator


class PostgresOperator(SQLExecuteQueryOperator):
    def __init__(
        self,
        *,
        postgres_conn_id: str = "postgres_default",
        runtime_parameters: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if runtime_parameters:
            options = " ".join(f"-c {name}={_escaped(value)}" for name, value in runtime_parameters.items())
            kwargs["hook_params"] = {"options": options, **(kwargs.get("hook_params") or {})}
        super().__init__(**{"conn_id": postgres_conn_id} | kwargs)


def _escaped(option: object) -> str:
    return str(option).replace("\\", "\\\\").replace(" ", "\\ ")


class MySqlOperator(SQLExecuteQueryOperator):
    def __init__(self, *, mysql_conn_id: str = "mysql_default", database: str | None = None, **kwargs: Any) -> None:
        if database:
            kwargs["hook_params"] = {"schema": database, **(kwargs.get("hook_params") or {})}
        super().__init__(**{"conn_id": mysql_conn_id} | kwargs)


class SqliteOperator(SQLExecuteQueryOperator):
    def __init__(self, *, sqlite_conn_id: str = "sqlite_default", **kwargs: Any) -> None:
        super().__init__(**{"conn_id": sqlite_conn_id} | kwargs)


class OracleOperator(SQLExecuteQueryOperator):
    def __init__(self, *, oracle_conn_id: str = "oracle_default", **kwargs: Any) -> None:
        super().__init__(**{"conn_id": oracle_conn_id} | kwargs)

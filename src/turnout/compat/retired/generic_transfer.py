"""The operator that copies rows between databases. Airflow itself held it for common-sql before 1.23."""

from collections.abc import Mapping, Sequence
from typing import Any

from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.extensions.hook import BaseHook


class GenericTransfer(BaseOperator):
    template_fields: Sequence[str] = ("sql", "destination_table", "preoperator")
    template_ext: Sequence[str] = (".sql", ".hql")

    def __init__(
        self,
        *,
        sql: str,
        destination_table: str,
        source_conn_id: str,
        destination_conn_id: str,
        preoperator: str | Sequence[str] | None = None,
        insert_args: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql, self.destination_table, self.preoperator = sql, destination_table, preoperator
        self.source_conn_id, self.destination_conn_id = source_conn_id, destination_conn_id
        self.insert_args = insert_args or {}

    def execute(self, context: Any) -> None:
        # The rows are read first, so that a preoperator that empties the table is not run if the query fails.
        rows = BaseHook.get_hook(self.source_conn_id).get_records(self.sql)
        destination = BaseHook.get_hook(self.destination_conn_id)
        if self.preoperator:
            destination.run(self.preoperator)
        self.log.info("Inserting %d rows into %s", len(rows), self.destination_table)
        destination.insert_rows(table=self.destination_table, rows=rows, **self.insert_args)

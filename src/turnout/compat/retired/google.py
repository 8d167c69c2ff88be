"""The BigQuery operators that the Google provider had before BigQueryInsertJobOperator."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator
from airflow.providers.google.cloud.transfers.gcs_to_bigquery import GCSToBigQueryOperator


class GoogleCloudStorageToBigQueryOperator(GCSToBigQueryOperator):
    def __init__(
        self, *, bigquery_conn_id: str | None = None, google_cloud_storage_conn_id: str | None = None, **kwargs: Any
    ) -> None:
        # The provider now uses one connection for both services.
        conn_id = bigquery_conn_id or google_cloud_storage_conn_id
        super().__init__(**({"gcp_conn_id": conn_id} if conn_id else {}) | kwargs)


class BigQueryExecuteQueryOperator(BigQueryInsertJobOperator):
    template_fields: Sequence[str] = (*BigQueryInsertJobOperator.template_fields, "sql", "destination_dataset_table")
    # The base class derives this from its configuration.
    sql: Any = None

    def __init__(
        self,
        *,
        sql: str | Sequence[str],
        destination_dataset_table: str | None = None,
        write_disposition: str = "WRITE_EMPTY",
        create_disposition: str = "CREATE_IF_NEEDED",
        allow_large_results: bool = False,
        flatten_results: bool | None = None,
        use_legacy_sql: bool = True,
        maximum_bytes_billed: float | None = None,
        schema_update_options: Sequence[str] | None = None,
        query_params: Sequence[Any] | None = None,
        labels: Mapping[str, str] | None = None,
        priority: str = "INTERACTIVE",
        time_partitioning: Mapping[str, Any] | None = None,
        cluster_fields: Sequence[str] | None = None,
        encryption_configuration: Mapping[str, str] | None = None,
        bigquery_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        query = {
            "useLegacySql": use_legacy_sql,
            "priority": priority,
            "maximumBytesBilled": maximum_bytes_billed,
            "schemaUpdateOptions": schema_update_options and list(schema_update_options),
            "queryParameters": query_params,
            "timePartitioning": time_partitioning,
            "clustering": cluster_fields and {"fields": list(cluster_fields)},
            "destinationEncryptionConfiguration": encryption_configuration,
        }
        if destination_dataset_table:
            query |= {
                "writeDisposition": write_disposition,
                "createDisposition": create_disposition,
                "allowLargeResults": allow_large_results,
                "flattenResults": flatten_results,
            }
        configuration = {"query": {name: value for name, value in query.items() if value is not None}}
        if labels:
            configuration["labels"] = dict(labels)
        if bigquery_conn_id:
            kwargs["gcp_conn_id"] = bigquery_conn_id
        # It cannot defer, since it could not resume in the middle of a list of queries.
        super().__init__(configuration=configuration, **kwargs | {"deferrable": False})
        self.sql = sql
        self.destination_dataset_table = destination_dataset_table

    def configurations(self) -> list[dict[str, Any]]:
        """Returns the configuration of one job for each query."""
        shared = dict(self.configuration["query"])
        if self.destination_dataset_table:
            *project, dataset, table = self.destination_dataset_table.replace(":", ".").rsplit(".", 2)
            project_id = project[0] if project else self.project_id or self._default_project()
            shared["destinationTable"] = {"projectId": project_id, "datasetId": dataset, "tableId": table}
        queries = [self.sql] if isinstance(self.sql, str) else self.sql
        return [self.configuration | {"query": shared | {"query": query}} for query in queries]

    def _default_project(self) -> str:
        from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook

        return str(BigQueryHook(gcp_conn_id=self.gcp_conn_id, impersonation_chain=self.impersonation_chain).project_id)

    def execute(self, context: Any) -> Any:
        chosen_id, job_ids = self.__dict__["job_id"], []
        for configuration in self.configurations():
            self.configuration: dict[str, Any] = configuration
            self.job_id = chosen_id
            job_ids.append(super().execute(context))
        return job_ids[0] if isinstance(self.sql, str) else job_ids

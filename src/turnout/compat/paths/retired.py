"""Paths and names that providers have dropped, or that were Airflow's own in 1.10, and where they lead now.

A row for a provider's module counts only where the installed release lacks that module or name. So a path of 1.10
leads to the provider's oldest path, and only that one leads on to what has replaced it.
"""

from turnout.compat.paths import Rows

_AWS = "airflow.providers.amazon.aws"
_GOOGLE = "airflow.providers.google.cloud"
_BIGQUERY = f"{_GOOGLE}.operators.bigquery"
_KUBERNETES = "airflow.providers.cncf.kubernetes"
_SQL = "airflow.providers.common.sql"
_RETIRED = "turnout.compat.retired"

_CHECKS = "SQLCheckOperator SQLIntervalCheckOperator SQLThresholdCheckOperator SQLValueCheckOperator"
_OLD_CHECKS = " ".join(f"{name.removeprefix('SQL')}={name}" for name in _CHECKS.split())

ROWS: Rows = [
    ("hooks.dbapi hooks.dbapi_hook", f"{_SQL}.hooks.sql", "DbApiHook"),
    ("operators.sql", f"{_SQL}.operators.sql", f"{_CHECKS} SQLColumnCheckOperator SQLTableCheckOperator"),
    ("operators.sql", f"{_SQL}.operators.sql", "BaseSQLOperator BranchSQLOperator"),
    ("operators.check_operator", f"{_SQL}.operators.sql", _OLD_CHECKS),
    ("operators.sql_branch_operator", f"{_SQL}.operators.sql", "BranchSqlOperator=BranchSQLOperator"),
    ("operators.generic_transfer", f"{_SQL}.operators.generic_transfer", "GenericTransfer"),
    ("providers.common.sql.operators.generic_transfer", f"{_RETIRED}.generic_transfer", "GenericTransfer"),
    ("sensors.sql sensors.sql_sensor", f"{_SQL}.sensors.sql", "SqlSensor"),
    ("hooks.postgres_hook", "airflow.providers.postgres.hooks.postgres", "PostgresHook"),
    ("hooks.mysql_hook", "airflow.providers.mysql.hooks.mysql", "MySqlHook"),
    ("hooks.sqlite_hook", "airflow.providers.sqlite.hooks.sqlite", "SqliteHook"),
    ("hooks.oracle_hook", "airflow.providers.oracle.hooks.oracle", "OracleHook"),
    ("operators.postgres_operator", "airflow.providers.postgres.operators.postgres", "PostgresOperator"),
    ("providers.postgres.operators.postgres", f"{_RETIRED}.sql", "PostgresOperator"),
    ("operators.mysql_operator", "airflow.providers.mysql.operators.mysql", "MySqlOperator"),
    ("providers.mysql.operators.mysql", f"{_RETIRED}.sql", "MySqlOperator"),
    ("operators.sqlite_operator", "airflow.providers.sqlite.operators.sqlite", "SqliteOperator"),
    ("providers.sqlite.operators.sqlite", f"{_RETIRED}.sql", "SqliteOperator"),
    ("operators.oracle_operator", "airflow.providers.oracle.operators.oracle", "OracleOperator"),
    ("providers.oracle.operators.oracle", f"{_RETIRED}.sql", "OracleOperator"),
    ("hooks.http_hook", "airflow.providers.http.hooks.http", "HttpHook"),
    ("operators.http_operator", "airflow.providers.http.operators.http", "SimpleHttpOperator"),
    ("providers.http.operators.http", "airflow.providers.http.operators.http", "SimpleHttpOperator=HttpOperator"),
    ("sensors.http_sensor", "airflow.providers.http.sensors.http", "HttpSensor"),
    ("contrib.hooks.ssh_hook", "airflow.providers.ssh.hooks.ssh", "SSHHook"),
    ("contrib.operators.ssh_operator", "airflow.providers.ssh.operators.ssh", "SSHOperator"),
    ("contrib.hooks.sftp_hook", "airflow.providers.sftp.hooks.sftp", "SFTPHook"),
    ("contrib.operators.sftp_operator", "airflow.providers.sftp.operators.sftp", "SFTPOperation SFTPOperator"),
    ("contrib.sensors.sftp_sensor", "airflow.providers.sftp.sensors.sftp", "SFTPSensor"),
    ("hooks.S3_hook", f"{_AWS}.hooks.s3", "S3Hook"),
    ("contrib.hooks.aws_hook", f"{_AWS}.hooks.base_aws", "AwsHook=AwsBaseHook"),
    ("sensors.s3_key_sensor providers.amazon.aws.sensors.s3_key", f"{_AWS}.sensors.s3", "S3KeySensor"),
    ("operators.docker_operator", "airflow.providers.docker.operators.docker", "DockerOperator"),
    ("contrib.operators.kubernetes_pod_operator", f"{_KUBERNETES}.operators.kubernetes_pod", "KubernetesPodOperator"),
    ("providers.cncf.kubernetes.operators.kubernetes_pod", f"{_KUBERNETES}.operators.pod", "KubernetesPodOperator"),
    ("kubernetes.secret contrib.kubernetes.secret", f"{_KUBERNETES}.secret", "Secret"),
    ("kubernetes.pod_generator", f"{_KUBERNETES}.pod_generator", "PodDefaults PodGenerator extend_object_field"),
    ("kubernetes.pod_generator", f"{_KUBERNETES}.pod_generator", "make_safe_label_value merge_objects"),
    ("kubernetes.kube_client", f"{_KUBERNETES}.kube_client", "get_kube_client"),
    ("kubernetes.kube_client", f"{_KUBERNETES}.kube_client", "_disable_verify_ssl _enable_tcp_keepalive"),
    ("providers.cncf.kubernetes.secret", f"{_RETIRED}.pods", "Secret"),
    ("providers.cncf.kubernetes.pod_generator", f"{_RETIRED}.pods", "PodDefaults PodGenerator make_safe_label_value"),
    ("providers.cncf.kubernetes.kube_client", f"{_RETIRED}.kube_client", "get_kube_client"),
    ("providers.cncf.kubernetes.kube_client", f"{_RETIRED}.kube_client", "_disable_verify_ssl=disable_verify_ssl"),
    ("providers.cncf.kubernetes.kube_client", f"{_RETIRED}.kube_client", "_enable_tcp_keepalive=enable_tcp_keepalive"),
    ("kubernetes.k8s_model", f"{_KUBERNETES}.k8s_model", "K8SModel append_to_pod"),
    ("operators.slack_operator", "airflow.providers.slack.operators.slack", "SlackAPIPostOperator"),
    ("contrib.operators.slack_webhook_operator", f"{_RETIRED}.slack", "SlackWebhookOperator"),
    ("contrib.hooks.gcs_hook", f"{_GOOGLE}.hooks.gcs", "GoogleCloudStorageHook=GCSHook"),
    ("contrib.hooks.bigquery_hook", f"{_GOOGLE}.hooks.bigquery", "BigQueryHook"),
    ("contrib.operators.gcs_to_bq", f"{_RETIRED}.google", "GoogleCloudStorageToBigQueryOperator"),
    ("contrib.operators.bigquery_operator", _BIGQUERY, "BigQueryOperator=BigQueryExecuteQueryOperator"),
    ("providers.google.cloud.operators.bigquery", f"{_RETIRED}.google", "BigQueryExecuteQueryOperator"),
]

"""Sessions, and the models that only they and their methods use."""

from turnout.compat.paths import Rows

_ASSETS = "AssetDagRunQueue AssetEvent AssetModel"
_DATASETS = "DatasetDagRunQueue=AssetDagRunQueue DatasetEvent=AssetEvent DatasetModel=AssetModel"

ROWS: Rows = [
    ("utils.session utils.db", "models.sessions", "NEW_SESSION create_session provide_session"),
    ("utils.db", "models.sessions", "initdb upgradedb=initdb merge_conn"),
    ("settings", "models.sessions", "Session engine"),
    ("models models.dag", "models.dags", "DagModel DagTag"),
    ("models.dag", "runtime.dag_run", "DagRun get_last_dagrun"),
    ("models models.errors", "models.dags", "ImportError=ParseImportError ParseImportError"),
    ("models models.pool", "models.pools", "Pool"),
    ("models models.log", "models.history", "Log"),
    ("models models.taskfail", "models.history", "TaskFail"),
    ("models models.taskinstance", "task_instance", "clear_task_instances"),
    ("models.xcom", "runtime.xcom", "BaseXCom=XCom XComModel=XCom"),
    ("sdk.bases.xcom", "runtime.xcom", "BaseXCom=XCom"),
    ("utils.json", "runtime.xcom_json", "XComDecoder XComEncoder"),
    ("secrets.metastore", "runtime.secrets_backends", "MetastoreBackend"),
    ("api.common.mark_tasks", "runtime.mark_tasks", "set_dag_run_state_to_failed set_dag_run_state_to_queued"),
    ("api.common.mark_tasks", "runtime.mark_tasks", "set_dag_run_state_to_success set_state"),
    ("models.asset", "models.assets", _ASSETS),
    ("models.dataset", "models.assets", _DATASETS),
]

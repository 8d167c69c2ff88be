"""What a team's plugins, policies and operating scripts import."""

from turnout.compat.paths import Rows

_RETIRED = "turnout.compat.retired"

ROWS: Rows = [
    ("__main__", "turnout.compat.command", "main"),
    ("api.common.trigger_dag api.common.experimental.trigger_dag", "runtime.api_client", "trigger_dag"),
    ("api.client.local_client", "runtime.api_client", "Client"),
    ("api.client", "runtime.api_client", "get_current_api_client=Client"),
    ("configuration", "configuration", "AIRFLOW_CONFIG AirflowConfigParser=Configuration as_dict get get_airflow_home"),
    ("configuration", "configuration", "getboolean getfloat getint getsection has_option remove_option set"),
    ("configuration", "exceptions", "AirflowConfigException"),
    ("settings", "configuration", "LOGGING_LEVEL LOG_FORMAT SIMPLE_LOG_FORMAT"),
    ("executors.executor_constants", f"{_RETIRED}.executor_names", "*"),
    ("listeners", "extensions.listeners", "hookimpl"),
    ("models.dag sdk.definitions.dag", "runtime.context", "DagStateChangeCallback=Callback"),
    ("models.baseoperator models.abstractoperator", "runtime.context", "TaskStateChangeCallback=Callback"),
    ("policies", "extensions.policy_packages", "hookimpl"),
    ("settings", "extensions.policies", "dag_policy pod_mutation_hook task_instance_mutation_hook task_policy"),
    ("models.dag", f"{_RETIRED}.scopes", "DagContext"),
    ("utils.task_group", f"{_RETIRED}.scopes", "TaskGroupContext"),
    ("models.taskinstance sdk.execution_time.context", "runtime.context", "set_current_context"),
    ("sdk.execution_time.context", "runtime.task_state", "NEVER_EXPIRE TaskStateStoreAccessor=TaskStateStore"),
    ("models.taskmixin", "definition.dependencies", "TaskMixin=DependencyMixin"),
    ("sdk.types", "task_instance", "TaskInstance TaskInstanceKey"),
    ("secrets.local_filesystem", "runtime.secrets_backends", "load_connections_dict load_variables"),
    ("triggers.external_task", "triggers.external_task", "TaskStateTrigger"),
    ("utils.context", "exceptions", "AirflowContextDeprecationWarning"),
    ("utils.context", "runtime.variable", "ConnectionAccessor VariableAccessor"),
    ("utils.email", "notify.mail", "send_mime_email"),
    ("utils.net", "socket", "get_hostname=gethostname getfqdn"),
    ("security.permissions", f"{_RETIRED}.permissions", "*"),
    ("www.utils", f"{_RETIRED}.www", "get_attr_renderer"),
]

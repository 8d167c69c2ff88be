"""What a team's plugins, policies and operating scripts import."""

from turnout.compat.paths import Rows

_RETIRED = "turnout.compat.retired"

ROWS: Rows = [
    ("api.common.trigger_dag api.common.experimental.trigger_dag", {"api_client": "trigger_dag"}),
    ("api.client.local_client", {"api_client": "Client"}),
    ("api.client", {"api_client": "get_current_api_client=Client"}),
    (
        "configuration",
        {
            "configuration": "AIRFLOW_CONFIG AirflowConfigParser=Configuration as_dict get get_airflow_home "
            "getboolean getfloat getint getsection has_option remove_option set",
            "exceptions": "AirflowConfigException",
        },
    ),
    ("settings", {"configuration": "LOGGING_LEVEL LOG_FORMAT SIMPLE_LOG_FORMAT"}),
    ("executors.executor_constants", {f"{_RETIRED}.executor_names": "*"}),
    ("listeners", {"plugins": "hookimpl=listener"}),
    ("models.dag sdk.definitions.dag", {f"{_RETIRED}.annotations": "DagStateChangeCallback=Callback"}),
    ("models.baseoperator models.abstractoperator", {f"{_RETIRED}.annotations": "TaskStateChangeCallback=Callback"}),
    ("policies", {"policy_packages": "hookimpl"}),
    ("settings", {"policies": "dag_policy pod_mutation_hook task_instance_mutation_hook task_policy"}),
    ("security.permissions", {f"{_RETIRED}.permissions": "*"}),
    ("www.utils", {f"{_RETIRED}.www": "get_attr_renderer"}),
]

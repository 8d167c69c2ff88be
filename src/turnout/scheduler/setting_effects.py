"""Which of Airflow's settings have an effect here, and what Turnout does in place of the others.

A pattern is `section.key`, with `*` for any text, and has the newest name of a setting. One string may hold several.
"""

import re
from fnmatch import fnmatchcase

from turnout import settings
from turnout.setting_names import Name

# Besides those in settings.DEFAULTS.
ACTED_ON = """
    core.dag_ignore_file_syntax core.rerun_with_latest_version scheduler.catchup_by_default
    scheduler.create_cron_data_intervals scheduler.create_delta_data_intervals
    dag_processor.dag_bundle_config_list dag_processor.dag_bundle_storage_path celery_broker_transport_options.*
    metrics.metrics_use_pattern_match metrics.timer_unit_consistency
"""
# Providers' hooks and operators read these. They also read all of a section that is not Airflow's.
_OF_PROVIDERS = """
    aws.session_factory hive.* core.dbapihook_resolve_target_fields elasticsearch.es_compat_with workers.api_retr*
    kubernetes_executor.in_cluster kubernetes_executor.cluster_context kubernetes_executor.config_file
    kubernetes_executor.*tcp_keep* kubernetes_executor.verify_ssl kubernetes_executor.ssl_ca_cert
    kubernetes_executor.api_client_retry_configuration kubernetes_executor.*client_factory common.io.xcom_*
"""
_OFF, _ON = r"(?i)f|false|0", r"(?i)t|true|1"
# With these values, a setting asks for what Turnout does anyway.
_AS_TURNOUT_IS = {
    "core.load_examples database.load_default_connections usage_data_collection.enabled": _OFF,
    "openlineage.disabled": _ON,
    "api.auth_backends fab.auth_backends": r"(airflow\.[\w.]+\.(basic_auth|session)[,\s]*)+",
}

# With these, a DAG would not load, or a task would do something else than in Airflow. Each completes "Turnout ...".
_CHANGES_TASKS = {
    "core.enable_xcom_pickling": "stores XComs as JSON, so a task that pushes some other object fails",
    "core.might_contain_dag_callable": "picks DAG files by its own test. Turn dag_discovery_safe_mode off",
    "core.asset_manager_* core.dataset_manager_*": "records asset events itself, and calls no class of yours",
    "core.multi_team": "has no teams: all DAGs share the connections, Variables and pools",
    "operators.allow_illegal_arguments": "refuses an argument that an operator lacks. Remove it from the DAG",
    "scheduler.ignore_first_depends_on_past_by_default": "lets a new task run although the previous run lacks it",
    "sdk.*": "runs only tasks that are written in Python",
    "state_store.clear_on_success": "keeps a task's state for as long as its run",
    "state_store.backend workers.state_store_backend": "keeps a task's state in its database",
    "workers.secrets_backend*": "has tasks ask [secrets] backend. Name the backend there",
}
LOGIN = "has users with passwords (`turnout users create`), and single sign-on ([turnout] oidc_issuer)"
OAUTH_LOGIN = (
    "logs in through OpenID Connect: set [turnout] oidc_issuer, oidc_client_id and oidc_client_secret from "
    "OAUTH_PROVIDERS, oidc_role_mapping from AUTH_ROLES_MAPPING, and oidc_default_role from "
    'AUTH_USER_REGISTRATION_ROLE. See "Single sign-on" in docs/web.md'
)
# The first that matches holds.
_NOTES = {
    "core.auth_manager core.simple_auth_manager_* aws_auth_manager.* fab.auth_role_public fab.custom_roles": LOGIN,
    "keycloak_auth_manager.*": "logs in through OpenID Connect. Set [turnout] oidc_issuer to the realm's address",
    "api.auth_backends fab.auth_backends api.google_*": "takes a password, or a token of `turnout tokens create`",
    "api.secret_key api_auth.* *.session_*lifetime*": "signs and ends logins by [api_auth] jwt_secret and its time",
    "api.ssl_* *.cookie_secure": "serves plain HTTP, and needs a proxy for TLS",
    "*.enable_proxy_fix *.proxy_fix_*": "believes a proxy's headers if it is started with --proxy-headers",
    "api.* webserver.* fab.* cli.*": "has its own web server and pages",
    "metrics.*": "sends Airflow's main metrics, and samples its gauges every 5 s",
    "traces.*": "sends a span for each run and each try, and nothing else",
    "sentry.*": "reports nothing to Sentry",
    "lineage.* openlineage.* atlas.*": "sends lineage only through the OpenLineage provider, if that is installed",
    "logging.remote_* logging.google_key_path aws.* azure_remote_*": (
        "uploads logs itself, to remote_base_log_folder through remote_log_conn_id, and uses no provider's handler"
    ),
    "elasticsearch* opensearch*": "neither sends logs there nor reads them. Ship the files of base_log_folder",
    "logging.*": "writes logs with its own handlers, format and file names",
    "core.security kerberos.*": "renews no Kerberos ticket. Run kinit on a timer",
    "core.allowed_deserialization_*": "rebuilds any dataclass or the like in an XCom, and never loads a pickle",
    "core.lazy_load_plugins": "loads a plugin if it has listeners, or when a task first uses its macros",
    "core.execute_tasks_new_python_interpreter": "forks each task. See [turnout] import_per_task",
    "common.io.*": "keeps tasks' state in its database",
    "operators.default_*": "reserves nothing for a task. Limit tasks with a pool",
    "database.*": "manages its own connections, and takes their options only from the URL",
    "celery.result_backend* celery_result_*": "keeps the results of tasks in its own database",
    "celery.*": "configures Celery itself, and has no Flower",
    "*_executor.* dask.* edge.*": "runs tasks on the scheduler's machine, or on Celery workers",
    "dag_processor.disable_bundle_versioning": "keeps each run on the version of the code that it began with",
    "dag_processor.dag_file_processor_timeout": "limits an import only by [core] dagbag_import_timeout",
    "dag_processor.*": "imports a file when it changes, and at [dag_processor] refresh_interval",
    "scheduler.*health_check*": "is checked by `turnout jobs check`, or at /api/v2/monitor/health",
    "scheduler.*heartbeat* scheduler.*zombie*": "sees a task's process end, and times workers by worker_lease",
    "triggerer.*": "runs triggers beside the scheduler, with no limit on their number",
    "secrets.use_cache secrets.cache_*": "asks the secrets backend each time",
    "execution_api.* core.execution_api_* core.internal_api_* workers.*": "has no API server between it and its tasks",
}


def matches(name: Name, patterns: str) -> bool:
    return any(fnmatchcase(".".join(name), pattern) for pattern in patterns.split())


def has_effect(name: Name) -> bool:
    section, key = name
    return key in settings.DEFAULTS.get(section, ()) or matches(name, ACTED_ON + _OF_PROVIDERS)


def is_as_turnout_is(name: Name, value: str) -> bool:
    bare = value.partition("#")[0].strip()
    return any(matches(name, patterns) and re.fullmatch(values, bare) for patterns, values in _AS_TURNOUT_IS.items())


def changes_tasks(name: Name) -> bool:
    return matches(name, " ".join(_CHANGES_TASKS))


def instead_of(name: Name) -> str | None:
    return next((text for patterns, text in (_CHANGES_TASKS | _NOTES).items() if matches(name, patterns)), None)

"""What Airflow knows of a setting by its name: what it was called before, and whether it is a secret."""

import re
from functools import cache

# A section and a key.
Name = tuple[str, str]

# These may be given as KEY_cmd, a command that prints the value, or as KEY_secret, a name in the secrets backend.
SENSITIVE = {
    ("api", "secret_key"),
    ("api_auth", "jwt_secret"),
    ("atlas", "password"),
    ("celery", "broker_url"),
    ("celery", "flower_basic_auth"),
    ("celery", "result_backend"),
    ("celery_broker_transport_options", "sentinel_kwargs"),
    ("celery_result_backend_transport_options", "sentinel_kwargs"),
    ("core", "asset_manager_kwargs"),
    ("core", "dataset_manager_kwargs"),
    ("core", "fernet_key"),
    ("core", "internal_api_secret_key"),
    ("database", "sql_alchemy_conn"),
    ("database", "sql_alchemy_conn_async"),
    ("database", "sql_alchemy_engine_args"),
    ("logging", "remote_task_handler_kwargs"),
    ("opensearch", "password"),
    ("secrets", "backend_kwargs"),
    ("sentry", "sentry_dsn"),
    ("smtp", "smtp_password"),
    ("turnout", "oidc_client_secret"),
    ("workers", "secrets_backend_kwargs"),
}
# Settings that end in _kwargs, _config and the like are JSON, which may hold anything.
_SECRET_NAME = (
    r"passw|passphrase|secret|token|credential|authorization|apikey|api_key|access_key|private_key|headers"
    r"|(_key|_auth|_dsn|_cmd|_args|_kwargs|_config|_config_list)$"
)
_SECRET_NAMES = {"sql_alchemy_conn", "sql_alchemy_conn_async", "broker_url", "result_backend"}
_URL_WITH_LOGIN = r"://.*@"

# Each with the name that it had before.
_RENAMED_SECTIONS = {"kubernetes_executor": "kubernetes"}
_RENAMED = {
    "api.access_control_allow_origins": "api.access_control_allow_origin",
    "api.auth_backends": "api.auth_backend",
    "api.auto_refresh_interval": "webserver.auto_refresh_interval",
    "api.base_url": "webserver.base_url",
    "api.default_wrap": "webserver.default_wrap",
    "api.enable_swagger_ui": "webserver.enable_swagger_ui",
    "api.expose_config": "webserver.expose_config",
    "api.fallback_page_limit": "api.page_size",
    "api.grid_view_sorting_order": "webserver.grid_view_sorting_order",
    "api.hide_paused_dags_by_default": "webserver.hide_paused_dags_by_default",
    "api.host": "webserver.web_server_host",
    "api.instance_name": "webserver.instance_name",
    "api.log_config": "api.access_logfile",
    "api.log_fetch_timeout_sec": "webserver.log_fetch_timeout_sec",
    "api.port": "webserver.web_server_port",
    "api.require_confirmation_dag_change": "webserver.require_confirmation_dag_change",
    "api.secret_key": "webserver.secret_key",
    "api.ssl_cert": "webserver.web_server_ssl_cert",
    "api.ssl_key": "webserver.web_server_ssl_key",
    "api.worker_timeout": "webserver.web_server_worker_timeout",
    "api.workers": "webserver.workers",
    "celery.worker_precheck": "core.worker_precheck",
    "core.default_pool_task_slot_count": "core.non_pooled_task_slot_count",
    "core.execution_api_server_url": "workers.execution_api_server_url",
    "core.hide_sensitive_var_conn_fields": "admin.hide_sensitive_variable_fields",
    "core.max_active_tasks_per_dag": "core.dag_concurrency",
    "core.num_dag_runs_to_retain_rendered_fields": "core.max_num_rendered_ti_fields_per_task",
    "core.sensitive_var_conn_names": "admin.sensitive_variable_fields",
    "dag_processor.dag_file_processor_timeout": "core.dag_file_processor_timeout",
    "dag_processor.file_parsing_sort_mode": "scheduler.file_parsing_sort_mode",
    "dag_processor.max_callbacks_per_loop": "scheduler.max_callbacks_per_loop",
    "dag_processor.min_file_process_interval": "scheduler.min_file_process_interval",
    "dag_processor.parsing_pre_import_modules": "scheduler.parsing_pre_import_modules",
    "dag_processor.parsing_processes": "scheduler.parsing_processes",
    "dag_processor.print_stats_interval": "scheduler.print_stats_interval",
    "dag_processor.refresh_interval": "scheduler.dag_dir_list_interval",
    "dag_processor.stale_dag_threshold": "scheduler.stale_dag_threshold",
    "database.load_default_connections": "core.load_default_connections",
    "database.max_db_retries": "core.max_db_retries",
    "database.sql_alchemy_conn": "core.sql_alchemy_conn",
    "database.sql_alchemy_connect_args": "core.sql_alchemy_connect_args",
    "database.sql_alchemy_max_overflow": "core.sql_alchemy_max_overflow",
    "database.sql_alchemy_pool_enabled": "core.sql_alchemy_pool_enabled",
    "database.sql_alchemy_pool_pre_ping": "core.sql_alchemy_pool_pre_ping",
    "database.sql_alchemy_pool_recycle": "core.sql_alchemy_pool_recycle",
    "database.sql_alchemy_pool_size": "core.sql_alchemy_pool_size",
    "database.sql_alchemy_schema": "core.sql_alchemy_schema",
    "database.sql_engine_collation_for_ids": "core.sql_engine_collation_for_ids",
    "database.sql_engine_encoding": "core.sql_engine_encoding",
    "fab.access_denied_message": "webserver.access_denied_message",
    "fab.auth_rate_limit": "webserver.auth_rate_limit",
    "fab.auth_rate_limited": "webserver.auth_rate_limited",
    "fab.expose_hostname": "webserver.expose_hostname",
    "fab.navbar_color": "webserver.navbar_color",
    "fab.navbar_hover_color": "webserver.navbar_hover_color",
    "fab.navbar_text_color": "webserver.navbar_text_color",
    "fab.navbar_text_hover_color": "webserver.navbar_text_hover_color",
    "fab.update_fab_perms": "webserver.update_fab_perms",
    "logging.base_log_folder": "core.base_log_folder",
    "logging.colored_console_log": "core.colored_console_log",
    "logging.colored_formatter_class": "core.colored_formatter_class",
    "logging.colored_log_format": "core.colored_log_format",
    "logging.dag_processor_manager_log_location": "core.dag_processor_manager_log_location",
    "logging.encrypt_s3_logs": "core.encrypt_s3_logs",
    "logging.fab_logging_level": "core.fab_logging_level",
    "logging.interleave_timestamp_parser": "core.interleave_timestamp_parser",
    "logging.log_filename_template": "core.log_filename_template",
    "logging.log_format": "core.log_format",
    "logging.log_processor_filename_template": "core.log_processor_filename_template",
    "logging.logging_config_class": "core.logging_config_class",
    "logging.logging_level": "core.logging_level",
    "logging.remote_base_log_folder": "core.remote_base_log_folder",
    "logging.remote_log_conn_id": "core.remote_log_conn_id",
    "logging.remote_logging": "core.remote_logging",
    "logging.simple_log_format": "core.simple_log_format",
    "logging.task_log_prefix_template": "core.task_log_prefix_template",
    "logging.task_log_reader": "core.task_log_reader",
    "logging.use_historical_filename_templates": "core.use_historical_filename_templates",
    "logging.worker_log_server_port": "celery.worker_log_server_port",
    "metrics.metrics_allow_list": "metrics.statsd_allow_list",
    "metrics.metrics_block_list": "metrics.statsd_block_list",
    "metrics.stat_name_handler": "scheduler.stat_name_handler",
    "metrics.statsd_allow_list": "scheduler.statsd_allow_list",
    "metrics.statsd_custom_client_path": "scheduler.statsd_custom_client_path",
    "metrics.statsd_datadog_enabled": "scheduler.statsd_datadog_enabled",
    "metrics.statsd_datadog_metrics_tags": "scheduler.statsd_datadog_metrics_tags",
    "metrics.statsd_datadog_tags": "scheduler.statsd_datadog_tags",
    "metrics.statsd_host": "scheduler.statsd_host",
    "metrics.statsd_on": "scheduler.statsd_on",
    "metrics.statsd_port": "scheduler.statsd_port",
    "metrics.statsd_prefix": "scheduler.statsd_prefix",
    "operators.default_queue": "celery.default_queue",
    "scheduler.parsing_cleanup_interval": "scheduler.deactivate_stale_dags_interval",
    "scheduler.parsing_processes": "scheduler.max_threads",
    "scheduler.scheduler_idle_sleep_time": "scheduler.processor_poll_interval",
    "scheduler.task_instance_heartbeat_timeout": "scheduler.scheduler_zombie_task_threshold",
    "scheduler.task_queued_timeout_check_interval": "kubernetes_executor.worker_pods_pending_timeout_check_interval",
    "scheduler.ti_metrics_interval": "scheduler.running_metrics_interval",
    "triggerer.capacity": "triggerer.default_capacity",
    "workers.missing_dag_retries": "workers.missing_dag_retires",
}
_NEW_NAMES = {old: new for new, old in _RENAMED.items()}
_NEW_SECTIONS = {old: new for new, old in _RENAMED_SECTIONS.items()}


def current_section(section: str) -> str:
    return _NEW_SECTIONS.get(section, section)


@cache
def spellings(section: str, key: str) -> tuple[Name, ...]:
    """Every name that the setting has had, from the newest to the oldest."""
    if (newest := current_section(section)) in _RENAMED_SECTIONS:
        return (newest, key), (_RENAMED_SECTIONS[newest], key)
    names = [f"{section}.{key}"]
    while newer := _NEW_NAMES.get(names[0]):
        names.insert(0, newer)
    while older := _RENAMED.get(names[-1]):
        names.append(older)
    return tuple(name.partition(".")[::2] for name in names) if len(names) > 1 else ((section, key),)


def is_sensitive(section: str, key: str) -> bool:
    return spellings(section, key)[0] in SENSITIVE


def may_hold_secret(key: str, value: str) -> bool:
    """It is a guess, for settings that Airflow may not know."""
    return key in _SECRET_NAMES or bool(re.search(_SECRET_NAME, key) or re.search(_URL_WITH_LOGIN, value))

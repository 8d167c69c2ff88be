"""Warnings about Airflow settings that turn on a feature which Turnout lacks."""

import os
from collections.abc import Iterator

from turnout import settings

# With each, what Turnout does instead. These change what a task does.
_OF_TASKS = {
    ("core", "xcom_backend"): "keeps every XCom in its database",
    ("core", "enable_xcom_pickling"): "stores XComs as JSON, so a task that pushes some other object fails",
    ("core", "default_impersonation"): "runs every task as its own user",
    ("state_store", "clear_on_success"): "keeps a task's state for as long as its run",
    ("workers", "state_store_backend"): "keeps a task's state in its database",
}
# These matter only to a deployment.
_OF_SERVICES = {
    ("api", "ssl_cert"): "serves plain HTTP, and needs a proxy for TLS",
    ("celery", "extra_celery_config"): "configures Celery itself",
    ("dag_processor", "disable_bundle_versioning"): "keeps each run on the version of the code that it began with",
    ("database", "sql_alchemy_connect_args"): "takes the options of a connection only from its URL",
    ("database", "sql_alchemy_engine_args"): "takes the options of a connection only from its URL",
    ("lineage", "backend"): "sends no lineage",
    ("logging", "logging_config_class"): "writes logs with its own handlers and format",
    ("metrics", "otel_on"): "serves its metrics only to Prometheus",
    ("metrics", "statsd_on"): "serves its metrics only to Prometheus",
    ("sentry", "sentry_on"): "reports nothing to Sentry",
}
_WITHOUT_WORKERS = {("logging", "remote_logging"): "keeps logs in base_log_folder unless it uses workers"}


def warnings(*, uses_workers: bool, foreground: bool) -> Iterator[str]:
    ignored = _OF_TASKS if foreground else _OF_TASKS | _OF_SERVICES | ({} if uses_workers else _WITHOUT_WORKERS)
    for (section, key), instead in ignored.items():
        value = (settings.lookup(section, key) or "").partition(" #")[0].strip()
        if value.lower() not in ("", "false", "f", "0", "{}") and not value.endswith(".BaseXCom"):
            # JSON may hold a password.
            yield f"[{section}] {key} is {'set' if value.startswith('{') else value}, but Turnout {instead}."
    yield from _of_config_file()


def _of_config_file() -> Iterator[str]:
    file, homes = settings.config_file(), settings.home() / "airflow.cfg"
    if not (named := os.environ.get("AIRFLOW_CONFIG")) or settings.absolute(named) == homes:
        return
    if os.environ.get("TURNOUT_HOME"):
        yield f"AIRFLOW_CONFIG is {named}, but since TURNOUT_HOME is set, Turnout reads {file}."
    elif not file.exists():
        yield f"AIRFLOW_CONFIG is {named}, but there is no such file."

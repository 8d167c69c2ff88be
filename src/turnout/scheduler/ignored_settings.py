"""Warnings about Airflow settings that turn on a feature which Turnout lacks."""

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
        value = (settings.lookup(section, key) or "").strip()
        if value.lower() not in ("", "false", "f", "0") and not value.endswith(".BaseXCom"):
            yield f"[{section}] {key} is {value}, but Turnout {instead}."

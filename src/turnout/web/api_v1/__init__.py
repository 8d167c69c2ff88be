"""Airflow 2's REST API. Each route translates its request for the route of `api` that does the same, and the reply."""

from turnout.web.api_v1 import (
    clear_and_mark,
    dags,
    datasets,
    entries,
    event_log,
    plugins,
    runs,
    system,
    task_instances,
    task_output,
)

_MODULES = (dags, runs, task_instances, task_output, clear_and_mark, entries, datasets, event_log, plugins)
PRIVATE = [module.router for module in _MODULES]
PUBLIC = [system.router, system.outside_router]

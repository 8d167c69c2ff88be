"""Airflow 2's REST API. Each route translates its request for the route of `api` that does the same, and the reply."""

from turnout.web.api_v1 import clear_and_mark, dags, entries, runs, system, task_instances, task_output

PRIVATE = [module.router for module in (dags, runs, task_instances, task_output, clear_and_mark, entries)]
PUBLIC = [system.router, system.outside_router]

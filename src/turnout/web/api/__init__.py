"""The REST API. Every route in PRIVATE needs a login, and may require a role as well."""

from importlib import import_module

from turnout.web.api import system

# `task_instances` comes after the other routes of a task, since its {map_index} would match their last segment.
_MODULES = "dags runs analysis task_output clear_and_mark task_instances variables connections pools backfills"
PRIVATE = [import_module(f".{name}", __name__).router for name in _MODULES.split()]
PUBLIC = [system.router]

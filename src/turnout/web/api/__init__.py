"""The REST API. Every route in PRIVATE needs a login, and may require a role as well."""

from turnout.web.api import (
    analysis,
    assets,
    backfills,
    clear_and_mark,
    connections,
    dags,
    event_log,
    hitl,
    plugins,
    pools,
    runs,
    system,
    task_instances,
    task_output,
    variables,
)

# `task_instances` comes after the other routes of a task, since its {map_index} would match their last segment.
_MODULES = (dags, runs, analysis, task_output, clear_and_mark, task_instances, variables, connections, pools, backfills)
PRIVATE = [module.router for module in (*_MODULES, assets, event_log, hitl, plugins)]
PUBLIC = [system.router]

"""The pages. Each is rendered whole on the server, and all that it shows follows from its address."""

from turnout.web.pages import (
    assets,
    dag,
    dag_list,
    entries,
    grid,
    live,
    login,
    revise,
    run,
    task,
    timeline,
    trigger,
    what_if,
)

_MODULES = (dag_list, grid, dag, what_if, trigger, run, timeline, task, revise, entries, live)
PRIVATE = [*(module.router for module in _MODULES), login.leaving]
PUBLIC = [assets.router, login.router]

"""The pages. Each is rendered whole on the server, and all that it shows follows from its address."""

from turnout.web.pages import (
    assets,
    clear_and_mark,
    code,
    dag,
    dag_list,
    entries,
    grid,
    live,
    login,
    old_links,
    run,
    task,
    timeline,
    trigger,
    what_if,
)

_MODULES = (dag_list, grid, dag, code, what_if, trigger, run, timeline, task, clear_and_mark, entries, live)
PRIVATE = [*(module.router for module in _MODULES), login.logout_router, old_links.router]
PUBLIC = [assets.router, login.router]

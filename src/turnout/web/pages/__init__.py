"""The pages. Each is rendered whole on the server, and all that it shows follows from its address."""

from turnout.web.pages import (
    across,
    backfill_form,
    backfills,
    clear_and_mark,
    code,
    dag,
    dag_list,
    dependencies,
    entries,
    grid,
    history,
    live,
    login,
    old_links,
    question,
    run,
    static_files,
    task,
    timeline,
    tokens,
    trigger,
    what_if,
)

_MODULES = (dag_list, grid, dag, code, what_if, trigger, run, timeline, task, clear_and_mark, entries, live)
_PACKAGES = [*across.ROUTERS, *dependencies.ROUTERS, *history.ROUTERS, backfill_form.router, backfills.router]
PRIVATE = [
    *_PACKAGES,
    question.router,
    *(module.router for module in _MODULES),
    login.logout_router,
    tokens.router,
    old_links.router,
]
PUBLIC = [static_files.router, login.router]

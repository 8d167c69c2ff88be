"""Starting a backfill, and following it."""

from turnout.web.pages.render import page_router

router = page_router()

"""The pages that look across all DAGs."""

from turnout.web.pages.across import activity, listings, overview, selection

ROUTERS = [overview.router, listings.router, selection.router, activity.router]

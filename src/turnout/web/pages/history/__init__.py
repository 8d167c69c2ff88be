"""The pages of a DAG's past runs."""

from turnout.web.pages.history import page

ROUTERS = [page.router]

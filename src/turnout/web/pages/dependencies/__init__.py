"""The pages of assets, and of the links between DAGs."""

from turnout.web.pages.dependencies import asset, graph

ROUTERS = [graph.router, asset.router]

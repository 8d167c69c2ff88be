"""The pages. Each is rendered whole on the server, and all that it shows follows from its address."""

from importlib import import_module

from turnout.web.pages import assets, login

_MODULES = "dag_list grid dag what_if trigger run timeline task clear_and_mark entries live"
PRIVATE = [*(import_module(f".{name}", __name__).router for name in _MODULES.split()), login.logout_router]
PUBLIC = [assets.router, login.router]

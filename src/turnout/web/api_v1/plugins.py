"""The plugins."""

from typing import Annotated

from fastapi import Query

from turnout.web.api import plugins as v2
from turnout.web.api.common import Paging
from turnout.web.api_v1.common import Json, Page, picked, router_for
from turnout.web.app_state import CHECKING

router = router_for()

_OF_PLUGIN = """name source macros timetables listeners flask_blueprints global_operator_extra_links
    operator_extra_links appbuilder_menu_items appbuilder_views"""


@router.get("/plugins", dependencies=[CHECKING])
def list_plugins(wanted: Annotated[Page, Query()]) -> Json:
    found = v2.list_plugins(wanted.as_v2(Paging))
    listed = [picked(each, _OF_PLUGIN) | dict.fromkeys(["hooks", "executors", "ti_deps"], ()) for each in found.plugins]
    return {"plugins": listed, "total_entries": found.total_entries}

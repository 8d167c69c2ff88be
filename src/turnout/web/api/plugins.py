"""The plugins, and those that do not import."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, Field

from turnout.operations.admin import plugins
from turnout.operations.workspace import Workspace
from turnout.web.api.common import Paging, router_for
from turnout.web.app_state import CHECKING

router = router_for("Plugins")

Pages = Annotated[list[dict[str, Any]], Field(description="Empty, since Turnout serves no plugin's pages.")]


class Plugin(BaseModel):
    name: str
    source: str
    macros: list[str]
    timetables: list[str]
    unused: list[str] = Field(description="Turnout's own: the parts that are not acted on.")
    listeners: list[str]
    flask_blueprints: list[str]
    global_operator_extra_links: list[str]
    operator_extra_links: list[str]
    appbuilder_menu_items: Pages
    appbuilder_views: Pages
    external_views: Pages
    fastapi_apps: Pages
    fastapi_root_middlewares: Pages
    react_apps: Pages


class Plugins(BaseModel):
    plugins: list[Plugin]
    total_entries: int


class PluginImportError(BaseModel):
    source: str
    error: str


class PluginImportErrors(BaseModel):
    import_errors: list[PluginImportError]
    total_entries: int


_NO_PAGES: dict[str, Any] = {
    name: [] for name, field in Plugin.model_fields.items() if field.annotation == list[dict[str, Any]]
}


@router.get("/plugins", dependencies=[CHECKING])
def list_plugins(wanted: Annotated[Paging, Query()]) -> Plugins:
    """A new process imports them."""
    with Workspace() as workspace:
        found = plugins.survey(workspace).described()
    page = wanted.of(found, {"name": lambda plugin: plugin["name"]})
    shown = [Plugin.model_validate(each | _NO_PAGES | {"source": each["source"] or ""}) for each in page]
    return Plugins(plugins=shown, total_entries=len(found))


@router.get("/plugins/importErrors", dependencies=[CHECKING])
def list_plugin_import_errors() -> PluginImportErrors:
    with Workspace() as workspace:
        errors = plugins.survey(workspace).errors
    found = [PluginImportError(source=source, error=error) for source, error in sorted(errors.items())]
    return PluginImportErrors(import_errors=found, total_entries=len(found))

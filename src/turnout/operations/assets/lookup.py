"""Finding assets for a command, which reads the DAG files that have changed first."""

from turnout.operations.assets.catalog import Catalog
from turnout.operations.dags import lookup
from turnout.operations.workspace import Workspace


def current_catalog(workspace: Workspace) -> Catalog:
    lookup.refresh(workspace)
    return Catalog(workspace.db)

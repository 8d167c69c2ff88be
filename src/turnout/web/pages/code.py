"""The Code page of a DAG and of a run."""

from fastapi import Request, Response

from turnout.core.errors import NotFound
from turnout.operations.dags import stored
from turnout.operations.runs import try_versions
from turnout.store import changes, versions
from turnout.store.db.database import Database
from turnout.store.versions import Version
from turnout.web.app_state import Db
from turnout.web.pages import heading
from turnout.web.pages.history import run_heading
from turnout.web.pages.links import DAG, RUN, DagId, RunId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Number, page, page_router

router = page_router()


@router.get(f"{DAG}/code", dependencies=LIVE)
def code(request: Request, db: Db, dag_id: DagId) -> Response:
    dag = heading.of_dag(request, db, dag_id)
    shown = try_versions.describe(db, dag.version.id)
    return page(
        request,
        "code.html",
        dag=dag,
        version=dag.version,
        run=None,
        shown=shown,
        ran=[],
        is_shown=_is_shown(db, dag.version),
    )


@router.get(f"{RUN}/code", dependencies=LIVE)
def run_code(request: Request, db: Db, dag_id: DagId, run_id: RunId, version: Number = 0) -> Response:
    """`version` is one that an earlier try of the run had."""
    context = run_heading.of(request, db, run := stored.run(db, dag_id, run_id))
    tries = try_versions.by_version(changes.of_run(db, run.id))
    if version not in (0, run.version_id):
        if version not in tries:
            raise NotFound(f"No try of this run had version {version}.")
        context["version"] = versions.load(db, version)
    ran = [(try_versions.describe(db, version_id), each) for version_id, each in tries.items()]
    context["is_shown"] = _is_shown(db, context["version"])
    return page(request, "code.html", **context, shown=try_versions.describe(db, context["version"].id), ran=ran)


def _is_shown(db: Database, version: Version) -> bool:
    """As in Airflow, a file is shown only to those who may see every DAG in it."""
    if not db.visible:
        return True
    with db.showing_all():
        defined = versions.dags_in(db, version.file)
    return all(map(db.shows, defined))

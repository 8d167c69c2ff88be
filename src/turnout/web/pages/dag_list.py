"""The list of DAGs."""

import time
from collections import Counter
from typing import Literal

from fastapi import Request, Response

from turnout import dag_sources
from turnout.core import reasons
from turnout.core.states import RunState
from turnout.operations.dags import backlog, pause, stored
from turnout.store import dags, page_queries, runs, source_states, versions
from turnout.store.across import outcomes, under_way
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database
from turnout.web.app_state import Db, Shared
from turnout.web.auth.access import AsUser
from turnout.web.pages import heading, links
from turnout.web.pages.across.overview import HOURS_BY_DEFAULT
from turnout.web.pages.heading import Heading
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Form, Number, page, page_router, redirect

router = page_router()

_ROWS, _RECENT, _MOST_ERRORS = 50, 12, 20

Show = Literal["all", "active", "paused", "running", "failed"]


@router.get("/dags", dependencies=LIVE)
def dag_list(
    request: Request, db: Db, shared: Shared, q: str = "", tag: str = "", show: Show = "all", start: Number = 0
) -> Response:
    files, words = dags.files(db), q.casefold().split()
    active = dags.active(db)
    digests = page_queries.current_digests(db)
    failures, going = _failures(db), {group.dag_id for group in under_way.run_groups(db, time.time())}

    def kinds_of(dag: DagRecord) -> list[str]:
        ending = ["failed"] * (dag.dag_id in failures) + ["running"] * (dag.dag_id in going)
        return ["all", "paused" if dag.is_paused else "active", *ending]

    def matches(dag: DagRecord) -> bool:
        tags = shared.tags_of(db, dag.version_id, digests.get(dag.version_id, ""))
        text = " ".join([dag.dag_id, *dag.owners, *tags]).casefold()
        return all(word in text for word in words) and (not tag or tag in tags)

    def row(dag: DagRecord) -> Heading:
        version, file = loaded[dag.version_id], files.get(dag.path)
        findings = heading.findings_of(request, db, digests[version.id], version) if version.id in digests else None
        return Heading(version, dag, file.error if file else None, findings)

    found = list(filter(matches, active)) if words or tag else active
    shown = [dag for dag in found if show in kinds_of(dag)]
    on_page = shown[start : start + _ROWS]
    loaded = versions.load_many(db, [dag.version_id for dag in on_page])
    recent = page_queries.latest_runs_of_each(db, [dag.dag_id for dag in on_page], _RECENT)
    known = {dag.dag_id for dag in active}
    others = [each for each in runs.dag_ids(db) if each not in known and q.casefold() in each.casefold()]
    errors = [file for file in files.values() if file.error]
    return page(
        request,
        "dags.html",
        rows=[(row(dag), recent[dag.dag_id]) for dag in on_page],
        others=[runs.latest(db, dag_id) for dag_id in others[:_ROWS]] if show == "all" and not (tag or start) else [],
        counts=Counter(kind for dag in found for kind in kinds_of(dag)),
        paging=(start, _ROWS, len(shown)),
        errors=errors[:_MOST_ERRORS],
        error_count=len(errors),
        has_dags=bool(active),
        source_errors=[text for each in source_states.by_name(db).values() if (text := each.error or each.warning)],
        sources=dag_sources.configured(),
        q=q,
        tag=tag,
        show=show,
        failures=failures,
        hours=HOURS_BY_DEFAULT,
    )


def _failures(db: Database) -> dict[str, str]:
    """The DAGs that failed lately or in their latest run, each with the list in which the failure is."""
    since, found = time.time() - HOURS_BY_DEFAULT * 3600, {}
    for dag_id, (state, reason) in outcomes.of_latest_runs(db).items():
        if isinstance(reason, reasons.LeavesEnded) and reason.failed:
            found[dag_id] = "/tasks"
        elif state is RunState.FAILED:
            found[dag_id] = "/runs"
    found |= dict.fromkeys(outcomes.dags_with_failed_runs(db, since), "/runs")
    return found | dict.fromkeys(outcomes.dags_with_failed_tasks(db, since), "/tasks")


@router.post(f"{DAG}/pause")
def set_paused(actor: AsUser, db: Db, dag_id: DagId, form: Form) -> Response:
    paused, back = form.get("paused") == "true", links.within_site(form.get("next"))
    if not (paused or "confirmed" in form) and backlog.of(db, stored.dag(db, dag_id)).is_catching_up:
        return redirect(links.dag(dag_id, "unpause", next=back))
    pause.set_paused_if_changed(actor, db, dag_id, paused)
    return redirect(back)


@router.get(f"{DAG}/unpause")
def confirm_unpausing(request: Request, actor: AsUser, db: Db, dag_id: DagId, next: str = "") -> Response:
    dag, back = stored.dag(db, dag_id), links.within_site(next)
    if not dag.is_paused:
        return redirect(back)
    return page(
        request, "unpause.html", dag=heading.of_dag(request, db, dag_id), backlog=backlog.of(db, dag), back=back
    )

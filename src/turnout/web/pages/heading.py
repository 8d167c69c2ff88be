"""The heading of every page of a DAG, and of a run."""

from collections import Counter
from typing import NamedTuple, cast

from fastapi import Request

from turnout.analysis.checks.across_dags.project import Project
from turnout.analysis.checks.finding import Severity
from turnout.analysis.why.explanation import Sentence
from turnout.core import timetables
from turnout.core.graph import Graph
from turnout.operations.dags import checks, dag_details, stored
from turnout.operations.dependencies import asset_waits
from turnout.store import dags, page_queries, source_states
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database
from turnout.store.source_states import SourceState
from turnout.store.versions import Version
from turnout.web.app_state import state_of

_LONGEST_CONDITION = 40


class Heading(NamedTuple):
    version: Version
    # None for a DAG that has only been run from a file elsewhere.
    record: DagRecord | None
    import_error: str | None
    # None until the DAG has been checked.
    findings: Counter[Severity] | None
    source: SourceState | None = None
    import_mode: str | None = None
    # Which assets its next run waits for.
    asset_wait: Sentence | None = None

    @property
    def graph(self) -> Graph:
        return self.version.graph

    @property
    def dag_id(self) -> str:
        return self.graph.dag_id

    @property
    def is_active(self) -> bool:
        return bool(self.record and self.record.is_active)

    @property
    def schedule(self) -> str:
        if isinstance(self.graph.schedule, timetables.Never):
            text = asset_waits.summary(condition) if (condition := self.graph.asset_condition) else ""
            return text and f"on {text if len(text) <= _LONGEST_CONDITION else text[:_LONGEST_CONDITION] + '…'}"
        return timetables.summary(self.graph.schedule)

    @property
    def next_run(self) -> float | None:
        plan = dag_details.next_run(self.record) if self.record and not self.record.is_paused else None
        return plan.run_after if plan else None


def of_dag(request: Request, db: Database, dag_id: str) -> Heading:
    record, version = dags.get(db, dag_id), stored.version(db, dag_id)
    file = dags.file(db, record.path) if record and record.is_active else None
    # A file that is gone, or was never in the DAGs folder, is imported only when someone asks for its findings.
    findings = findings_of(request, db, page_queries.digests(db, [version.id])[version.id], version) if file else None
    source = source_states.get(db, record.source) if record and record.is_active else None
    error, mode = file.error if file else None, dag_details.import_mode(file)
    return Heading(version, record, error, findings, source, mode, asset_waits.of_dag(db, record))


def findings_of(request: Request, db: Database, digest: str, version: Version) -> Counter[Severity] | None:
    def project() -> Project:
        # The rows of a list share one look at the database.
        if not hasattr(request.state, "project"):
            request.state.project = state_of(request).project.current(db)
        return cast(Project, request.state.project)

    if not (inspection := state_of(request).inspector.peek(digest, version)):
        return None
    subject, alone = inspection
    return Counter(each.severity for each in checks.in_project(alone, version.file, subject, project).report.findings)

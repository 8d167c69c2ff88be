"""Finding out whether an installation can move: what loads, what differs, and what would not be acted on."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from turnout import extensions
from turnout.analysis.subject import Subject
from turnout.operations.admin import plugins
from turnout.operations.dags import health
from turnout.operations.migrate import entries, not_acted_on, serialized_dags
from turnout.operations.migrate.comparison import ComparedDag, Comparer, Result
from turnout.operations.migrate.findings import Finding, Findings, Kind
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.recorded import AIRFLOWS_EXAMPLE
from turnout.operations.migrate.report import Progress, Report
from turnout.operations.migrate.trial import trial
from turnout.operations.workspace import Workspace
from turnout.parsing.parser import ParseResult
from turnout.store import dags

_LONGEST_CAUSE = 300
_LACKING = re.compile(r"Turnout does not have airflow[\w.]*\w")
_LACKING_ADVICE = "Change the file to do without, or leave its DAGs in Airflow. See docs/compatibility.md."
_LOAD_ADVICE = (
    "If a file needs environment variables or a PYTHONPATH that Airflow has, export them here. --json has each "
    "traceback."
)
_PLUGIN_ADVICE = {
    True: "A task that uses its macros or imports it would fail. Mend it, or remove it if none does.",
    False: "It has no macros, so tasks do not need it. Remove it after the move.",
}
_GONE_ADVICE = "If it was deleted, let Airflow parse its folder. If not, see to [core] dags_folder and .airflowignore."
_UNMADE_ADVICE = "If the file makes its DAGs from environment variables, export Airflow's here."


class CheckedFile(NamedTuple):
    # Within its source.
    name: str
    path: str
    error: str | None
    fails_in_airflow: bool


@dataclass
class MigrationPlan:
    files: list[CheckedFile]
    dags: list[ComparedDag]
    findings: list[Finding]

    @property
    def can_move(self) -> bool:
        return not any(each.breaks for each in self.findings)


def make(airflow: Installation, progress: Progress) -> MigrationPlan:
    findings, report = Findings(), Report()
    results: list[ParseResult] = []
    not_acted_on.not_copied(airflow, findings)
    # The trial needs no users, but the plan says which would be left.
    entries.read_users(airflow, report)
    with trial(airflow, progress, report, inspected=results) as workspace:
        survey = plugins.survey(workspace)
        results = [each for each in results if each.file.path != str(extensions.plugins_folder())]
        files = list(_check_files(airflow, workspace, results, survey, findings))
        compared = list(_compare(airflow, workspace, results, findings, progress))
        compared += _missing(airflow, workspace, files, {each.dag_id for each in compared}, findings)
        not_acted_on.in_settings(workspace, findings)
    for path, error in survey.errors.items():
        breaks = _may_serve_tasks(path)
        findings.add(Kind.PLUGIN_ERROR, _cause(error), _PLUGIN_ADVICE[breaks], path, breaks=breaks)
    for plugin in survey.plugins:
        not_acted_on.in_plugin(plugin, findings)
    # A password that Airflow does not have is not left behind. The import names those users.
    for left in (each for each in report.left.values() if each.what != "passwords"):
        message = f"{left.what[0].upper()}{left.what[1:]}, since {left.why}"
        findings.add(Kind.LEFT_BEHIND, message, "Set them anew after the import.", *left.names)
    return MigrationPlan(files, sorted(compared, key=lambda dag: dag.dag_id), findings.in_order())


def _check_files(
    airflow: Installation,
    workspace: Workspace,
    results: list[ParseResult],
    survey: plugins.PluginSurvey,
    findings: Findings,
) -> Iterator[CheckedFile]:
    columns = f"filename, {airflow.optional('import_error', 'bundle_name')}"
    rows = airflow.stream(tuple[str | None, str | None], f"SELECT {columns} FROM import_error")
    failing_there = {_place(workspace, name, bundle) for name, bundle in rows if name}
    errors = {each.path: each.message for each in health.load_errors(workspace.db)}
    # A source that cannot be fetched has an error, and no files.
    for path in sorted({each.file.path for each in results} | (errors.keys() - survey.errors.keys())):
        file = CheckedFile(_name(workspace, path), path, errors.get(path), os.path.realpath(path) in failing_there)
        if file.error and file.fails_in_airflow:
            advice = "They have no part in the move. Mend them, or list them in .airflowignore."
            findings.add(Kind.FAILS_IN_AIRFLOW, _cause(file.error), advice, file.name)
        elif file.error:
            advice = _LACKING_ADVICE if _LACKING.match(cause := _cause(file.error)) else _LOAD_ADVICE
            findings.add(Kind.IMPORT_ERROR, cause, advice, file.name, breaks=True)
        yield file


def _compare(
    airflow: Installation, workspace: Workspace, results: list[ParseResult], findings: Findings, progress: Progress
) -> Iterator[ComparedDag]:
    progress("Reading Airflow's DAGs", 0, 0)
    theirs = {dag.dag_id: dag for dag in serialized_dags.read(airflow)}
    comparer = Comparer(airflow, workspace, findings)
    # Of two files with one DAG id, only one has been stored.
    paths = {dag.dag_id: dag.path for dag in dags.active(workspace.db)}
    ours = [(graph, it) for it in results for graph in it.loaded.graphs if paths.get(graph.dag_id) == it.file.path]
    for done, (graph, result) in enumerate(ours):
        progress("Comparing the DAGs", done, len(ours))
        not_acted_on.in_dag(Subject.among(result.loaded.facts, graph), findings)
        yield comparer.compare(graph, result, theirs.get(graph.dag_id))


def _missing(
    airflow: Installation, workspace: Workspace, files: list[CheckedFile], found: set[str], findings: Findings
) -> Iterator[ComparedDag]:
    """Airflow's DAGs that are not here. Its own examples do not count."""
    by_place = {os.path.realpath(file.path): file for file in files}
    relative, bundle = (airflow.optional("dag", column, "d") for column in ("relative_fileloc", "bundle_name"))
    query = f"SELECT dag_id, fileloc, {relative}, {bundle} FROM dag d WHERE {serialized_dags.is_active(airflow, 'd')}"
    for dag_id, path, name, source in airflow.rows(tuple[str, str | None, str | None, str | None], query):
        file = by_place.get(_place(workspace, name or path or "", source))
        if dag_id in found or (not file and AIRFLOWS_EXAMPLE.search(path or "")):
            continue
        if not file:
            findings.add(Kind.MISSING_DAG, "Its file is not among those found", _GONE_ADVICE, dag_id, breaks=True)
        elif not file.error:
            findings.add(Kind.MISSING_DAG, f"{file.name} loads without it", _UNMADE_ADVICE, dag_id, breaks=True)
        yield ComparedDag(dag_id, path or "", Result.MISSING)


def _may_serve_tasks(plugin: str) -> bool:
    """Whether a plugin that does not load may be a helper module, or have macros. An entry point may."""
    try:
        text = Path(plugin).read_bytes()
    except OSError:
        return True
    return b"AirflowPlugin" not in text or b"macros" in text


def _place(workspace: Workspace, path: str, bundle: str | None) -> str:
    """Where this machine has a file that Airflow names. Airflow 3 names it within its bundle."""
    roots = [source.root for source in workspace.sources if source.name == bundle]
    return os.path.realpath(os.path.join(roots[0], path) if roots else path)


def _name(workspace: Workspace, path: str) -> str:
    for source in workspace.sources:
        if source.root in Path(path).parents:
            prefix = f"{source.name}:" if len(workspace.sources) > 1 else ""
            return f"{prefix}{Path(path).relative_to(source.root)}"
    return path


def _cause(error: str) -> str:
    """Without the place, so that files with one cause make one finding."""
    cause = re.sub(r"^/.*?(:\d+)?: ", "", error.splitlines()[0], count=1)
    if lacking := _LACKING.search(cause):
        return lacking[0]
    return cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}..."

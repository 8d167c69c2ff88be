"""`turnout run`."""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from turnout import dag_folder
from turnout.analysis.subject import Subject
from turnout.cli import options
from turnout.control.run_request import RunRequest
from turnout.core.graph import Graph
from turnout.operations.dags import loader
from turnout.operations.workspace import Workspace
from turnout.processes.dag_process import DagProcess
from turnout.snapshots import pins

if TYPE_CHECKING:
    from turnout.operations.runs.console import Finished


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dag", "dag_id", metavar="ID", help="Which DAG, if the file has several.")
@options.conf
@click.option("-l", "--logical-date", type=options.DATE, help="By default, now.")
@click.option("-r", "--run-id", metavar="ID", help="The id of a run that was killed takes it up again.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and the logs to standard error.")
@options.verbose
def run(
    file: Path,
    dag_id: str | None,
    conf: dict[str, Any] | None,
    logical_date: datetime | None,
    run_id: str | None,
    as_json: bool,
) -> None:
    """Run a DAG file now, with no set-up and no scheduler.

    The errors and warnings of `turnout check` come first, and do not stop the run.
    Exits with 0 if the run succeeded, 1 if it failed, and 2 if it could not begin.
    """
    with options.exit_on_user_error(2), Workspace(inspect=True) as workspace:
        process = loader.begin_loading(workspace, pins.pin(dag_folder.read_named(file)))
        # Files that the run loads later are not checked.
        workspace.dag_processes.inspects = False
        # These are imported here, while the DAG process imports the DAG file.
        from turnout.core.states import RunState
        from turnout.operations.runs import foreground
        from turnout.operations.runs.console import Console

        graph = loader.finish_loading(workspace, process, dag_id)
        _warn(workspace, process, graph)
        with Console(sys.stderr if as_json else sys.stdout) as console:
            finished = foreground.run(workspace, graph, process.file, RunRequest(conf, logical_date, run_id), console)
        console.summarize(finished)
        if as_json:
            click.echo(json.dumps(_as_data(workspace, finished)))
    sys.exit(finished.record.state is not RunState.SUCCESS)


def _warn(workspace: Workspace, process: DagProcess, graph: Graph) -> None:
    assert process.loaded
    subject = Subject.among(process.loaded.facts, graph)
    # Most DAGs have nothing to prove, and importing the checks takes longer than running a few tasks.
    if not subject.is_straightforward or subject.looks_outside or subject.may_lack_values:
        from turnout.cli.render import findings

        for finding in findings.before_run(workspace, process.file, subject, process.loaded.graphs):
            click.echo(f"{finding}\n", err=True)


def _as_data(workspace: Workspace, finished: "Finished") -> dict[str, object]:
    from turnout.analysis.wording import brief
    from turnout.core import values
    from turnout.store import xcoms

    record, returned = finished.record, xcoms.return_values(workspace.db, finished.record.id)
    tasks = [
        {
            "task_id": task.task_id,
            "map_index": task.map_index,
            "state": task.state.public,
            "try_number": task.try_number,
            "return_value": values.plain(returned.get(task.key, "null")),
            "reason": task.reason and brief(task.reason),
            "started_at": task.started_at,
            "ended_at": task.ended_at,
        }
        for task in finished.instances
    ]
    reason = record.reason and brief(record.reason)
    return {"dag_id": record.dag_id, "run_id": record.run_id, "state": record.state, "reason": reason, "tasks": tasks}

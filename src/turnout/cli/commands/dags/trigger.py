"""`turnout dags trigger` and `test`."""

import re
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from turnout.analysis import diagrams, summary
from turnout.cli import options, progress
from turnout.cli.render import exports, output
from turnout.control.run_request import RunRequest
from turnout.core.errors import UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import FAILURES, RunState, TaskState
from turnout.core.topology import Topology
from turnout.operations.actor import Actor
from turnout.operations.dags import loader, lookup, stored
from turnout.operations.runs.trigger import trigger as trigger_run
from turnout.operations.workspace import Workspace
from turnout.snapshots import pins
from turnout.store import runs, versions
from turnout.store.db.database import Database


@click.command()
@click.argument("dag_id")
@click.option("-r", "--run-id", metavar="ID")
@options.conf
@click.option("-l", "--logical-date", "-e", "--exec-date", type=options.DATE, help="By default, now.")
@click.option("--no-replace-microseconds", is_flag=True, help="Keep the microseconds of the present time.")
@click.option("--wait", is_flag=True, help="Wait for the run to end, and exit with 1 if it fails.")
@options.output
@options.subdir
def trigger(
    dag_id: str,
    run_id: str | None,
    conf: dict[str, Any] | None,
    logical_date: datetime | None,
    no_replace_microseconds: bool,
    wait: bool,
    form: str,
) -> None:
    """Queue a run for the scheduler."""
    request = RunRequest(conf, logical_date, run_id, keeps_microseconds=no_replace_microseconds)
    with Workspace() as workspace:
        db, dag = workspace.db, lookup.find_dag(workspace, dag_id)
        if error := stored.import_error(db, dag):
            output.note(f"{error}\nThe run will use the last version that loaded.")
        run, has_scheduler = trigger_run(Actor.command_line(), db, dag_id, request)
        progress.note_obstacles("the run stays", dag, has_scheduler=has_scheduler)
        if wait:
            run = _wait_for(db, run)
        output.show([output.triggered(run)], form)
        if wait and run.state.finished:
            output.note(summary.table(run, _in_graph_order(db, run)))
    sys.exit(wait and run.state is not RunState.SUCCESS)


def _wait_for(db: Database, run: RunRecord) -> RunRecord:
    for _ in progress.while_it_can_go_on(db, run.dag_id):
        if not (current := runs.by_id(db, run.id)):
            raise UserError(f"The run {run.run_id} was deleted.")
        if (run := current).state.finished:
            break
    return run


def _in_graph_order(db: Database, run: RunRecord) -> list[TaskInstanceRecord]:
    position = Topology(versions.load(db, run.version_id).graph).position
    return sorted(runs.instances(db, run.id), key=lambda each: position.get(each.task_id, len(position)))


@click.command()
@click.argument("dag_id")
@click.argument("logical_date", type=options.DATE, required=False)
@options.conf
@click.option("-f", "--dagfile-path", "-S", "--subdir", "path", type=click.Path(path_type=Path), help="Where it is.")
@click.option("--mark-success-pattern", type=options.PATTERN, help="Tasks whose ids match succeed without running.")
@click.option("--show-dagrun", is_flag=True, help="Print the finished run as DOT.")
@click.option("--save-dagrun", type=click.Path(path_type=Path), help="Save it as .dot, or drawn by Graphviz.")
@options.accepted("--use-executor", is_flag=True)
@options.bundle
def test(
    dag_id: str,
    logical_date: datetime | None,
    conf: dict[str, Any] | None,
    path: Path | None,
    mark_success_pattern: re.Pattern[str] | None,
    show_dagrun: bool,
    save_dagrun: Path | None,
) -> None:
    """Run a DAG now, with no scheduler."""
    from turnout.operations.runs import foreground
    from turnout.operations.runs.console import Console

    request = RunRequest(conf, logical_date, triggered_by="test")
    with Workspace() as workspace:
        process = loader.begin_loading(workspace, pins.pin(lookup.find_file(workspace, dag_id, path)))
        graph = loader.finish_loading(workspace, process, dag_id)
        marked = mark_success_pattern.fullmatch if mark_success_pattern else None
        with Console(sys.stdout) as console:
            finished = foreground.run(workspace, graph, process.file, request, console, marked)
    console.summarize(finished)
    dot = diagrams.as_dot(graph, {task.task_id: task.state for task in sorted(finished.instances, key=_severity)})
    if show_dagrun:
        click.echo(dot)
    if save_dagrun:
        exports.save_drawing(dot, save_dagrun)
    if finished.record.state is RunState.FAILED:
        raise UserError("DagRun failed")


def _severity(task: TaskInstanceRecord) -> tuple[bool, bool]:
    """A mapped task is drawn as failed if any index has, and as skipped only if all are."""
    return task.state in FAILURES, task.state is not TaskState.SKIPPED

"""`turnout tasks questions` and `answer`."""

from typing import Any

import click

from turnout.cli import options
from turnout.cli.render import output
from turnout.core.approvals.questions import quoted
from turnout.core.states import UNMAPPED
from turnout.operations.actor import Actor
from turnout.operations.dags import lookup, stored
from turnout.operations.runs import questions
from turnout.operations.workspace import Workspace
from turnout.store.searches import Condition, Search
from turnout.store.task_data import questions as stored_questions


@click.command("questions")
@click.argument("dag_id", required=False)
@options.limit
@options.output
def list_questions(dag_id: str | None, limit: int, form: str) -> None:
    """List the tasks that wait for a person, the oldest first. JSON and YAML also have each body."""
    with Workspace() as workspace:
        conditions = [stored_questions.IS_OPEN]
        if dag_id:
            lookup.require_known(workspace, dag_id)
            conditions.append(Condition("dag_id", "in", [dag_id]))
        found = stored_questions.find(workspace.db, Search(conditions, ["created_at"], limit))
    rows = [
        {
            "dag_id": run.dag_id,
            "task_id": asked.key.task_id,
            "run_id": run.run_id,
            "map_index": "" if asked.key.map_index == UNMAPPED else asked.key.map_index,
            "subject": asked.question.subject,
            "options": list(asked.question.options),
            "params": list(asked.question.params),
            "assigned_users": [each.username for each in asked.question.assigned],
            "created_at": output.when(asked.asked_at),
        }
        | ({"body": asked.question.body} if form in ("json", "yaml") else {})
        for run, asked in found
    ]
    output.show(rows, form)


@click.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("run_name", metavar="RUN")
@click.argument("chosen", metavar="OPTION...", nargs=-1)
@click.option("-p", "--params", type=options.CONF, help="A JSON object. A param that it lacks has its default.")
@options.map_index
def answer(
    dag_id: str, task_id: str, run_name: str, chosen: tuple[str, ...], params: dict[str, Any] | None, map_index: int
) -> None:
    """Answer a task that waits for a person. Only the first answer counts."""
    with Workspace() as workspace:
        db, run = workspace.db, lookup.find_run(workspace, dag_id, run_name)
        asked = questions.latest(db, run, stored.task(db, run, task_id, map_index, "--map-index"))
        given = questions.answer(Actor.command_line(), db, run, asked, chosen, params or {})
    click.echo(f"Answered {asked.key} with {quoted(given.chosen)}.")

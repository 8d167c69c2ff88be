"""Answers to user code's questions that need only the database, and not a run in progress."""

from turnout.core import questions
from turnout.core.errors import Refusal
from turnout.core.questions import KnownDag, Question
from turnout.store import assets, connections, dags, runs, task_state, variables, versions, xcoms
from turnout.store.database import Database


def answer(db: Database, question: Question) -> object:
    match question:
        case questions.PullXComs():
            return xcoms.pull(db, question)
        case questions.GetVariable(key):
            return variables.get(db, key)
        case questions.SetVariable():
            with db.transaction():
                variables.put(db, question)
            return None
        case questions.GetTaskState():
            return task_state.get(db, question)
        case questions.SetTaskState():
            task_state.put(db, question)
            return None
        case questions.GetConnection(conn_id):
            return connections.get(db, conn_id)
        case questions.ListTasks(dag_id, run_id, task_ids):
            run = runs.get(db, dag_id, run_id)
            return runs.instances(db, run.id, task_ids) if run else []
        case questions.FindRuns(dag_id, run_id, states, at, before, limit, types):
            return runs.find(db, dag_id, run_id=run_id, states=states, at=at, before=before, limit=limit, types=types)
        case questions.GetSqlDialect():
            return db.connection.dialect.name
        case questions.FindDag(dag_id):
            dag = dags.get(db, dag_id)
            return KnownDag(versions.load(db, dag.version_id).graph, dag.is_paused) if dag and dag.is_active else None
        case questions.FindAsset(reference):
            return assets.declared(db, reference)
        case questions.FindAssetEvents():
            return assets.find_events(db, question)
        case questions.ListTriggeringEvents(dag_id, run_id):
            run = runs.get(db, dag_id, run_id)
            return assets.delivered_to(db, run.id) if run else []
    raise Refusal("This works only inside a running task.")

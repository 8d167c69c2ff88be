"""Answers to user code's questions that need only the database, and not a run in progress."""

from turnout.core import task_requests
from turnout.core.errors import UserError
from turnout.core.task_requests import ApiRequest, KnownDag
from turnout.store import assets, connections, dags, runs, task_state, variables, versions, xcoms
from turnout.store.db.database import Database


def answer(db: Database, question: ApiRequest) -> object:
    match question:
        case task_requests.PullXComs():
            return xcoms.pull(db, question)
        case task_requests.GetVariable(key):
            return variables.get(db, key)
        case task_requests.SetVariable():
            with db.transaction():
                variables.put(db, question)
            return None
        case task_requests.GetTaskState():
            return task_state.get(db, question)
        case task_requests.SetTaskState():
            task_state.put(db, question)
            return None
        case task_requests.GetConnection(conn_id):
            return connections.get(db, conn_id)
        case task_requests.ListTasks(dag_id, run_id, task_ids):
            run = runs.get(db, dag_id, run_id)
            return runs.instances(db, run.id, task_ids) if run else []
        case task_requests.FindRuns(dag_id, run_id, states, at, before, limit, types):
            return runs.find(db, dag_id, run_id=run_id, states=states, at=at, before=before, limit=limit, types=types)
        case task_requests.GetSqlDialect():
            return db.connection.dialect.name
        case task_requests.FindDag(dag_id):
            dag = dags.get(db, dag_id)
            return KnownDag(versions.load(db, dag.version_id).graph, dag.is_paused) if dag and dag.is_active else None
        case task_requests.FindAsset(reference):
            return assets.declared(db, reference)
        case task_requests.FindAssetEvents():
            return assets.find_events(db, question)
        case task_requests.ListTriggeringEvents(dag_id, run_id):
            run = runs.get(db, dag_id, run_id)
            return assets.delivered_to(db, run.id) if run else []
    raise UserError("This works only inside a running task.")

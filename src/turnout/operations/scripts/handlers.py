"""The handler of each request of a script."""

from functools import partial

from turnout.core.topology import Topology
from turnout.operations import slow_requests
from turnout.operations.scripts import runs_by_hand
from turnout.runner.ipc import script_protocol as protocol
from turnout.runner.ipc.channel import Channel
from turnout.store.db.database import Database
from turnout.task_api import handlers
from turnout.task_api.detached import DetachedTry
from turnout.task_api.xcom_cache import XComCache


def handle(request: protocol.ScriptRequest, script: Channel[protocol.FromScript]) -> object:
    # Most scripts need neither the engine nor the analysis, which are slow to import.
    if isinstance(request, protocol.RunDag):
        from turnout.operations.scripts import dag_test

        return dag_test.run(request, script)
    if isinstance(request, protocol.Simulate | protocol.ReadRun | protocol.Explain):
        from turnout.operations.scripts import ended_runs

        return ended_runs.handle(request)
    if isinstance(request, protocol.Prove | protocol.Check):
        from turnout.operations.scripts import proofs

        return proofs.handle(request)
    # The database is opened each time, since a test may delete or replace it between two requests.
    with Database() as db:
        api = handlers.for_database(db, partial(slow_requests.handle, db))
        match request:
            case protocol.InRun(run, graph, inner):
                return DetachedTry(api, db, XComCache(db, run, Topology(graph)), None).handle(inner)
            case protocol.CreateRun():
                return runs_by_hand.create(db, request)
            case protocol.BeginTry():
                return runs_by_hand.begin_try(db, request)
            case protocol.EndTry():
                runs_by_hand.end_try(db, request)
                return None
        return api.handle(request)

"""What is known of a stored run, for its explanation."""

from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.reader import PLAIN, Reader
from turnout.core.records import RunRecord
from turnout.core.topology import Topology
from turnout.operations.runs import blockers
from turnout.store import changes, runs, versions
from turnout.store.db.database import Database


def evidence_of(db: Database, run: RunRecord, reader: Reader = PLAIN) -> Evidence:
    _, graph, file = versions.load(db, run.version_id)
    topology = Topology(graph)
    of_tasks = blockers.OfTasks(db, run, topology, reader)
    return Evidence(
        topology,
        f"The run {run.run_id} of {run.dag_id}",
        run.state,
        run.reason,
        runs.instances(db, run.id),
        changes.of_run(db, run.id),
        file,
        blockers.of_run(db, run, graph, reader),
        of_tasks.blocker,
        of_tasks.full_pool,
        reader,
        run,
    )

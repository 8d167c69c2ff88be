"""The rows of `version_tasks`, which are derived from the versions' graphs."""

from sqlalchemy import Connection, exists, select

from turnout.core.graph import Graph
from turnout.core.priorities import priorities
from turnout.core.topology import Topology
from turnout.store.tables import version_tasks, versions


def of_version(version_id: int, graph: Graph) -> list[dict[str, object]]:
    totals = priorities(Topology(graph))
    return [
        {
            "version_id": version_id,
            "task_id": task.task_id,
            "operator": task.operator,
            "pool": task.claim.pool,
            "pool_slots": task.claim.slots,
            "queue": task.claim.queue,
            "priority_weight": totals[task.task_id].weight,
            "retries": task.retry.times,
        }
        for task in graph.tasks
    ]


def add_missing(connection: Connection) -> None:
    lacking = select(versions.c.id).where(~exists().where(version_tasks.c.version_id == versions.c.id))
    for version_id in connection.scalars(lacking).all():
        graph = connection.scalars(select(versions.c.graph).where(versions.c.id == version_id)).one()
        if rows := of_version(version_id, graph):
            connection.execute(version_tasks.insert(), rows)

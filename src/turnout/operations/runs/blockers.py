"""What keeps a queued run or a scheduled task from starting. Each text completes "it waits because ..."."""

import shlex
import time
from collections.abc import Callable
from functools import cache, partial

from msgspec.structs import replace

from turnout import settings
from turnout.control import owners
from turnout.core.errors import listing
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph, Resources, TaskSpec
from turnout.core.limits import Limit, Usage
from turnout.core.records import SCHEDULER, Owner, RunRecord, iso
from turnout.core.states import LAUNCHED, RunState, TaskState
from turnout.core.topology import Topology
from turnout.store import backfills, dags, depends_on_past, ownership, pools, problems, runs, versions
from turnout.store.cluster import leases
from turnout.store.db.database import Database
from turnout.store.ownership import RunQueue

_LEFT_IN_AIRFLOW = "had not ended in Airflow at the last import. Once it has: turnout migrate import"


def of_run(db: Database, run: RunRecord, graph: Graph) -> str | None:
    if run.state.finished:
        return None
    if graph.parent and run.state is RunState.QUEUED and not run.owner:
        return f"it is a subdag, and begins when its task in {graph.parent} does"
    if not _is_scheduled(run):
        is_gone = not run.owner or not owners.is_alive(run.owner)
        return f"the command that was running it is gone. Run it again with --run-id {run.run_id}" if is_gone else None
    if not owners.is_alive(SCHEDULER):
        return "no scheduler is running. Start one with: turnout scheduler"
    if (dag := dags.get(db, run.dag_id)) and dag.is_paused:
        return of_pause(dag)
    if run.state is not RunState.QUEUED:
        return None
    backfill = backfills.get(db, run.backfill_id) if run.backfill_id else None
    if backfill and backfill.is_paused:
        return f"its backfill is paused. To let it run: turnout backfill unpause {backfill.id}"
    if run.run_type == "manual" and run.run_after > time.time():
        return f"it is not to run before {iso(run.run_after)}"
    limit = (backfill or (dag.timing if dag else graph)).max_active_runs
    if ownership.count_unfinished(db, RunQueue(run.dag_id, run.backfill_id), held=True) >= limit:
        return f"the {'backfill' if backfill else 'DAG'} is at its max_active_runs of {limit}"
    return _problem(db, run, "import")


def of_pause(dag: dags.DagRecord) -> str:
    return f"{dag.paused_because or 'the DAG is paused'}. To let it run: turnout dags unpause {dag.dag_id}"


def of_tasks(
    db: Database, run: RunRecord, topology: Topology, usages: dict[str | None, Usage] | None = None
) -> Callable[[TaskInstanceRecord], str | None]:
    """Returns a function that gives a task's blocker. What tasks have in common is queried once, on first use.

    A caller that asks about several runs gives each the same `usages`, which keeps what each owner holds.
    """
    graph, known = topology.graph, {} if usages is None else usages
    on_run = cache(partial(of_run, db, run, graph))
    usage = cache(lambda: known.get(run.owner) or known.setdefault(run.owner, _usage(db, run)))
    in_queue = cache(partial(_in_queue, db))
    is_driven = cache(lambda: owners.is_alive(run.owner or SCHEDULER))

    @cache
    def blocker_of(task_id: str, state: TaskState, claim: Resources | None) -> str | None:
        spec = _with_resources(topology.tasks[task_id], claim)
        if state is TaskState.QUEUED:
            return in_queue(spec.claim.queue)
        if state.finished or (state is TaskState.RUNNING and is_driven()):
            return None
        if state is TaskState.DEFERRED:
            return on_run() or _problem(db, run, "trigger")
        if on_run() or state is not TaskState.SCHEDULED:
            return on_run()
        if _is_scheduled(run) and (blocker := depends_on_past.blocker(db, run, topology, task_id)):
            setting = "depends_on_past" if blocker.task_id == task_id else "wait_for_downstream"
            if blocker.run is None:
                return f"it has {setting}, and the run before, {blocker.run_id}, {_LEFT_IN_AIRFLOW}"
            status = "has not started" if blocker.state is TaskState.PENDING else f"is {blocker.state}"
            return f"it has {setting}, and in the run before, {blocker.run_id}, {blocker.task_id} {status}"
        limit = usage().limit_on_task(graph, run.id, spec) or usage().limit_on_run(graph, run.id)
        return _describe_limit(limit, spec.claim.slots) if limit else _problem(db, run, "import", "callback", "hook")

    return lambda task: blocker_of(task.task_id, task.state, task.claim)


def _problem(db: Database, run: RunRecord, *kinds: str) -> str | None:
    return next((each.message for each in problems.find(db, owners.is_alive, run.dag_id) if each.kind in kinds), None)


def _with_resources(spec: TaskSpec, claim: Resources | None) -> TaskSpec:
    return replace(spec, claim=claim) if claim else spec


def _in_queue(db: Database, queue: str) -> str | None:
    workers = [each for each in leases.workers(leases.find(db)).values() if queue in each.queues]
    if not workers:
        return f"no worker takes from that queue. Start one with: turnout celery worker -q {shlex.quote(queue)}"
    return f"none of its workers, {listing([each.hostname for each in workers])}, has taken it yet"


def _is_scheduled(run: RunRecord) -> bool:
    return Owner.parse(run.owner or "").is_scheduler


def _usage(db: Database, run: RunRecord) -> Usage:
    usage = Usage(settings.integer("core", "parallelism"), pools.by_name(db), strict_pools=_is_scheduled(run))
    # Another scheduler may have taken the run over since it was read.
    held = ownership.held_with(db, run)
    own = next((each.owner for each in held if each.id == run.id), run.owner)
    others = {owner: each.share for owner, each in leases.of_schedulers(db).items() if owner != own}
    usage.begin_round(others.values(), 0.0)
    served = (
        {queue for each in leases.workers(leases.find(db)).values() for queue in each.queues} if db.is_shared else ()
    )
    topology_of = cache(lambda version_id: Topology(versions.load(db, version_id).graph))
    version_ids = {each.id: each.version_id for each in held}
    for other, task in runs.instances_in(db, version_ids.keys(), (*LAUNCHED, TaskState.DEFERRED)):
        topology = topology_of(version_ids[other])
        spec = _with_resources(topology.tasks[task.task_id], task.claim)
        usage.add(topology.graph, other, spec, deferred=task.state is TaskState.DEFERRED)
        if task.state is TaskState.QUEUED and served and spec.claim.queue not in served:
            usage.set_aside(spec, 1)
    return usage


def _describe_limit(limit: Limit, slots: int) -> str:
    if limit.name == "parallelism":
        return f"{limit.size} tasks are running or queued, which is all that [core] parallelism allows"
    if limit.name != "pool":
        return f"the {'DAG' if limit.name == 'max_active_tasks' else 'task'} is at its {limit.name} of {limit.size}"
    if limit.size is None:
        fix = shlex.join(["turnout", "pools", "set", str(limit.pool), str(slots)])
        return f"its pool {limit.pool} does not exist. Make it with: {fix}"
    if slots > limit.size:
        return f"it needs {slots} of the slots of the pool {limit.pool}, which has {limit.size}"
    return f"the pool {limit.pool} is full: running tasks hold too many of its {limit.size} slots"

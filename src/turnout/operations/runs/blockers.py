"""What keeps a run from being made, or a run or a task from starting. Each text completes "it waits because ..."."""

import shlex
import time
from functools import cache, partial

from msgspec.structs import replace

from turnout import settings
from turnout.analysis.why.reader import Reader
from turnout.control import owners
from turnout.core.errors import listing
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph, Resources, TaskSpec
from turnout.core.limits import Limit, Usage
from turnout.core.records import SCHEDULER, Owner, RunRecord
from turnout.core.states import LAUNCHED, RunState, TaskState
from turnout.core.topology import Topology
from turnout.operations.dags import health
from turnout.store import backfills, dags, depends_on_past, ownership, pools, problems, runs, versions
from turnout.store.cluster import leases
from turnout.store.db.database import Database
from turnout.store.ownership import RunQueue

_LEFT_IN_AIRFLOW = "had not ended in Airflow at the last import. Once it has: turnout migrate import"
_NO_SCHEDULER = "no scheduler is running. Start one with: turnout scheduler"


def of_run(db: Database, run: RunRecord, graph: Graph, reader: Reader) -> str | None:
    if run.state.finished:
        return None
    if graph.parent and run.state is RunState.QUEUED and not run.owner:
        return f"it is a subdag, and begins when its task in {graph.parent} does"
    if not _is_scheduled(run):
        is_gone = not run.owner or not owners.is_alive(run.owner)
        return f"the command that was running it is gone. Run it again with --run-id {run.run_id}" if is_gone else None
    if not owners.is_alive(SCHEDULER):
        return _NO_SCHEDULER
    if (dag := dags.get(db, run.dag_id)) and dag.is_paused:
        return of_pause(dag, reader)
    if run.state is not RunState.QUEUED:
        return None
    backfill = backfills.get(db, run.backfill_id) if run.backfill_id else None
    if backfill and backfill.is_paused:
        on_page = "It can be unpaused under Backfills."
        advice = reader.advice("To let it run", "backfill", "unpause", backfill.id, on_page=on_page)
        return f"its backfill is paused. {advice}"
    if run.run_type == "manual" and run.run_after > time.time():
        return f"it is not to run before {reader.time(run.run_after)}"
    limit = (backfill or (dag.timing if dag else graph)).max_active_runs
    if ownership.count_unfinished(db, RunQueue(run.dag_id, run.backfill_id), held=True) >= limit:
        return f"the {'backfill' if backfill else 'DAG'} is at its max_active_runs of {limit}"
    return _problem(db, run, "import")


def of_next_run(db: Database, dag: dags.DagRecord, reader: Reader) -> list[str]:
    """All that would keep a run that is due from being made, or from beginning, but for max_active_runs."""
    is_off = not settings.flag("scheduler", "use_job_schedule")
    troubles = [each for each in health.find_problems(db, dag.dag_id) if each.kind in ("import", "schedule")]
    return [
        *[of_pause(dag, reader)] * dag.is_paused,
        *(each.message for each in troubles),
        *[_NO_SCHEDULER] * (not owners.is_alive(SCHEDULER)),
        *["[scheduler] use_job_schedule is off"] * is_off,
    ]


def of_run_limit(db: Database, dag: dags.DagRecord) -> str | None:
    """For a run that has not been made, which queued runs hold back too."""
    limit = dag.timing.max_active_runs
    is_full = ownership.count_unfinished(db, RunQueue(dag.dag_id), held=False) >= limit
    return f"the DAG is at its max_active_runs of {limit}" if is_full else None


def of_pause(dag: dags.DagRecord, reader: Reader) -> str:
    on_page = "The switch beside its name unpauses it."
    advice = reader.advice("To let it run", "dags", "unpause", dag.dag_id, on_page=on_page)
    return f"{dag.paused_because or 'the DAG is paused'}. {advice}"


class OfTasks:
    """The blockers of a run's tasks. What tasks have in common is queried once, on first use.

    A caller that asks about several runs gives each the same `usages`, which keeps what each owner holds.
    """

    def __init__(
        self,
        db: Database,
        run: RunRecord,
        topology: Topology,
        reader: Reader,
        usages: dict[str | None, Usage] | None = None,
    ) -> None:
        self._db, self._run, self._topology, self._reader = db, run, topology, reader
        self._usages = {} if usages is None else usages
        self._on_run = cache(partial(of_run, db, run, topology.graph, reader))
        self._in_queue = cache(partial(_in_queue, db))
        self._is_driven = cache(lambda: owners.is_alive(run.owner or SCHEDULER))
        self._found = cache(self._find)

    def blocker(self, task: TaskInstanceRecord) -> str | None:
        found = self._found(task.task_id, task.state, task.claim)
        return _describe_limit(found, self._slots(task), self._reader) if isinstance(found, Limit) else found

    def full_pool(self, task: TaskInstanceRecord) -> str | None:
        found = task.state is TaskState.SCHEDULED and self._found(task.task_id, task.state, task.claim)
        return found.pool if isinstance(found, Limit) and self._slots(task) <= (found.size or 0) else None

    def _slots(self, task: TaskInstanceRecord) -> int:
        return (task.claim or self._topology.tasks[task.task_id].claim).slots

    def _find(self, task_id: str, state: TaskState, claim: Resources | None) -> Limit | str | None:
        db, run, topology = self._db, self._run, self._topology
        spec = _with_resources(topology.tasks[task_id], claim)
        if state is TaskState.QUEUED:
            return self._in_queue(spec.claim.queue)
        if state.finished or (state is TaskState.RUNNING and self._is_driven()):
            return None
        if state is TaskState.DEFERRED:
            return self._on_run() or _problem(db, run, "trigger")
        if self._on_run() or state is not TaskState.SCHEDULED:
            return self._on_run()
        if _is_scheduled(run) and (blocker := depends_on_past.blocker(db, run, topology, task_id)):
            setting = "depends_on_past" if blocker.task_id == task_id else "wait_for_downstream"
            if blocker.run is None:
                return f"it has {setting}, and the run before, {blocker.run_id}, {_LEFT_IN_AIRFLOW}"
            status = "has not started" if blocker.state is TaskState.PENDING else f"is {blocker.state}"
            return f"it has {setting}, and in the run before, {blocker.run_id}, {blocker.task_id} {status}"
        with db.showing_all():
            usage = self._usages.get(run.owner) or self._usages.setdefault(run.owner, _usage(db, run))
        limit = usage.limit_on_task(topology.graph, run.id, spec) or usage.limit_on_run(topology.graph, run.id)
        return limit or _problem(db, run, "import", "callback", "hook")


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


def _describe_limit(limit: Limit, slots: int, reader: Reader) -> str:
    if limit.name == "parallelism":
        return f"{limit.size} tasks are running or queued, which is all that [core] parallelism allows"
    if limit.name != "pool":
        return f"the {'DAG' if limit.name == 'max_active_tasks' else 'task'} is at its {limit.name} of {limit.size}"
    if limit.size is None:
        fix = reader.advice("Make it with", "pools", "set", limit.pool, slots, on_page="It can be made under Pools.")
        return f"its pool {limit.pool} does not exist. {fix}"
    if slots > limit.size:
        return f"it needs {slots} of the slots of the pool {limit.pool}, which has {limit.size}"
    return f"the pool {limit.pool} is full: running tasks hold too many of its {limit.size} slots"

"""What is stuck now, and what waits for a person."""

import time
from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cache
from typing import NamedTuple

from turnout.analysis.why.reader import ON_PAGE
from turnout.control import owners
from turnout.core.limits import Usage
from turnout.core.records import Owner, RunRecord
from turnout.core.states import RunState, TaskState
from turnout.core.topology import Topology
from turnout.operations.admin import pools
from turnout.operations.admin.pools import PoolUsage
from turnout.operations.consumers import health as consumer_health
from turnout.operations.dags import health
from turnout.operations.overview.causes import Case, Cause, Causes, sentence
from turnout.operations.runs import blockers
from turnout.store import runs, versions
from turnout.store.across import listings, under_way
from turnout.store.across.under_way import Pauses, RunGroup, TaskGroup
from turnout.store.db.database import Database

# Working out a blocker takes several queries, so it is done for this many kinds of wait, those of the oldest runs.
_MOST_EXPLAINED = 15


class Waits(NamedTuple):
    stuck: list[Cause]
    for_a_person: list[Cause]


def waits(db: Database) -> Waits:
    paused, stuck, for_a_person = under_way.pauses(db), Causes(), Causes()
    _add_problems(db, stuck)
    _add_questions(db, for_a_person)
    for dag_id, because in paused.dags.items():
        if because:
            cause = for_a_person.of("failing", "The scheduler paused a DAG that kept failing", "DAG")
            cause.cases.append(Case(dag_id, text=sentence(because)))
    # Each list has cases that wait for the same thing, so that the first one's blocker is that of all.
    alike: dict[Hashable, list[Case]] = defaultdict(list)
    is_alive = cache(owners.is_alive)
    for group in under_way.run_groups(db, time.time()):
        case = Case(group.dag_id, group.first, size=group.size)
        if title := _pause_of(group, paused):
            for_a_person.of(title, title, "run").cases.append(case)
        elif group.state is RunState.QUEUED:
            alike[group.dag_id, group.backfill_id, group.owner].append(case)
        elif not is_alive(group.owner):
            alike["owner", group.owner].append(case)
    _add_tasks(db, paused, stuck, alike)
    _add_blockers(db, stuck, sorted(alike.values(), key=lambda cases: cases[0].run or 0))
    return Waits(list(stuck.values()), list(for_a_person.values()))


def _add_questions(db: Database, for_a_person: Causes) -> None:
    for waiting in under_way.questions(db):
        case = Case(waiting.dag_id, waiting.run, waiting.task, text=waiting.subject, asks=True)
        for_a_person.of("answer", "Tasks wait for an answer", "task").cases.append(case)


def _add_problems(db: Database, stuck: Causes) -> None:
    # The problem of a DAG whose file or source does not load ends with the first line of that error.
    by_line = {}
    for error in health.load_errors(db):
        title = f"{error.path} does not load"
        by_line[error.message.partition("\n")[0]] = stuck.of(title, title, "DAG", error.message)
    for each in consumer_health.of_all(db):
        if each.problem:
            title = f"The consumer of events {each.name} {'is behind' if each.is_behind else 'has an error'}"
            stuck.of(("consumer", each.name), title, "DAG", each.problem)
    for dag_id, kind, message in health.find_problems(db):
        line = message.partition("\n")[0]
        known = by_line.get(line) or by_line.get(line.partition(": ")[2])
        (known or stuck.of((kind, message), sentence(message), "DAG")).cases.append(Case(dag_id))


def _pause_of(group: RunGroup, paused: Pauses) -> str | None:
    if not Owner.parse(group.owner).is_scheduler:
        return None
    if group.dag_id in paused.dags:
        return "Their DAG is paused"
    if group.state is RunState.QUEUED and group.backfill_id in paused.backfills:
        return f"The backfill {group.backfill_id} is paused"
    return None


def _add_tasks(db: Database, paused: Pauses, stuck: Causes, alike: dict[Hashable, list[Case]]) -> None:
    groups = under_way.task_groups(db)
    usage = pools.usage_by_name(db, groups)
    for group in groups:
        case = Case(group.dag_id, group.run, group.first, size=group.size)
        is_scheduled = Owner.parse(group.owner).is_scheduler
        if group.state is TaskState.QUEUED:
            alike["queue", group.queue].append(case._replace(text=f"In the queue {group.queue}"))
        elif group.state is not TaskState.SCHEDULED or (is_scheduled and group.dag_id in paused.dags):
            continue
        elif is_scheduled and (title := _lack_of_slots(group, usage)):
            stuck.of(title, title, "task", pool=group.pool).cases.append(case)
        else:
            alike[group.dag_id, group.first.task_id].append(case)


def _lack_of_slots(group: TaskGroup, usage: Mapping[str, PoolUsage]) -> str | None:
    if not (use := usage.get(group.pool)):
        return f"The pool {group.pool} does not exist"
    if not 0 <= use.open < group.slots:
        return None
    return f"The pool {group.pool} {'has too few slots' if group.slots > use.pool.slots else 'is full'}"


def _add_blockers(db: Database, stuck: Causes, alike: list[list[Case]]) -> None:
    of_runs = listings.runs_by_id(db, {cases[0].run or 0 for cases in alike[:_MOST_EXPLAINED]})
    usages: dict[str | None, Usage] = {}
    for number, cases in enumerate(alike):
        first, noun = cases[0], "task" if cases[0].task else "run"
        if number >= _MOST_EXPLAINED:
            title = f"Other {noun}s wait to start. The page of each says why"
            stuck.of(title, title, noun).cases += cases
        elif (run := of_runs.get(first.run or 0)) and (blocker := _blocker(db, run, first, usages)):
            stuck.of((noun, blocker), sentence(blocker), noun).cases += cases


def _blocker(db: Database, run: RunRecord, case: Case, usages: dict[str | None, Usage]) -> str | None:
    graph = versions.load(db, run.version_id).graph
    if not case.task:
        return blockers.of_run(db, run, graph, ON_PAGE)
    task, topology = runs.instance(db, run.id, case.task), Topology(graph)
    # The run may have moved to another version since it was read.
    if not task or task.task_id not in topology.tasks:
        return None
    return blockers.OfTasks(db, run, topology, ON_PAGE, usages).blocker(task)

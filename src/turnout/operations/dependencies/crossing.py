"""Follows causes out of a run: to the run that a task awaits, an asset's producer, or the holders of a pool's slots."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from turnout.analysis.why import sentences, tracing
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.explanation import Cause, Mention, Sentence
from turnout.analysis.why.reader import PLAIN, Reader
from turnout.core import assets, reasons
from turnout.core.assets import Target
from turnout.core.records import RunRecord
from turnout.core.states import LAUNCHED, RunState, TaskKey, TaskState
from turnout.core.task_requests import FindAssetEvents
from turnout.operations.dependencies import asset_waits, awaited_runs, due_dates, mentions, network, task_links
from turnout.operations.dependencies.awaited_runs import STATUS, Link
from turnout.operations.dependencies.mentions import Parts, sentence
from turnout.operations.dependencies.network import DAG, Edge
from turnout.operations.runs import blockers
from turnout.operations.runs.stored_evidence import evidence_of
from turnout.store import assets as stored_assets
from turnout.store import dags, ownership, pools, runs
from turnout.store.across import under_way
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database

Causes = tuple[Cause, ...]

# Each crossing reads a whole run. These bound the length of a chain, their number, and how many one cause has.
_DEEPEST, _MOST_CROSSINGS, _WIDEST = 6, 15, 3
_MOST_ASSETS = 6


class _RunOrTask(NamedTuple):
    run: int
    # None for the whole run.
    task: TaskKey | None = None


class Crossing:
    """Serves one explanation, in which nothing is explained twice. `_cross` is the only way into another run or DAG."""

    def __init__(self, db: Database, reader: Reader = PLAIN) -> None:
        self._db, self._reader = db, reader
        # What the cause that is being followed holds up. To meet one of these again is to find a circle.
        self._held_up: list[Hashable] = []
        self._explained: set[Hashable] = set()
        self._holds_said: set[str] = set()
        self._depth = self._crossings = 0

    def follow(self, run: RunRecord, evidence: Evidence, causes: Causes) -> Causes:
        """Takes the causes within a run, and carries their roots on to what lies behind them."""
        self._explained.update(_RunOrTask(run.id, key) for top in causes for _, c in top.walk() for key in c.tasks)
        self._holds_said.update(filter(None, [evidence.hold]))
        return self._holding_up([_RunOrTask(run.id)], lambda: tuple(self._follow(run, evidence, c) for c in causes))

    def no_run(self, dag_id: str, date: float | None = None) -> Cause:
        """Why the DAG has no run with this logical date or, without one, why its next run has not been made."""
        return self._holding_up([(dag_id, date)], lambda: (self._no_run(dag_id, date),))[0]

    def awaited_by(self, run: RunRecord, task: TaskKey) -> Causes:
        """The causes in the runs that a task has started, or waits for."""
        found = task_links.other_runs(self._db, run, [task.task_id], task.map_index, 1)
        links = [link for each in found for link in awaited_runs.links(self._db, self._reader, run, *each)]
        waiting = [_RunOrTask(run.id), _RunOrTask(run.id, task)]
        return self._holding_up(waiting, lambda: tuple(self._cross(link) for link in links if link.is_cause))

    def is_held(self, dag: DagRecord) -> bool:
        """Whether its next run waits for more than its time."""
        is_due = due_dates.outlook(dag, None, self._reader).because is None
        holds = is_due and blockers.of_next_run(self._db, dag, self._reader)
        return dag.is_active and bool(dag.timing.asset_condition or holds)

    def may_tell(self, said: Sentence) -> bool:
        return all(map(self._db.shows, said.dag_ids))

    def _cross(self, link: Link) -> Cause:
        """The link's sentence, with the causes at its other end."""
        if not (self._db.shows(link.dag_id) and self.may_tell(link.sentence)):
            return Cause("The cause is in a DAG that you may not see.", is_root=True)
        run, said, causes = link.run, link.sentence, Causes()
        ends: set[Hashable] = (
            {_RunOrTask(run.id, key) for key in link.tasks or [None]} if run else {(link.dag_id, link.date)}
        )
        is_root = False
        if not ends.isdisjoint(self._held_up):
            said, is_root = sentence(*said.parts, " So they depend on each other, in a circle."), True
        elif ends <= self._explained:
            pass
        elif self._depth >= _DEEPEST or self._crossings >= _MOST_CROSSINGS:
            said, is_root = sentence(*said.parts, " ", self._way_on(link)), True
        else:
            self._explained |= ends
            self._depth, self._crossings = self._depth + 1, self._crossings + 1
            causes = self._in_run(run, link.tasks) if run else (self.no_run(link.dag_id, link.date),)
            self._depth -= 1
        run_id, state = (run.run_id, run.state) if run else (None, None)
        return Cause.of(said, link.dag_id, run_id, state=state, is_root=is_root, causes=causes)

    def _way_on(self, link: Link) -> str:
        which = ["--next"] if link.date is None else ["--run", PLAIN.date(link.date)]
        which = [*(key.task_id for key in link.tasks[:1]), "--run", link.run.run_id] if link.run else which
        return self._reader.advice("To follow it further", "why", link.dag_id, *which, on_page="Its page says more.")

    def _holding_up(self, waiting: Sequence[Hashable], explain: Callable[[], Causes]) -> Causes:
        before = len(self._held_up)
        self._held_up += waiting
        causes = explain()
        del self._held_up[before:]
        return causes

    def _in_run(self, run: RunRecord, tasks: Sequence[TaskKey]) -> Causes:
        evidence = evidence_of(self._db, run, self._reader)
        if named := [each for key in tasks if key.task_id in evidence.topology.tasks for each in evidence.at(key)]:
            return self.follow(run, evidence, tracing.causes_of_tasks(evidence, named))
        whole = tracing.cause_of_run(evidence)
        # The link has given the run's state already.
        is_said = whole.causes and (not run.state.finished or isinstance(run.reason, reasons.LeavesEnded))
        return self.follow(run, evidence, whole.causes if is_said else (whole,))

    def _follow(self, run: RunRecord, evidence: Evidence, cause: Cause) -> Cause:
        if cause.causes:
            within = partial(self._follow, run, evidence)
            waiting = [_RunOrTask(run.id, key) for key in cause.tasks]
            causes = self._holding_up(waiting, lambda: tuple(map(within, cause.causes)))
        else:
            causes = self._behind(run, evidence, cause) if cause.is_root else ()
        return replace(cause, dag_id=run.dag_id, run_id=run.run_id, causes=causes, is_root=cause.is_root and not causes)

    def _behind(self, run: RunRecord, evidence: Evidence, root: Cause) -> Causes:
        if not root.tasks:
            queue = ownership.RunQueue(run.dag_id, run.backfill_id)
            is_full = run.state is RunState.QUEUED and ownership.room_in(self._db, queue) <= 0
            return self._active_runs(run.dag_id, run.backfill_id, RunState.RUNNING) if is_full else ()
        # A task that has been cleared since has nothing to say about the state that it had.
        tasks = [evidence.at(key)[0] for key in root.tasks[:_WIDEST] if evidence.state_now(key) is root.state]
        if tasks and (pool := evidence.full_pool(tasks[0])):
            return self._holding_up([_RunOrTask(run.id, key) for key in root.tasks], partial(self._holders, pool))
        return tuple(
            cause
            for task in tasks
            if task.launch and task.state is not TaskState.SUCCESS and not isinstance(task.reason, reasons.Marked)
            for cause in self.awaited_by(run, task.key)
        )

    def _holders(self, pool: str) -> Causes:
        db, known = self._db, pools.get(self._db, pool)
        holding = LAUNCHED | {TaskState.DEFERRED} if known and known.include_deferred else LAUNCHED
        with db.showing_all():
            groups = [each for each in under_way.task_groups(db) if each.pool == pool and each.state in holding]
        groups.sort(key=lambda each: -each.size * each.slots)
        shown, causes = [each for each in groups if db.shows(each.dag_id)][:_WIDEST], []
        for group in shown:
            if run := runs.by_id(db, group.run):
                task, named = mentions.task(run.dag_id, run.run_id, group.first), mentions.run(run.dag_id, run.run_id)
                others = f" and {group.size - 1:,} more of its indexes" * (group.size > 1)
                said = sentence(task, others, ", in ", *named, f", hold{'s' * (not others)} {_slots(group)}.")
                causes.append(self._cross(Link(said, run.dag_id, run=run, tasks=(group.first,))))
        if rest := [each for each in groups if each not in shown]:
            causes.append(Cause(f"Other tasks hold {_slots(*rest)}.", is_root=True))
        return tuple(causes)

    def _active_runs(self, dag_id: str, backfill_id: int | None, *states: RunState) -> Causes:
        active = [each for each in runs.find(self._db, dag_id, states=states) if each.backfill_id == backfill_id]
        return tuple(
            self._cross(Link(sentence("One is ", *_with_status(run), "."), dag_id, run=run))
            for run in active[::-1][:_WIDEST]
        )

    def _no_run(self, dag_id: str, date: float | None) -> Cause:
        db, reader, dag = self._db, self._reader, dags.get(self._db, dag_id)
        if date is not None:
            opening: Parts = [mentions.dag(dag_id), f" has no run at {reader.date(date)}: "]
        elif runs.latest(db, dag_id):
            opening = ["The next run of ", mentions.dag(dag_id), " has not been made: "]
        else:
            opening = [mentions.dag(dag_id), " has not started: "]
        if not (dag and dag.is_active):
            return Cause.of(sentence(*opening, "no file in the DAGs folder defines it."), dag_id, is_root=True)
        outlook = due_dates.outlook(dag, date, reader)
        condition = dag.timing.asset_condition if date is None else None
        updates = stored_assets.undelivered(db, dag_id) if condition else []
        is_due = outlook.because is None or (condition is not None and assets.is_met(condition, updates))
        holds = blockers.of_next_run(db, dag, reader) if outlook.is_coming or condition else []
        limit = blockers.of_run_limit(db, dag) if is_due else None
        causes = Causes()
        if is_due:
            because = holds.pop(0) if holds else limit or "it is due, and nothing holds it"
            self._holds_said.add(because)
            parts: Parts = [sentences.ended(because)]
            if because == limit:
                causes = self._active_runs(dag_id, None, RunState.QUEUED, RunState.RUNNING)
        elif condition:
            parts = ["it ", *asset_waits.wait(db, dag, condition, updates)]
            causes = tuple(map(partial(self._asset, dag_id), assets.unmet(condition, updates)[:_MOST_ASSETS]))
        else:
            parts = [sentences.ended(str(outlook.because))]
            if not outlook.is_coming:
                triggers = (each for each in network.current(db)[0].edges_at(DAG + dag_id) if each.kind == "triggers")
                causes = self._makers("It is triggered by ", (e for e in triggers if e.target == DAG + dag_id))
        cause = Cause.of(sentence(*opening, *parts), dag_id, is_root=not causes)
        return replace(cause, causes=(*causes, *self._besides(dag_id, holds)))

    def _besides(self, dag_id: str, holds: Iterable[str]) -> Iterator[Cause]:
        for hold in holds:
            if hold not in self._holds_said:
                self._holds_said.add(hold)
                yield Cause(sentences.ended(f"Besides, {hold}"), dag_id=dag_id, is_root=True)

    def _asset(self, dag_id: str, target: Target) -> Cause:
        db = self._db
        reference = assets.ByUri(target.uri) if isinstance(target, assets.AssetSpec) else target
        last = stored_assets.find_events(db, FindAssetEvents(target=reference, newest_first=True, limit=1))
        when = f" was last updated at {self._reader.time(last[0].at)}" if last else " has never been updated"
        known = stored_assets.declared(db, target) or target
        causes = self._makers("Its producer is ", network.current(db)[0].producers(stored_assets.key_of(known)))
        nobody = f"no task{' that you may see' * bool(db.visible)} has it among its outlets"
        source = "only its watcher updates it" if getattr(known, "watchers", ()) else nobody
        said = sentence(mentions.asset(db, target), when, "." if causes else f", and {source}.")
        return Cause.of(said, dag_id, is_root=not causes, causes=causes)

    def _makers(self, opening: str, edges: Iterable[Edge]) -> Causes:
        """Why each task that would update an asset, or trigger a run, has not."""
        causes = []
        for edge in list(dict.fromkeys(edges))[:_WIDEST]:
            dag_id, key = edge.source.removeprefix(DAG), TaskKey(edge.task_id or "")
            run = runs.latest(self._db, dag_id)
            states = {each.state for each in runs.instances(self._db, run.id, [key.task_id])} if run else set()
            if run and (states - {TaskState.SUCCESS} or (not states and not run.state.finished)):
                task = Mention(key.task_id, dag_id, run.run_id, key)
                link = Link(sentence(opening, task, ", in ", *_with_status(run), "."), dag_id, run=run, tasks=(key,))
            else:
                link = Link(sentence(opening, f"{key}, in the next run of ", mentions.dag(dag_id), "."), dag_id)
            causes.append(self._cross(link))
        return tuple(causes)


def _with_status(run: RunRecord) -> Parts:
    return [*mentions.run(run.dag_id, run.run_id), f", which {STATUS[run.state]}"]


def _slots(*groups: under_way.TaskGroup) -> str:
    return f"{sum(each.size * each.slots for each in groups):,} of the slots"

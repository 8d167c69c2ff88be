"""`why --late`, for runs of the real state machine at made-up times."""

from turnout.analysis.timing import critical_path
from turnout.analysis.timing.critical_path import EarlierRun
from turnout.analysis.timing.report import LatenessReport
from turnout.analysis.why.evidence import Evidence
from turnout.core import events, lengths, reasons
from turnout.core.events import Change
from turnout.core.graph import Graph, Retry, TaskSpec
from turnout.core.machine.run import RunStateMachine
from turnout.core.reasons import Hold
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey
from turnout.core.topology import Topology

TASKS = (
    TaskSpec(task_id="wait", operator="S3KeySensor"),
    TaskSpec(task_id="quick"),
    TaskSpec(task_id="load", upstream=("wait", "quick"), retry=Retry(1, 30), expansion="load"),
    TaskSpec(task_id="publish", upstream=("load",)),
)
TOPOLOGY = Topology(Graph(dag_id="d", tasks=TASKS, expansions={"load": lengths.Fixed(2)}))
WAIT, QUICK, PUBLISH, FIRST, SECOND = *map(TaskKey, ("wait", "quick", "publish")), *(TaskKey("load", n) for n in (0, 1))


class Run:
    def __init__(self, begins=100, held_by=None):
        dates = dict.fromkeys(("logical_date", "interval_start", "interval_end", "run_after", "queued_at"), 100)
        self.record = RunRecord(dag_id="d", run_id="r", version_id=1, **dates)
        self.machine = RunStateMachine(TOPOLOGY)
        self.history = [Change(None, 0, RunState.QUEUED, reasons.Triggered("cli"), 100)]
        if begins:
            self.at(begins, events.Begin(held_by))

    def at(self, now, *some):
        for event in some:
            self.history += self.machine.apply(event, now).changes
        self.record.state, self.record.started_at = self.machine.state, self.machine.started_at
        self.record.ended_at = now if self.machine.state.finished else None

    def end(self, key, now, outcome=None):
        self.at(now, events.Ended(key, self.machine.table.get(key).launch, outcome or events.Succeeded()))

    def do(self, key, start, end, outcome=None):
        self.at(start, events.Tick(), events.Admit(key))
        self.end(key, end, outcome)

    def report(self, now, earlier=(), task_id=None):
        instances = list(self.machine.table)
        evidence = Evidence(TOPOLOGY, "The run", self.machine.state, None, instances, self.history)
        steps = critical_path.find(self.record, evidence, evidence.of(task_id) if task_id else evidence.table, now)
        earlier = [EarlierRun(each.record, each.history) for each in earlier]
        return LatenessReport("The run", critical_path.with_usual(steps, TOPOLOGY, earlier), len(earlier))


def usual(load_seconds=10):
    run = Run()
    run.do(QUICK, 100, 101)
    run.do(WAIT, 100, 105)
    run.do(FIRST, 105, 106)
    run.do(SECOND, 105, 105 + load_seconds)
    run.do(PUBLISH, 105 + load_seconds, 107 + load_seconds)
    return run


def waits(report):
    return {str(step.key): [(what, seconds) for what, _, seconds in step.waits if seconds] for step in report.steps}


def test_it_follows_the_tasks_that_ended_last_and_says_what_each_waited_for():
    run = Run(begins=120, held_by=Hold("max_active_runs"))
    run.do(QUICK, 120, 121)
    run.do(WAIT, 120, 121, events.PokeLater(130))
    run.do(WAIT, 130, 131, events.Deferred(events.Deferral("triggers.s3:KeyTrigger", "", "", "")))
    run.at(140, events.Fired(WAIT, 2, events.TriggerResult()))
    run.do(WAIT, 140, 140)
    run.do(SECOND, 140, 141)
    run.at(230, events.Held(FIRST, Hold("pool", "warehouse")))
    run.do(FIRST, 230, 232, events.Failed(reasons.Raised("OSError", "")))
    run.do(FIRST, 262, 270)
    run.at(270, events.Admit(PUBLISH, "big"))
    run.at(274, events.Claimed(PUBLISH, 1, "one", 274))
    run.end(PUBLISH, 276)

    report = run.report(999, [usual(8), usual(10), usual(500)])

    assert report.seconds == 276 - 100
    assert str(report).splitlines() == [
        "The run took 2 min 56 s to reach the end of publish. "
        "The same steps usually take 17.0 s, by the medians of 3 successful runs.",
        "The largest delay: load[0] waited 2 min 0 s longer than usual, chiefly for the pool warehouse.",
        "",
        "step                 upstream     waited  usually  worked  usually  waited for",
        "the run                     -     20.0 s    0.0 s       -        -  max_active_runs (20.0 s)",
        "wait                    0.0 s     20.0 s    5.0 s   0.0 s    0.0 s  "
        "its sensor's condition (11.0 s), the trigger KeyTrigger (9.0 s)",
        "load[0] (2 tries)      20.0 s  2 min 0 s    0.0 s  10.0 s   10.0 s  "
        "the pool warehouse (1 min 30 s), its retry delay (30.0 s)",
        "publish            2 min 30 s      4.0 s    0.0 s   2.0 s    2.0 s  a worker of the queue big (4.0 s)",
    ]


def test_a_run_that_has_not_ended_is_followed_to_what_it_is_waiting_on():
    assert waits(Run(begins=None).report(110)) == {"None": [("start", 10)]}
    run = Run()
    run.do(QUICK, 100, 101)
    run.at(102, events.Admit(WAIT))
    assert waits(run.report(110)) == {"None": [], "wait": [("sensor", 8), ("scheduler", 2)]}
    report = run.report(110, task_id="publish")
    assert [(step.key and step.key.task_id, step.upstream) for step in report.steps[2:]] == [
        ("load", 10),
        ("publish", 10),
    ]
    assert str(report).startswith("The run has taken 10.0 s so far. There is no earlier successful run")


def test_the_path_of_a_failed_run_ends_at_the_failure_and_a_clearing_begins_a_new_one():
    run = Run()
    run.do(WAIT, 100, 101)
    run.do(QUICK, 100, 103, events.Failed(reasons.Raised("OSError", "")))
    assert list(waits(run.report(999))) == ["None", "quick"]

    run = usual()
    run.at(500, events.Clear((PUBLISH,)))
    run.at(501, events.Begin())
    run.do(PUBLISH, 501, 504)
    assert (waits(run.report(999)), run.report(999).seconds) == ({"None": [("scheduler", 1)], "publish": []}, 4)


def test_a_task_that_is_cleared_in_a_running_run_waited_for_that():
    run = Run()
    run.do(WAIT, 100, 101)
    run.at(100, events.Admit(QUICK))
    run.at(150, events.Clear((QUICK,)))
    run.do(QUICK, 150, 151)
    assert waits(run.report(151, task_id="quick"))["quick"] == [("clearing", 50)]

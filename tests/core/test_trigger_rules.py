"""Every decision that Airflow was recorded to make, reached through the real state machine."""

import csv
from itertools import groupby

import pytest
from harness import ROOT

from turnout.core import events, reasons
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph, TaskSpec
from turnout.core.machine.run import RunStateMachine
from turnout.core.rules import TriggerRule
from turnout.core.states import TaskKey, TaskState
from turnout.core.topology import Topology

with (ROOT / "tests/cases/trigger-rules.csv").open() as file:
    ROWS = {rule: list(rows) for rule, rows in groupby(csv.DictReader(file), lambda row: row["trigger_rule"])}

COLUMNS = {name: TaskState(name) for name in ("success", "failed", "skipped", "upstream_failed")}
COLUMNS["unfinished"] = TaskState.RUNNING
DECISIONS = {TaskState.SCHEDULED: "run", TaskState.PENDING: "wait"}


def decide(rule, states):
    parents = [TaskSpec(task_id=f"parent_{number}") for number in range(len(states))]
    child = TaskSpec(task_id="child", rule=TriggerRule(rule), upstream=tuple(task.task_id for task in parents))
    stored = [
        TaskInstanceRecord(task_id=task.task_id, state=state, reason=reasons.Started())
        for task, state in zip(parents, states, strict=True)
    ]
    graph = Graph(dag_id="rules", tasks=(*parents, child))
    run = RunStateMachine(Topology(graph), [*stored, TaskInstanceRecord(task_id="child")], started_at=0)
    run.apply(events.Begin(), 0)
    state = run.table.get(TaskKey("child")).state
    return DECISIONS.get(state, state.value)


def test_the_table_has_every_rule():
    assert set(ROWS) == {rule.value for rule in TriggerRule} - {"all_done_setup_success", "all_chosen_success"}
    assert {len(rows) for rows in ROWS.values()} == {126}


@pytest.mark.parametrize("rule", ROWS)
def test_rule(rule):
    for row in ROWS[rule]:
        states = [state for name, state in COLUMNS.items() for _ in range(int(row[name]))]
        assert decide(rule, states) == row["decision"], row

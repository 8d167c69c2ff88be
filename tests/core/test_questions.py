"""Questions and answers, against the real state machine."""

import random

import pytest
from msgspec.structs import replace

from turnout.core import events, reasons
from turnout.core.approvals.questions import Answer, AssignedUser, Question
from turnout.core.errors import UserError
from turnout.core.graph import Graph, TaskSpec
from turnout.core.machine.run import RunStateMachine
from turnout.core.params import ParamSpec
from turnout.core.states import TaskKey, TaskState
from turnout.core.topology import Topology

KEY = TaskKey("ask")
TOPOLOGY = Topology(Graph(dag_id="d", tasks=(TaskSpec(task_id="ask"), TaskSpec(task_id="other"))))
PARAMS = {"n": ParamSpec(None, {"type": "integer"}), "note": ParamSpec('"none"')}
QUESTION = Question("Go?", ("yes", "no"), params=PARAMS)


@pytest.mark.parametrize("seed", range(40))
def test_a_question_gets_at_most_one_answer_whatever_happens(seed):
    rng, now = random.Random(seed), 1.0
    machine = RunStateMachine(TOPOLOGY)
    machine.apply(events.Begin(), now)
    asked, answered = {}, set()
    for _ in range(150):
        now += rng.choice([0, 1, 1, 6])
        task = machine.table.get(KEY)
        if rng.random() < 0.1:
            machine = RunStateMachine(TOPOLOGY, map(replace, machine.table), started_at=1.0)
            machine.apply(events.Begin(), now)
            continue
        question = replace(QUESTION, defaults=rng.choice([(), ("no",)]))
        asks = events.Deferred(events.Deferral("", "{}", "m", "null", question=question), rng.choice([None, now + 5]))
        respond = events.Respond(KEY, task.launch - rng.choice([0, 0, 1]), Answer(("yes",), now, "ana"))
        ends = events.Ended(KEY, task.launch, events.Succeeded() if task.deferral else asks)
        by_user = rng.choice([events.Clear((KEY,)), events.Mark((KEY,), TaskState.FAILED)])
        event = rng.choice([events.Admit(KEY), ends, events.Admit(KEY), ends, respond, respond, events.Tick(), by_user])
        was_waiting, due_at = task.state is TaskState.AWAITING_INPUT, task.due_at
        is_overdue = due_at is not None and due_at <= now

        step = machine.apply(event, now)

        if event is respond:
            assert step.is_refused != (was_waiting and respond.launch == task.launch and not is_overdue)
            assert bool(step.changes) != step.is_refused
        if was_waiting and event == events.Tick():
            assert task.reason == (reasons.Responded(None, asked[task.launch]) if is_overdue else reasons.Asked("Go?"))
        assert not (was_waiting and step.stop)
        for each in step.questions:
            if each.answer:
                assert each.launch in asked.keys() - answered
                answered.add(each.launch)
            else:
                assert each.launch not in asked
                asked[each.launch] = each.question.defaults
    assert asked


@pytest.mark.parametrize(
    ("chosen", "params", "problem"),
    [
        (["yse"], {"n": 1}, "'yse' is not an option. Did you mean 'yes'"),
        ([], {"n": 1}, "Choose one of 'yes' and 'no'"),
        (["yes", "no"], {"n": 1}, "Choose one of"),
        (["yes"], {}, "'n' needs a value"),
        (["yes"], {"n": "1"}, "not of type 'integer'"),
        (["yes"], {"n": 1, "notes": ""}, "no param 'notes'. Did you mean 'note'"),
    ],
)
def test_an_invalid_answer_is_refused(chosen, params, problem):
    with pytest.raises(UserError, match=problem):
        QUESTION.answer(chosen, params, "ana", 0)


def test_an_answer_has_the_defaults_of_the_params_that_it_leaves_out():
    answer = replace(QUESTION, multiple=True).answer(["no", "yes", "no"], {"n": 2}, "ana", 0)
    assert (answer.chosen, answer.params) == (("no", "yes"), {"n": "2", "note": '"none"'})


def test_a_name_counts_only_beside_a_numeric_id():
    question = replace(QUESTION, assigned=(AssignedUser("ana", "bo"), AssignedUser("7", "cy")))
    assert [name for name in ("ana", "bo", "cy", "di", None) if question.is_for(name)] == ["ana", "cy"]

"""Searching the questions that tasks have asked."""

from msgspec.structs import replace

from turnout.control import create_run
from turnout.control.run_request import RunRequest
from turnout.core import events
from turnout.core.approvals.questions import Answer, Question
from turnout.core.graph import Graph, TaskSpec
from turnout.core.machine.run import RunStateMachine
from turnout.core.records import SCHEDULER, DagFile
from turnout.core.states import TaskKey
from turnout.core.topology import Topology
from turnout.store import versions
from turnout.store.across import under_way
from turnout.store.db.database import Database
from turnout.store.searches import Condition, Search
from turnout.store.task_data import questions
from turnout.store.write_batch import WriteBatch


def test_a_search_finds_the_questions_of_current_tries(each_database):
    keys = waiting, answered, cleared = [TaskKey(each) for each in ("waiting", "answered", "cleared")]
    graph = Graph(dag_id="d", tasks=tuple(TaskSpec(task_id=each.task_id) for each in keys))
    machine, deferral = RunStateMachine(Topology(graph)), events.Deferral("", "{}", "m", "null")
    story = [events.Begin()]
    for key in keys:
        asks = events.Deferred(replace(deferral, question=Question(f"Is it {key}?", ("yes",))))
        story += events.Admit(key), events.Ended(key, 1, asks)
    story += events.Respond(answered, 1, Answer(("yes",), 2, "ana")), events.Clear((cleared,))

    with Database() as db:
        with db.transaction():
            version = versions.save(db, graph, DagFile("/d.py", "", "/"))
            run = create_run.create(db, version, RunRequest(), SCHEDULER)
        batch = WriteBatch(db)
        for event in story:
            batch.record(run, machine.apply(event, 1))
        batch.commit()

        def found(*conditions, order=()):
            return [each.asked.key for each in questions.find(db, Search(conditions, order))]

        assert all(set(found(order=[f"-{name}"])) == {waiting, answered} for name in questions.FIELDS)
        assert found(questions.IS_OPEN) == found(Condition("subject", "like", ["IT WAIT"])) == [waiting]
        assert found(Condition("response_received", "in", [True])) == [answered]
        assert questions.count(db, Search([Condition("responded_by_user_id", "in", ["ana"])])) == 1
        assert [(each.task, each.subject) for each in under_way.questions(db)] == [(waiting, "Is it waiting?")]
        assert len(questions.of_task(db, run.id, cleared)) == 1

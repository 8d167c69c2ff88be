"""Tasks that wait for a person, in real runs."""

import shlex

import pytest
from harness import wait_until
from sqlalchemy import select

from turnout.control import submit
from turnout.core.errors import Conflict
from turnout.operations.actor import Actor
from turnout.operations.runs import questions
from turnout.store import runs, tables
from turnout.store.db.database import Database

DAG = """
    from airflow.providers.standard.operators.hitl import ApprovalOperator, HITLOperator

    with DAG("d", max_active_tasks=1):
        ask = ApprovalOperator.partial(task_id="ask", notifiers=[lambda context: note("asked")], retries=1)
        ask = ask.expand(subject=["one", "two", "three"])
        soon = timedelta(seconds=0.1)
        HITLOperator(task_id="late", subject="?", options=["a", "b"], defaults="b", response_timeout=soon)
"""
WAITING = {f"ask[{index}]": "awaiting_input" for index in range(3)} | {"late": "success"}


def answer(turnout, index, option, exits=0):
    return turnout("tasks", "answer", "d", "ask", "r", option, "--map-index", index, exits=exits)


def why(turnout, *arguments):
    return " ".join(turnout("why", "d", *arguments).stdout.split())


def waits_through_a_restart(turnout):
    turnout.add_dag(DAG)
    scheduler = turnout.scheduler()
    turnout.trigger()
    # All three wait under max_active_tasks=1, so none holds a slot.
    wait_until(lambda: turnout.tasks() == WAITING)
    assert [each["subject"] for each in turnout.rows("tasks", "questions")] == ["one", "two", "three"]
    assert "nobody had answered in time, so it took the default 'b'" in why(turnout, "late")

    turnout.kill_all(scheduler)
    answer(turnout, 0, "Approve")
    assert "has its answer already" in answer(turnout, 0, "Reject", exits=1).stderr
    turnout.scheduler()
    turnout("tasks", "mark", "d", "ask", "r", "success", "--map-index", 1, "-y")
    assert "marked it so" in answer(turnout, 1, "Reject", exits=1).stderr
    answer(turnout, 2, "Reject")

    assert turnout.ended() == "success"
    assert turnout.notes == ["asked"] * 3
    assert "answered 'Approve'" in why(turnout, "ask")
    assert turnout.rows("tasks", "questions") == []


@pytest.mark.deployment
def test_a_task_waits_through_a_restart(turnout):
    waits_through_a_restart(turnout)


@pytest.mark.slow
@pytest.mark.cluster
def test_a_task_of_a_worker_waits_through_a_restart(turnout):
    turnout.worker()
    waits_through_a_restart(turnout)


def test_a_foreground_run_says_how_to_answer(turnout, monkeypatch):
    file = turnout.write("""
        from airflow.providers.standard.operators.hitl import ApprovalOperator

        with DAG("d"):
            ask = ApprovalOperator(task_id="ask", subject="Go?", fail_on_reject=True, retries=1, retry_delay=0)
    """)
    process = turnout.start("run", file, "--json", "--run-id", "r")

    def command(count):
        notices = wait_until(lambda: process.err.read_text().split("To answer: turnout ")[count:])
        return shlex.split(notices[0].partition("\n")[0])[:-1]

    command(1)
    with Database() as db:
        run = runs.get(db, "d", "r")
        stale = questions.latest(db, run, runs.instances(db, run.id)[0])
        with monkeypatch.context() as patched:
            patched.setattr(submit, "_TIMEOUT_SECONDS", 0)
            with pytest.raises(submit.Pending):
                questions.answer(Actor.command_line(), db, run, stale, ["Reject"], {})
        [(said,)] = db.execute(select(tables.actions.c.what))
        assert said == "answered ask with 'Reject', which the run had yet to take"
        second = command(2)
        with pytest.raises(Conflict, match="has asked anew since, on try 2"):
            questions.answer(Actor.command_line(), db, run, stale, ["Approve"], {})
    turnout(*second, "Approve")

    assert turnout.finish(process).values["ask"]["chosen_options"] == ["Approve"]

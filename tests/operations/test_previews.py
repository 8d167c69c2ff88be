"""A change does what its preview showed or nothing, and other guards of the operations. No task is run."""

import pytest
from click.testing import CliRunner

from turnout.cli import main, progress
from turnout.cli.render import output
from turnout.control import backfill_runs, create_run, submit
from turnout.control.run_request import RunRequest
from turnout.core import events
from turnout.core.errors import Conflict, UserError
from turnout.core.graph import Graph, TaskSpec
from turnout.core.records import SCHEDULER, Backfill, DagFile
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.operations.actor import Actor
from turnout.operations.backfills import queued
from turnout.operations.runs import change_plans, clear_and_mark
from turnout.operations.runs.task_selection import Selection
from turnout.store import backfills, dags, runs, versions
from turnout.store.dags import FileRecord
from turnout.store.db.database import Database

ACTOR, A = Actor.command_line(), TaskKey("a")


@pytest.fixture
def db(each_database):
    with Database() as database:
        yield database


def deploy(db, *task_ids, **options):
    graph = Graph(dag_id="d", tasks=tuple(TaskSpec(task_id=each) for each in task_ids), **options)
    with db.transaction():
        dags.record_file(db, FileRecord("gone.py", (), (), None, 0, 0), DagFile("gone.py", "", ""), [graph])
    return versions.load(db, dags.get(db, "d").version_id)


def failed_run(db, version, run_id="r"):
    run, _ = create_run.trigger(db, version, RunRequest(run_id=run_id))
    end_as(db, run, TaskState.FAILED)
    return runs.by_id(db, run.id)


def end_as(db, run, state):
    submit.submit(db, run, events.Mark((), state, ends_run=True))


def states(db, run):
    return {each.task_id: each.state for each in runs.instances(db, run.id)}


def test_no_run_is_cleared_if_any_has_changed_since_the_preview(db):
    version = deploy(db, "a")
    both = [failed_run(db, version, run_id) for run_id in "xy"]
    planned = change_plans.plan_clearing(ACTOR, db, both, Selection())
    end_as(db, both[1], TaskState.SUCCESS)

    for stale in (planned, planned[1:]):
        with pytest.raises(Conflict, match="since the preview"):
            clear_and_mark.apply(ACTOR, db, stale, token=clear_and_mark.token_of(stale))

    assert [states(db, run) for run in both] == [{"a": "failed"}, {"a": "success"}]


def test_a_confirmed_clearing_holds_to_the_version_that_it_showed(db):
    run = failed_run(db, deploy(db, "a"))
    shown = deploy(db, "a", "b")
    planned = change_plans.plan_clearing(ACTOR, db, [run], Selection([A]))
    deploy(db, "a", "b", description="Only the code differs.")
    token = clear_and_mark.token_of(planned)

    with pytest.raises(Conflict):
        clear_and_mark.apply(ACTOR, db, change_plans.plan_clearing(ACTOR, db, [run], Selection([A])), token=token)
    clear_and_mark.apply(ACTOR, db, planned, token=token)

    run = runs.by_id(db, run.id)
    assert (run.version_id, run.keeps_version, states(db, run)) == (shown.id, True, {"a": "none", "b": "none"})


def test_a_failed_task_that_was_renamed_runs_under_its_new_name(db):
    run = failed_run(db, deploy(db, "a"))
    deploy(db, "b")
    clear_and_mark.apply(ACTOR, db, change_plans.plan_clearing(ACTOR, db, [run], Selection(states=[TaskState.FAILED])))
    assert (runs.by_id(db, run.id).state, states(db, run)) == ("queued", {"a": "removed", "b": "none"})


def test_a_command_asks_again_when_the_run_changes_under_its_question(db, monkeypatch):
    run, questions = failed_run(db, deploy(db, "a")), []

    def confirm(question):
        questions.append(question)
        if len(questions) > 1:
            raise UserError("No.")
        end_as(db, run, TaskState.SUCCESS)

    monkeypatch.setattr(output, "confirm", confirm)
    done = CliRunner().invoke(main, "tasks mark d a r skipped")

    assert "a: failed -> skipped" in done.output and "a: success -> skipped" in done.output
    assert states(db, run) == {"a": "success"}


def test_a_cancel_spares_the_run_that_a_scheduler_takes_at_that_moment(db, monkeypatch):
    version = deploy(db, "a")
    taken, untouched, cleared = (failed_run(db, version, run_id) for run_id in "xyz")
    backfill = Backfill(dag_id="d", from_date=0, to_date=0, max_active_runs=1, created_at=0)
    with db.transaction():
        backfills.add(db, backfill)
        for run in (taken, untouched, cleared):
            backfill_runs.enqueue(db, runs.by_id(db, run.id), backfill.id, None, keeps_version=False)
    submit.submit(db, cleared, events.Clear((A,)))
    find = backfills.waiting_runs

    def find_and_lose_the_race(*arguments):
        found = find(*arguments)
        with db.transaction():
            backfill_runs.clear_if_enqueued(db, runs.by_id(db, taken.id))
        return found

    monkeypatch.setattr(backfills, "waiting_runs", find_and_lose_the_race)
    queued.cancel(ACTOR, db, backfill)

    assert runs.by_id(db, untouched.id) == untouched
    for run in (taken, cleared):
        now = runs.by_id(db, run.id)
        assert (now.state, now.owner, states(db, run)) == (RunState.QUEUED, SCHEDULER, {"a": "none"})


def test_waiting_ends_for_a_dag_that_stays_paused(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(progress.owners, "is_alive", lambda owner: True)
    with Database() as db:
        deploy(db, "a", paused_at_creation=True)
        assert len(list(zip(range(9), progress.while_it_can_go_on(db, "d"), strict=False))) == 1
    assert "d has been paused" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["scheduled", "backfill", "asset_triggered", "dataset_triggered"])
def test_a_manual_run_cannot_take_the_id_of_another_kind(kind):
    request = RunRequest(run_id=f"{kind}__2030-01-01T00:00:00+00:00")
    with Database() as db:
        with pytest.raises(UserError, match=f"ids that begin with {kind}__"):
            create_run.trigger(db, version := deploy(db, "a"), request)
        # A task may pass its own run's id on to a DAG with no schedule.
        create_run.trigger(db, version, request._replace(triggered_by="operator"))

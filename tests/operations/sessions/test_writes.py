"""Writing through a session, on both databases."""

import random

import pytest
from airflow.api.common import mark_tasks
from airflow.exceptions import AirflowException, TaskInstanceNotFound
from airflow.hooks.base import BaseHook
from airflow.models import Connection, DagModel, DagRun, DagTag, Log, Pool, TaskInstance, Variable, XCom
from airflow.models.taskinstance import clear_task_instances
from airflow.settings import Session
from airflow.triggers.external_task import TaskStateTrigger
from airflow.utils.db import merge_conn
from airflow.utils.session import create_session
from sqlalchemy import delete, inspect, text, update
from sqlalchemy.exc import IntegrityError, ProgrammingError


def stored(model):
    """Another session sees only what is committed."""
    with create_session(scoped=False) as other:
        return other.query(model).order_by(*inspect(model).primary_key).all()


def states(run):
    return {ti.task_id: ti.state for ti in run.get_task_instances()}


def test_connections_are_added_changed_replaced_and_deleted(session):
    added = Connection("db", "postgres", host="a", password="first")
    session.add_all([added, Connection("api", uri="https://u:p@api/?key=1")])
    added.port = 5432
    session.commit()
    assert BaseHook.get_connection("db").get_uri() == "postgres://:first@a:5432"

    session.query(Connection).filter(Connection.conn_id == "db").one().host = "b"
    session.commit()
    assert BaseHook.get_connection("db").get_uri() == "postgres://:first@b:5432"
    session.close()

    from_hook = BaseHook.get_connection("db")
    session.add(from_hook)
    from_hook.set_password("second")
    session.commit()
    session.merge(Connection("api", "http", host="merged"))
    session.commit()
    merge_conn(Connection("api", "http", host="not stored"))
    assert [(each.conn_id, each.host, each.password) for each in stored(Connection)] == [
        ("api", "merged", None),
        ("db", "b", "second"),
    ]

    session.delete(session.query(Connection).filter_by(conn_id="db").one())
    session.add(Connection("db", "mysql"))
    session.delete(BaseHook.get_connection("api"))
    session.commit()
    assert [(each.conn_id, each.conn_type) for each in stored(Connection)] == [("db", "mysql")]

    session.add(Connection("db", "http", password="never shown"))
    with pytest.raises(IntegrityError, match="already has a row") as raised:
        session.commit()
    assert "never shown" not in str(raised.value)


def test_variables_and_pools_change(session):
    session.add_all([Variable(key="a", val="1", description="kept"), Variable("b", "2"), Pool(pool="gpu", slots=1)])
    session.commit()
    session.query(Variable).filter_by(key="a").one().val = "it's"
    session.execute(text("UPDATE variable SET key = key || '2' WHERE key = 'b'"))
    session.execute(update(Pool).where(Pool.pool == "gpu").values(slots=Pool.slots + 2))
    session.execute("INSERT INTO slot_pool (pool, slots, description) VALUES ('x', 1 + 1, 'a, b'), ('y', 3, NULL)")
    session.commit()
    assert [(each.key, each.val, each.description) for each in stored(Variable)] == [
        ("a", "it's", "kept"),
        ("b2", "2", None),
    ]
    assert Pool.create_or_update_pool("z", 4, "made", False).open_slots() == 4
    assert Pool.create_or_update_pool("z", 5, "changed", True).to_json()["include_deferred"] is True
    Pool.delete_pool("y")
    assert {each.pool: each.slots for each in stored(Pool)} == {"default_pool": 128, "gpu": 3, "x": 2, "z": 5}


def test_nothing_is_stored_without_a_commit_or_by_one_that_fails(session):
    Variable.set("kept", "1")
    with pytest.raises(ZeroDivisionError), create_session() as inner:
        assert inner.query(Variable).delete() == 1
        inner.add(Variable("lost", str(1 / 0)))
    session.query(Variable).delete()
    session.add(Pool(pool="unfit", slots=-7))
    with pytest.raises(ProgrammingError, match="cannot have -7 slots"):
        session.commit()
    session.rollback()
    session.add(Variable("outer", "1"))
    with pytest.raises(IntegrityError), session.begin_nested():
        session.execute("INSERT INTO variable (key, val) VALUES ('inner', '1')")
        session.add(Variable("kept", "2"))
    session.commit()
    assert [(each.key, each.val) for each in stored(Variable)] == [("kept", "1"), ("outer", "1")]


@pytest.mark.parametrize("seed", range(3))
def test_a_session_sees_its_own_writes_and_stores_what_it_saw(session, seed):
    chance, committed, seen = random.Random(seed), {}, {}
    for step in range(30):
        name, other = chance.sample("abcd", 2)
        action = chance.choice(["insert", "insert", "update", "rename", "delete", "commit", "rollback"])
        if action == "insert" and name not in seen:
            session.execute(text("INSERT INTO slot_pool (pool, slots) VALUES (:n, :s)"), {"n": name, "s": step})
            seen[name] = step
        elif action == "update":
            session.execute(text("UPDATE slot_pool SET slots = slots + 1 WHERE pool <= :n"), {"n": name})
            seen = {each: slots + (each <= name) for each, slots in seen.items()}
        elif action == "rename" and name in seen and other not in seen:
            session.execute(text("UPDATE slot_pool SET pool = :o WHERE pool = :n"), {"n": name, "o": other})
            seen[other] = seen.pop(name)
        elif action == "delete":
            assert session.query(Pool).filter_by(pool=name).delete() == (seen.pop(name, None) is not None)
        elif action in ("commit", "rollback"):
            getattr(session, action)()
            committed = dict(seen) if action == "commit" else committed
            seen = dict(committed)
        assert dict(session.query(Pool.pool, Pool.slots).filter(Pool.pool != "default_pool").all()) == seen
        assert {each.pool: each.slots for each in stored(Pool)} == {"default_pool": 128, **committed}


def test_xcoms_and_old_runs_are_deleted(session, sales):
    first, second, third = DagRun.find("sales")
    assert session.query(XCom).filter(XCom.execution_date <= first.logical_date).delete(synchronize_session=False) == 3
    assert session.execute(delete(XCom).where(XCom.key == "rows")).rowcount == 2
    session.commit()
    XCom.set("note", {"a": {1}}, "load", "sales", run_id=third.run_id)
    XCom.clear(dag_id="sales", task_id="extract", run_id=third.run_id)
    assert {each.key: each.value for each in session.query(XCom)} == {"return_value": 3, "note": {"a": {1}}}

    for model in (Log, TaskInstance):
        assert session.query(model).filter(model.run_id == first.run_id).delete() > 0
    session.delete(first)
    session.execute("DELETE FROM dag_run AS r WHERE r.state = 'failed'")
    session.commit()
    assert [run.run_id for run in DagRun.find("sales")] == [third.run_id]
    assert second.get_task_instances() == []


def test_states_are_set_and_tasks_cleared(session, sales):
    first, second, third = DagRun.find("sales")
    second.get_task_instance("extract").set_state("success")
    # Nothing of an old run starts again for that.
    assert (states(second), len(DagRun.find(state="failed"))) == ({"extract": "success", "load": "upstream_failed"}, 1)

    load = first.get_task_instance("load")
    load.state = "skipped"
    session.merge(load)
    clear_task_instances(third.get_task_instances(), session)
    assert states(first)["load"] == states(third)["load"] == "success"
    session.commit()
    assert (states(first)["load"], states(third)) == ("skipped", {"extract": None, "load": None})
    third.refresh_from_db()
    assert (third.state, third.clear_number) == ("queued", 1)
    assert DagRun.active_runs_of_dags(["sales", "other"])["sales"] == len(DagRun.find("sales", state="queued"))

    run = session.query(DagRun).filter_by(run_id=third.run_id).one()
    run.set_state("failed")
    run.note = "Given up."
    session.commit()
    assert [(each.state, each.note) for each in DagRun.find("sales", third.run_id)] == [("failed", "Given up.")]

    assert sales.clear(["load"], end_date=first.logical_date) == 1
    assert states(first) == {"extract": "success", "load": None}
    with pytest.raises(AirflowException, match="Only the scheduler makes a task 'running'"):
        first.get_task_instance("load").set_state("running")


def test_what_a_method_finds_with_a_session_is_stored_by_its_commits(session, sales):
    for run in DagRun.find("sales", state="success", session=session):
        run.state = "failed"
        run.get_task_instance("load", session).note = "Wrong."
        session.commit()
    sales.get_last_dagrun(session, include_externally_triggered=True).note = "Last."
    DagModel.get_dagmodel("sales", session).is_paused = True
    Pool.get_default_pool(Session).slots = 5
    session.commit()

    assert [(run.state, run.note) for run in DagRun.find("sales")] == [*[("failed", None)] * 2, ("failed", "Last.")]
    assert [run.get_task_instance("load").note for run in DagRun.find("sales")] == ["Wrong.", None, "Wrong."]
    assert (sales.is_paused, Pool.get_default_pool().slots) == (True, 5)


def test_a_secret_outlives_its_row_in_what_a_query_gave(session):
    session.add_all([Connection("old", "http", password="secret", extra='{"a": 1}'), Variable("old", "1")])
    session.flush()
    session.expunge_all()
    assert session.query(Variable).one().val == "1"
    session.commit()
    connection, variable = session.query(Connection).one(), session.query(Variable).one()
    session.delete(connection)
    session.commit()
    Variable.delete("old")

    assert (connection.password, connection.extra_dejson, variable.val) == ("secret", {"a": 1}, "1")
    assert "secret" not in repr(vars(connection))


def test_a_task_instance_that_names_no_stored_task_changes_none(session, sales):
    before = session.execute("SELECT * FROM task_instance").all(), session.query(XCom).count()
    loose = TaskInstance(sales.get_task("load"))

    loose.refresh_from_db()
    loose.clear_xcom_data()
    clear_task_instances([loose])
    with pytest.raises(TaskInstanceNotFound):
        loose.set_state("failed")
    with pytest.raises(AirflowException, match=r"integer|`int`"):
        XCom.set("k", 1, "load", "sales", run_id=DagRun.find("sales")[0].run_id, map_index="first")

    assert loose.run_id is None
    assert (session.execute("SELECT * FROM task_instance").all(), session.query(XCom).count()) == before


def test_a_dag_is_paused(session, sales):
    assert sales.get_is_paused() is False
    session.query(DagModel).filter(DagModel.dag_id == "sales").update({DagModel.is_paused: True})
    session.commit()
    assert [each.is_paused for each in stored(DagModel)] == [True]
    DagModel.get_dagmodel("sales").set_is_paused(False)
    assert sales.is_paused is False


def test_any_other_write_names_the_way_and_changes_nothing(session, sales):
    def add(model):
        return lambda: session.add(model)

    def everything():
        return [session.execute(f"SELECT * FROM {name}").all() for name in ("dag_run", "task_instance", "dag", "log")]

    before = everything()
    for write, advice in [
        (add(DagRun("sales", "new")), "TriggerDagRunOperator"),
        (add(Log(event="mine")), "with `logging`"),
        (add(DagTag(name="x", dag_id="sales")), "from the DAG's file"),
        (lambda: session.query(TaskInstance).update({"pool": "x"}), "cannot change pool in task_instance"),
        (lambda: session.query(DagRun).update({"end_date": None}), "It can change state and note"),
        (lambda: setattr(session.query(DagRun).first(), "conf", {"a": 1}), r"ti\.xcom_push"),
        (session.query(DagModel).delete, "turnout dags delete"),
        (session.query(TaskInstance).delete, "delete the DagRun"),
        (session.query(Log).delete, "turnout db clean"),
        (lambda: session.execute("DELETE FROM turnout_runs"), "no table turnout_runs to write to"),
        (lambda: session.execute("SELECT 1; DROP TABLE dag_run"), "cannot run DROP"),
        (lambda: session.execute("WITH x AS (DELETE FROM dag_run RETURNING 1) SELECT * FROM x"), " says: "),
        (lambda: session.execute("SELECT 1) AS q; DELETE FROM dag_run WHERE (true"), "closes a bracket"),
        (lambda: session.execute("UPDATE dag_run"), "cannot be read"),
    ]:
        with pytest.raises(ProgrammingError, match=advice):
            write()
            session.commit()
        session.close()
    assert everything() == before


def test_tasks_and_runs_are_marked_through_the_api(sales):
    first, second, third = DagRun.find("sales")
    tasks = {"tasks": [sales.get_task("extract")], "run_id": second.run_id, "downstream": True, "future": True}

    foreseen = mark_tasks.set_state(state="failed", **tasks)
    assert states(third) == {"extract": "success", "load": "success"}
    assert [ti.key for ti in mark_tasks.set_state(state="failed", commit=True, **tasks)] == [ti.key for ti in foreseen]
    assert (len(foreseen), set(states(first).values()), set(states(third).values())) == (3, {"success"}, {"failed"})

    assert len(mark_tasks.set_dag_run_state_to_success(dag=sales, run_id=second.run_id, commit=True)) == 2
    assert [run.state for run in DagRun.find("sales")] == ["success", "success", "failed"]

    def status(date):
        return TaskStateTrigger("sales", [date], first.logical_date, task_id="load").status()

    assert [*map(status, [second.logical_date, third.logical_date, first.start_date])] == ["success", None, "timeout"]

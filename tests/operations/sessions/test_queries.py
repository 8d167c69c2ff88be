"""Reading through a session, on both databases."""

import pickle
import random
from datetime import UTC, datetime
from inspect import getattr_static

import pytest
from airflow import settings
from airflow.models import DagModel, DagRun, DagTag, Log, SlaMiss, TaskFail, TaskInstance, XCom
from airflow.models.dataset import DatasetEvent, DatasetModel
from airflow.utils.state import State
from airflow.utils.types import DagRunType
from sqlalchemy import and_, bindparam, func, inspect, select, text
from sqlalchemy.exc import OperationalError, ProgrammingError
from sqlalchemy.orm import aliased, joinedload, load_only

from turnout.core.sql import TABLES
from turnout.sdk.models.base import MODELS


def test_models_are_queried_joined_and_aggregated(session, sales):
    first, second, third = sales.days
    failed = session.query(DagRun).filter(DagRun.state == State.FAILED, DagRun.execution_date > first).one()
    assert isinstance(failed, DagRun)
    assert (failed.execution_date, failed.conf, failed.run_type) == (second, {"bad": True}, DagRunType.MANUAL)
    assert (failed.external_trigger, failed.clear_number) == (True, 0)
    assert {ti.task_id: ti.state for ti in failed.task_instances} == {"extract": "failed", "load": "upstream_failed"}
    assert session.get(DagRun, failed.id) is failed
    assert session.query(DagRun).filter(DagRun._state == "success").with_for_update().count() == 2

    by_state = select(TaskInstance.state, func.count()).join(DagRun).where(DagRun.logical_date >= second)
    assert dict(session.execute(by_state.group_by(TaskInstance.state)).all()) == {
        "success": 2,
        "failed": 1,
        "upstream_failed": 1,
    }
    assert session.scalar(select(func.max(DagRun.execution_date))) == third
    later = aliased(DagRun)
    pairs = session.query(DagRun.logical_date, later.logical_date).join(later, later.logical_date > DagRun.logical_date)
    assert pairs.order_by(DagRun.logical_date.desc(), later.logical_date).all()[0] == (second, third)

    extract = session.query(TaskInstance).options(joinedload(TaskInstance.dag_run)).filter_by(task_id="extract")
    ti = extract.order_by(TaskInstance.execution_date.desc()).first()
    assert (ti.pool, ti.pool_slots, ti.queue, ti.priority_weight, ti.try_number) == ("default_pool", 2, "big", 2, 1)
    assert (ti.end_date - ti.start_date).total_seconds() == pytest.approx(ti.duration, abs=1e-5)
    assert (ti.dag_run.logical_date, ti.xcom_pull("extract"), ti.previous_ti.state) == (third, 3, "failed")

    of_task = and_(XCom.task_id == "extract", XCom.execution_date == first)
    assert {each.key: each.value for each in session.query(XCom).filter(of_task)} == {"rows": (1, 2), "return_value": 1}
    many = XCom.get_many(run_id=failed.run_id, key="return_value", task_ids="load", include_prior_dates=True)
    assert [each.value for each in many] == [1]
    assert XCom.get_one(execution_date=third, task_id="load", dag_id="sales") == 3

    dag = session.query(DagModel).filter(DagModel.tags.any(DagTag.name.in_(["money"])), ~DagModel.is_paused).one()
    assert (dag.description, dag.owners, sorted(map(repr, dag.tags))) == ("Sums up.", "airflow", ["daily", "money"])
    assert session.query(TaskFail.task_id, TaskFail.execution_date).all() == [("extract", second)]
    assert session.query(Log).options(load_only(Log.dttm)).filter_by(event="failed").count() == 1
    events = session.query(DatasetEvent).join(DatasetModel).filter(DatasetModel.uri.like("s3://orders%")).all()
    assert [(each.source_dag_run.logical_date, each.dataset.extra) for each in events] == [
        (first, {"team": "a"}),
        (third, {"team": "a"}),
    ]

    # What a closed session has loaded still leads to its run.
    load = session.query(TaskInstance).filter_by(task_id="load", run_id=failed.run_id).one()
    session.close()
    assert load.dag_run.state == "failed"


def test_sql_text_uses_airflows_names(session, sales):
    query = """
        -- A comment; with a semicolon.
        WITH log AS (SELECT dag_id, run_id, count(*) AS tasks FROM task_instance GROUP BY 1, 2)
        SELECT dr.execution_date, log.tasks, 'it''s; 100% :odd' AS said
        FROM public.dag_run dr JOIN log USING (dag_id, run_id)
        WHERE dr.state IN :states AND dr.execution_date >= :since AND dr.run_id LIKE 'manual%'
        ORDER BY 1 DESC; /* end */
    """.replace(":odd", r"\:odd")
    rows = session.execute(text(query), {"states": ("success",), "since": sales.days[0]}).all()
    assert rows == [(day, 2, "it's; 100% :odd") for day in (sales.days[2], sales.days[0])]
    assert session.execute("SELECT count(*) FROM xcom WHERE key = 'rows'").scalar() == 3
    expanding = text("SELECT count(*) FROM dag_run WHERE state IN :s").bindparams(bindparam("s", expanding=True))
    with settings.engine.connect() as connection:
        as_psycopg2 = "SELECT count(*) FROM dag_run WHERE state = %(state)s"
        assert connection.exec_driver_sql(as_psycopg2, {"state": "success"}).scalar() == 2
        assert connection.execute(expanding, {"s": ["failed", "queued"]}).scalar() == 1


def test_every_model_loads_from_its_view(session, sales):
    kept = [model for name, model in MODELS.items() if name in TABLES]
    assert len(kept) == 14
    for model in kept:
        assert set(inspect(model).local_table.c.keys()) <= set(
            session.execute(f"SELECT * FROM {model.__tablename__}").keys()
        )
        assert all(isinstance(each, model) for each in session.query(model))
    for name in inspect(settings.engine).get_table_names():
        assert inspect(settings.engine).has_table(name) and session.execute(f"SELECT * FROM {name}").keys()
    assert not inspect(settings.engine).has_table("sla_miss")


def test_what_a_query_gives_has_every_method_of_its_model(session, sales):
    run = session.query(DagRun).filter_by(state="failed").one()
    assert [ti.task_id for ti in run.get_task_instances("failed")] == [run.get_task_instance("extract").task_id]
    assert pickle.loads(pickle.dumps(run)).run_id == run.run_id
    for model in MODELS.values():
        assert not [name for name in inspect(model).attrs.keys() if callable(getattr_static(model, name, None))]  # noqa: SIM118


def test_parameters_stay_values(session):
    chance = random.Random(13)
    texts = ["".join(chance.choices("'\"\\%:;-/*$ \n?é{}ab", k=chance.randrange(12))) for _ in range(60)]
    for value in [*texts, "x' OR '1'='1", -5, 2.5, None, datetime(1969, 12, 31, 23, 59, 58, 5, UTC)]:
        assert session.execute(text("SELECT :value FROM slot_pool"), {"value": value}).all() == [(value,)]
    assert session.execute(text("SELECT 1-:n"), {"n": -1}).scalar() == 2


def test_what_is_not_there_is_named(session):
    with pytest.raises(ProgrammingError, match="keeps no table sla_miss"):
        session.query(SlaMiss).filter(SlaMiss.execution_date < datetime.now(UTC)).all()
    with pytest.raises(ProgrammingError, match=r"dag_runs.* A session has asset, .* and xcom"):
        session.execute("SELECT * FROM dag_runs")
    with pytest.raises(ProgrammingError, match="cannot run TRUNCATE"):
        session.execute("TRUNCATE xcom")
    assert session.execute("SELECT 1").scalar() == 1


def test_what_a_cleaning_dag_for_sqlalchemy_1_does(session, sales, caplog):
    latest = session.query(func.max(DagRun.execution_date)).group_by(DagRun.dag_id).from_self()
    old = session.query(DagRun).options(load_only(DagRun.execution_date)).filter(DagRun.execution_date.notin_(latest))
    assert old.delete(synchronize_session=False) == 2
    session.execute("ANALYZE")
    session.execute(text("vacuum full dag_run;"))
    session.commit()
    assert [run.execution_date for run in session.query(DagRun)] == sales.days[-1:]
    assert "ANALYZE is skipped" in caplog.text and "VACUUM is skipped" in caplog.text


def test_time_and_rows_are_limited(session, monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    monkeypatch.setenv("AIRFLOW__TURNOUT__MAX_QUERY_ROWS", "10")
    with pytest.raises(OperationalError, match=r"more than 10 rows.*max_query_rows"):
        session.execute(endless.format("i"))
    assert len(session.execute(endless.format("i") + " LIMIT 10").all()) == 10
    monkeypatch.setenv("AIRFLOW__TURNOUT__QUERY_TIMEOUT", "0.1")
    with pytest.raises(OperationalError, match=r"over 0\.1 s.*query_timeout"):
        session.execute(endless.format("max(i)"))

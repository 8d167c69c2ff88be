"""Sessions and the methods that share their road, in real tasks."""

from contextlib import closing

import pytest
from cryptography.fernet import Fernet
from deployment import Deployment
from harness import is_alive, wait_until
from servers import Redis


@pytest.fixture(params=["scheduler", pytest.param("worker", marks=pytest.mark.slow)])
def deployment(request, tmp_path):
    with closing(Deployment(tmp_path)) as deployment:
        deployment.set("turnout", "query_timeout", 600)
        deployment.set("core", "killed_task_cleanup_time", 1)
        if request.param == "worker":
            broker = Redis(tmp_path).start()
            request.addfinalizer(broker.stop)
            deployment.use_postgres(request.getfixturevalue("postgres"))
            deployment.set("core", "fernet_key", Fernet.generate_key().decode())
            deployment.use_celery(broker)
            deployment.worker()
        yield deployment


def test_code_changes_its_own_run_through_the_runs_owner(deployment):
    deployment.add_dag("""
        from airflow.models import DagRun, XCom
        from airflow.models.taskinstance import clear_task_instances
        from airflow.utils.session import create_session, provide_session

        # Loads SQLAlchemy now, since a retry waits only a few seconds for its callback.
        DagRun.dag_id

        @provide_session
        def retry_prepare(context, session=None):
            above = [ti for ti in context["dag_run"].get_task_instances(session=session) if ti.task_id == "prepare"]
            clear_task_instances(above, session=session)

        with DAG("d"):
            @task
            def prepare(ti):
                if ti.try_number == 2:
                    gate("again")
                return ti.try_number

            @task(retries=1, retry_delay=0, on_retry_callback=retry_prepare)
            def use(prepared, ti):
                note(f"use {prepared}")
                assert ti.try_number == 2

            @task(retries=1, on_retry_callback=lambda context: context["ti"].set_state("skipped"))
            def hopeless():
                raise ValueError

            @task
            def tidy(run_id):
                with create_session() as session:
                    session.query(XCom).filter_by(run_id=run_id, task_id="secret").delete()
                try:
                    with create_session() as session:
                        session.query(DagRun).delete()
                except Exception as error:
                    note(error.orig)

            @task
            def read(value):
                note(f"read {value}")

            @task(on_failure_callback=lambda context: context["ti"].set_state("success"))
            def forgiven():
                raise ValueError

            use(prepare()), hopeless(), forgiven() >> noting("went_on")
            secret = task(lambda: 7, task_id="secret")()
            secret >> tidy() >> read(secret)
    """)
    deployment.scheduler()
    deployment.trigger()

    deployment.reached("again")
    # Its retry has come due, and waits for the task above it.
    wait_until(lambda: deployment.tasks()["use"] == "none")
    deployment.open()

    assert deployment.ended() == "success"
    assert deployment.tasks()["hopeless"] == "skipped"
    assert {"use 1", "use 2", "read None", "went_on"} < set(deployment.notes)
    assert any(note.startswith("d is still running, in r.") for note in deployment.notes)
    assert "code in d.hopeless marked it so" in deployment("why", "d", "hopeless").stdout


def test_a_slow_query_holds_up_no_other_task(deployment):
    deployment.add_dag("""
        from airflow.settings import Session

        with DAG("slow"):
            @task
            def ask():
                session = Session()
                session.execute("SELECT 1")
                gate("asking")
                endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
                session.execute(endless if session.bind.dialect.name == "sqlite" else "SELECT pg_sleep(600)")

            ask()

        with DAG("d"):
            task(lambda dag_run: len(dag_run.get_task_instances()), task_id="a")() >> noting("b")
    """)
    deployment.open()
    deployment.scheduler()
    deployment.trigger("r", "slow")
    asking = deployment.reached("asking")

    deployment.trigger()

    assert deployment.ended() == "success"
    assert deployment.tasks("r", "slow") == {"ask": "running"}
    deployment("dags", "mark", "slow", "r", "failed", "-y")
    wait_until(lambda: not is_alive(asking))


def test_a_task_whose_scheduler_has_died_keeps_its_session(tmp_path):
    with closing(Deployment(tmp_path)) as deployment:
        deployment.add_dag("""
            from airflow.models import TaskInstance, Variable
            from airflow.utils.session import create_session

            with DAG("d"):
                @task
                def alone():
                    with create_session() as session:
                        session.add(Variable("left", "behind"))
                        gate("alone")
                        state = session.query(TaskInstance).one().state
                    note(state)

                alone()
        """)
        scheduler = deployment.scheduler()
        deployment.trigger()
        deployment.reached("alone")
        scheduler.kill()
        scheduler.wait()
        deployment.open()

        wait_until(lambda: "running" in deployment.notes)
        assert deployment("variables", "get", "left").stdout == "behind\n"


def test_writes_without_a_commit_are_stored_unless_the_code_fails(turnout):
    result = turnout.run("""
        from airflow.models import Variable
        from airflow.settings import Session

        def add(key):
            Session().add(Variable(key, "1"))
            Session().flush()

        def alert(context):
            add(f"{context['ti'].state}_{context['ti'].duration is not None}")

        with DAG("d"):
            task(add, task_id="forgets")("forgotten")

            @task(on_failure_callback=alert)
            def fails(ti):
                ti.refresh_from_db()
                add("half")
                raise ValueError

            fails()
    """)

    assert result.states == {"forgets": "success", "fails": "failed"}
    assert [row["key"] for row in turnout.rows("variables", "list")] == ["failed_True", "forgotten"]


def test_a_list_that_is_replaced_before_its_map_runs_fails_only_that(turnout):
    result = turnout.run("""
        from airflow.models import XCom

        with DAG("d"):
            items = task(lambda: [1], task_id="items")()
            spoil = task(lambda run_id: XCom.set("return_value", 5, "items", "d", run_id=run_id), task_id="spoil")()
            items >> spoil >> task(lambda n: n, task_id="each").expand(n=items)
    """)

    assert "items now has 0 items" in result.reasons["each[0]"]


def test_a_result_that_cannot_be_sent_fails_only_its_task(turnout, postgres):
    turnout.set("database", "sql_alchemy_conn", postgres.uri)
    result = turnout.run(r"""
        from airflow.settings import Session

        with DAG("d"):
            ask = lambda document: str(Session().execute("SELECT CAST(:it AS json)", {"it": document}).scalar())
            task(ask, task_id="large")(str(2**70))
            task(ask, task_id="half_a_character")(r'"\ud800"')
    """)

    assert result.states == {"large": "success", "half_a_character": "failed"}
    assert result.values["large"] == str(2**70)


OTHER_RUNS = """
    from airflow import settings
    from airflow.models import Connection, DagModel, DagRun, Log, Pool, TaskInstance, Variable, XCom
    from airflow.settings import Session
    from airflow.utils.session import NEW_SESSION, create_session, provide_session

    @provide_session
    def unused(session=NEW_SESSION):
        pass

    with DAG("d", schedule_interval="@daily", start_date=datetime(2026, 1, 1), catchup=False) as dag:
        @task(retries=2, map_index_template="day {{ ds }}")
        def look(n, ti, dag_run):
            day = lambda date: date and date.day
            return {
                "earlier": [day(ti.get_previous_execution_date()), ti.previous_ti and ti.previous_ti.state],
                "started": ti.get_previous_start_date() is not None,
                "last": [day(dag.get_latest_execution_date()), dag.get_last_dagrun(), day(*dag.get_active_runs())],
                "found": [day(run.logical_date) for run in DagRun.find("d", execution_end_date=dag_run.logical_date)],
                "counts": [
                    ti.get_dr_count("d", states=["success"]),
                    ti.get_ti_count("d", task_ids=["look"], states=["running"]),
                    len(dag.get_task_instances(datetime(2026, 1, 1))),
                ],
                "states": [ti.get_dagrun_state("d", ti.run_id), ti.get_task_states("d", 0)[ti.run_id]],
                "own": [ti.is_mapped, ti.is_eligible_to_retry(), ti.next_try_number, ti.pid == os.getpid()],
                "more": [ti.operator_name, ti.rendered_map_index, dag_run.is_backfill, dag_run.clear_number],
                "pool": Pool.get_default_pool().running_slots(),
                "loaded": "sqlalchemy" in sys.modules,
            }

        look.expand(n=[0])
"""


def test_the_methods_that_ask_about_other_runs_load_no_sqlalchemy(turnout):
    turnout.run(OTHER_RUNS, "--logical-date", "2026-02-01")

    assert turnout.run(OTHER_RUNS, "--logical-date", "2026-02-02").values["look[0]"] == {
        "earlier": [1, "success"],
        "started": True,
        "last": [2, None, 2],
        "found": [1, 2],
        "counts": [1, 1, 2],
        "states": ["running", {"look_0": "running"}],
        "own": [True, True, 2, True],
        "more": ["@task", "day 2026-02-02", False, 0],
        "pool": 1,
        "loaded": False,
    }


def test_a_file_makes_its_tasks_from_a_query_and_a_test_of_one_stores_nothing(turnout):
    turnout("connections", "add", "shop", "--conn-uri", "http://shop")
    path = turnout.add_dag("""
        from airflow.models import Connection
        from airflow.settings import Session

        session = Session()

        def delete_all():
            session.query(Connection).delete()
            session.commit()
            print("left:", session.query(Connection).count())

        with DAG("d") as dag:
            for (conn_id,) in session.query(Connection.conn_id):
                task(delete_all, task_id=conn_id)()

        if __name__ == "__main__":
            dag.cli()
    """)

    assert "left: 0" in turnout(path, "tasks", "test", "shop", program="python").stdout
    assert len(turnout.rows("connections", "list")) == 1
    assert turnout.run(path).states == {"shop": "success"}
    assert turnout.rows("connections", "list") == []

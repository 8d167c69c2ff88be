"""The ways in which teams' own pytest suites run a task."""

import logging
import pickle
from abc import ABC
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import DagRunAlreadyExists, DagRunNotFound
from airflow.models import Connection, DagRun, TaskInstance, Variable
from airflow.models.dag import DagContext
from airflow.models.taskinstance import set_current_context
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import BranchPythonOperator, PythonOperator, get_current_context
from airflow.secrets.local_filesystem import load_variables
from airflow.secrets.metastore import MetastoreBackend
from airflow.utils.state import DagRunState, TaskInstanceState
from airflow.utils.task_group import TaskGroup, TaskGroupContext
from airflow.utils.types import DagRunType

START = datetime(2026, 3, 1, tzinfo=UTC)
DAY = timedelta(days=1)


@pytest.fixture
def dag():
    return DAG("d", start_date=START, schedule_interval=DAY)


def test_an_operator_runs_in_this_process_for_each_date(dag):
    seen = []
    operator = PythonOperator(
        task_id="t", python_callable=lambda day: seen.append(day) or day, op_args=["{{ ds }}"], dag=dag
    )

    operator.run(start_date=START, end_date=START + DAY, ignore_first_depends_on_past=True)
    dag.clear()
    operator.run(start_date=START, end_date=START)

    assert seen == ["2026-03-01", "2026-03-02", "2026-03-01"]
    ti = TaskInstance(operator, execution_date=START)
    assert (ti.xcom_pull(), ti.state, ti.current_state()) == ("2026-03-01", None, "success")
    assert [each.try_number for each in operator.get_task_instances(START)] == [2, 1]
    with pytest.raises(DagRunNotFound):
        TaskInstance(operator, execution_date=START - DAY)


def test_task_instances_of_a_created_run_are_run_one_by_one(dag, session):
    retried = mock.Mock()
    with dag:
        branch = BranchPythonOperator(task_id="branch", python_callable=lambda dag_run: dag_run.conf["go"])
        branch >> [
            left := task(lambda: 1 / 0, task_id="left", retries=1, on_retry_callback=retried)(),
            EmptyOperator(task_id="right"),
        ]
    arguments = {"execution_date": START, "start_date": START, "run_type": DagRunType.MANUAL, "conf": {"go": "left"}}
    run = dag.create_dagrun(state=DagRunState.RUNNING, data_interval=(START, START + DAY), **arguments)
    assert dag.get_run_data_interval(run) == (START, START + DAY)
    with pytest.raises(DagRunAlreadyExists):
        dag.create_dagrun(state=DagRunState.RUNNING, **arguments)

    ti = run.get_task_instance(task_id="branch")
    ti.task = dag.get_task("branch")
    ti.run(ignore_ti_state=True)
    assert ti.state == TaskInstanceState.SUCCESS
    with pytest.raises(ZeroDivisionError):
        TaskInstance(left.operator, run_id=run.run_id).run()

    assert {each.task_id: each.state for each in run.get_task_instances()} == {
        "branch": "success",
        "left": "up_for_retry",
        "right": "skipped",
    }
    assert retried.call_args.args[0]["ti"].is_eligible_to_retry()
    session.query(DagRun).delete()
    session.commit()
    assert not dag.has_dag_runs()


def test_templates_are_rendered_for_a_run_that_is_not_stored(dag, tmp_path):
    operator = BashOperator(task_id="t", bash_command="{{ ds }} {{ dag_run.conf.x }} {{ ti.pool }}", dag=dag)
    ti = TaskInstance(task=operator, run_id="r")
    ti.dag_run = DagRun(dag_id="d", run_id="r", execution_date=START, conf={"x": 1}, external_trigger=True)

    assert ti.render_templates().bash_command == "2026-03-01 1 default_pool"
    assert not (tmp_path / "home" / "turnout.db").exists()


def test_a_mapped_task_is_rendered_with_what_its_run_has_returned(dag):
    with dag:
        commands = PythonOperator(task_id="commands", python_callable=lambda: ["ls", "pwd"])
        mapped = BashOperator.partial(task_id="t", cwd="{{ ds }}").expand(bash_command=commands.output)
    run = dag.create_dagrun(run_id="r", execution_date=START, state="running")
    TaskInstance(commands, run_id=run.run_id).run()

    rendered = TaskInstance(mapped, run_id=run.run_id, map_index=1).render_templates()

    assert (rendered.bash_command, rendered.cwd) == ("pwd", "2026-03-01")


def test_a_mock_has_the_attributes_of_its_model():
    ti = mock.create_autospec(TaskInstance, instance=True)
    ti.task_id, ti.xcom_pull.return_value = "t", 3
    assert (ti.task_id, ti.xcom_pull("other"), bool(ti.dag_run), bool(ti.log_url)) == ("t", 3, True, True)
    with pytest.raises(AttributeError):
        ti.no_such_thing()


def test_a_subset_is_a_copy_with_fewer_tasks(dag):
    with dag, TaskGroup("g"):
        a, b, c, other = (EmptyOperator(task_id=name) for name in ("a", "b", "c", "other"))
        a >> b >> c
        a >> other

    part = dag.partial_subset(r"\.b$", include_downstream=True, include_upstream=False)

    assert (part.task_ids, list(part.task_group_dict["g"].children)) == (["g.b", "g.c"], ["g.b", "g.c"])
    assert (part.get_task("g.b").upstream_task_ids, b.upstream_task_ids) == (set(), {"g.a"})
    assert (part.get_task("g.b").dag, b.dag) == (part, dag)
    assert dag.partial_subset(["g.b"]).task_ids == ["g.a", "g.b"]
    part.validate()


def test_a_factory_finds_its_dag_and_a_function_its_context(dag):
    with dag, TaskGroup("g") as group:
        assert (DagContext.get_current_dag(), TaskGroupContext.get_current_task_group(None)) == (dag, group)
    DagContext.push_context_managed_dag(dag)
    assert EmptyOperator(task_id="t").dag is DagContext.pop_context_managed_dag()
    assert DagContext.get_current_dag() is None
    with set_current_context({"ds": "today"}):
        assert get_current_context()["ds"] == "today"


def test_the_stored_secrets_are_reached_past_the_environment(monkeypatch, tmp_path):
    (file := tmp_path / "variables.json").write_text('{"region": "emea"}')
    Variable.set("region", load_variables(str(file))["region"])
    monkeypatch.setenv("AIRFLOW_VAR_REGION", "apac")
    backend = MetastoreBackend()
    assert (backend.get_variable("region"), backend.get_connection("none")) == ("emea", None)


def test_a_task_that_runs_in_a_test_prints_its_log(dag, capsys, caplog):
    caplog.set_level(logging.INFO)
    PythonOperator(task_id="t", python_callable=lambda: logging.info("Already %s.", "there"), dag=dag).run(START, START)
    logging.info("Afterwards")

    out = capsys.readouterr().out
    assert (out.count("} INFO - Already there.\n"), "Afterwards" in out) == (1, False)


def test_models_are_plain_objects_to_code_that_opens_no_session(monkeypatch):
    class Vaulted(Connection, ABC):
        password = property(lambda self: "from the vault")

    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "http://me:secret@shop")
    found = Connection.get("shop")
    assert Connection(**vars(found)).get_uri() == pickle.loads(pickle.dumps(found)).get_uri() == "http://me:secret@shop"
    assert Vaulted("shop").password == "from the vault"

    dag = DAG("d")
    run = dag.create_dagrun("running", run_id="r")
    dag.log = run.log = dag.is_subdag = True
    assert "{dag_id} {run_id}".format(**vars(run)) == "d r"

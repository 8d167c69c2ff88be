"""Tasks, groups and helpers, as DAG factories, policies and unit tests use them outside a run."""

import inspect
import logging
from datetime import UTC, datetime, time, timedelta
from unittest import mock

import pytest
from airflow import DAG
from airflow.decorators import python_task, task
from airflow.exceptions import AirflowException, AirflowSkipException
from airflow.hooks.subprocess import SubprocessHook
from airflow.models import BaseOperator
from airflow.models.param import Param, ParamsDict
from airflow.models.renderedtifields import RenderedTaskInstanceFields
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator, ShortCircuitOperator
from airflow.sensors.external_task import ExternalTaskSensor
from airflow.sensors.filesystem import FileSensor
from airflow.sensors.time_sensor import TimeSensor
from airflow.sensors.weekday import DayOfWeekSensor
from airflow.timetables.trigger import CronTriggerTimetable
from airflow.utils import dates, helpers, operator_helpers, timezone
from airflow.utils.file import list_py_file_paths
from airflow.utils.log.colored_log import CustomTTYColoredFormatter
from airflow.utils.state import State
from airflow.utils.task_group import TaskGroup
from airflow.utils.weight_rule import WeightRule


def empty(*task_ids, **kwargs):
    return [EmptyOperator(task_id=task_id, **kwargs) for task_id in task_ids]


def test_callbacks_are_lists_of_each_task_in_dialect_3():
    first, second = mock.Mock(), mock.Mock()
    with DAG("three", default_args={"on_failure_callback": [first]}):
        a, b = empty("a", "b", on_retry_callback=first)
    a.on_failure_callback.append(second)
    a.on_success_callback.append(second)
    assert (list(a.on_failure_callback), list(b.on_failure_callback)) == ([first, second], [first])
    assert (list(a.on_success_callback), list(b.on_success_callback)) == ([second], [])
    assert a.on_retry_callback == first and a.on_retry_callback == [first] and a.on_retry_callback != second
    a.on_retry_callback("context")
    first.assert_called_once_with("context")


def test_callbacks_are_as_given_in_dialect_2():
    with DAG("two", schedule_interval=None):
        [a] = empty("a", on_retry_callback=print)
    assert a.on_retry_callback is print and a.on_failure_callback is None


def test_values_of_a_task():
    with DAG("values", default_args={"executor_config": {"image": "base"}}):
        a, b, c = empty("a", "b", "c", priority_weight=2)
        last = EmptyOperator(task_id="last", weight_rule="upstream", logger_name="custom")
        a >> [b, c] >> last
    a.executor_config["image"] = "other"
    assert b.executor_config == b.default_args["executor_config"] == {"image": "base"}
    assert (a.weight_rule, last.weight_rule) == (WeightRule.DOWNSTREAM, WeightRule.UPSTREAM)
    assert [each.priority_weight_total for each in (a, b, last)] == [7, 3, 7]
    assert last.log.name == "airflow.task.operators.custom"
    assert SubprocessHook(logger_name="custom").log.name == "airflow.task.hooks.custom"
    [alone] = empty("alone")
    alone.executor_config.update(size=1)
    alone.add_outlets(["table"])
    assert (alone.executor_config, alone.outlets, alone.operator_class) == ({"size": 1}, ["table"], EmptyOperator)


def test_signatures_name_every_argument():
    assert {"pool", "queue", "email", "doc_md", "retries"} <= inspect.signature(BaseOperator.__init__).parameters.keys()
    assert {"doc_md", "access_control", "tags"} <= inspect.signature(DAG.__init__).parameters.keys()


def test_a_factory_may_give_none_for_what_it_does_not_use():
    timetable = CronTriggerTimetable("0 1 * * 3", timezone="UTC")
    dag = DAG("both", schedule=None, timetable=timetable)
    dag.tags = None
    dag.validate()
    assert dag.timetable is timetable


def test_colours_are_left_out_of_a_log_line():
    formatter = CustomTTYColoredFormatter(fmt="%(log_color)s%(message)s%(reset)s")
    assert formatter.format(logging.makeLogRecord({"msg": "plain"})) == "plain"


def test_a_subclass_sees_default_args_and_the_task_s_own_win():
    class Reading(BaseOperator):
        def __init__(self, **kwargs):
            self.seen = kwargs["default_args"]
            super().__init__(**kwargs)

    with DAG("defaults", default_args={"retries": 1, "flag": True}):
        made = Reading(task_id="made", default_args={"retries": 2})
    assert (made.seen, made.retries) == ({"retries": 2, "flag": True}, 2)


def test_a_mapped_task_shows_its_function_and_fields():
    with DAG("mapped"):
        doubled = python_task(lambda x: 2 * x, task_id="double").expand(x=[1])
        bash = BashOperator.partial(task_id="bash").expand(bash_command=["true"])
    assert doubled.operator.python_callable(4) == 8
    assert (doubled.operator.op_kwargs_expand_input.value, bash.expand_input.value) == (
        {"x": [1]},
        {"bash_command": ["true"]},
    )
    assert list(doubled.zip(bash.output).iter_references()) == [
        (doubled.operator, "return_value"),
        (bash, "return_value"),
    ]
    assert bash.template_fields == BashOperator.template_fields and not hasattr(bash, "python_callable")


def test_setups_that_a_task_relies_on():
    with DAG("setups"):
        cluster, stop, work, after = empty("cluster", "stop", "work", "after")
        cluster >> work >> stop.as_teardown(setups=cluster) >> after
    assert (work.get_upstreams_only_setups(), after.get_upstreams_only_setups()) == ([cluster], [])


def test_a_group_knows_its_neighbours():
    with DAG("groups") as dag:
        [end] = empty("end")
        with TaskGroup("load") as load, TaskGroup("inner"):
            empty("rows")
        with TaskGroup("fetch") as fetch:
            empty("rows")
        fetch >> load >> end
    assert (load.upstream_group_ids, fetch.downstream_group_ids, fetch.upstream_group_ids) == (
        {"fetch"},
        {"load"},
        set(),
    )
    assert (load.upstream_task_ids, load.downstream_list, load.dag_id) == ({"fetch.rows"}, [end], "groups")
    assert dag.task_group.topological_sort() == dag.task_group.hierarchical_alphabetical_sort() == [fetch, load, end]
    assert list(load.get_task_group_dict()) == ["load", "load.inner"]


def test_dry_run_logs_the_fields(caplog):
    with caplog.at_level(logging.INFO):
        BashOperator(task_id="dry", bash_command="exit {{ 1 }}").dry_run()
    assert "bash_command: exit {{ 1 }}" in caplog.messages


def test_bash_runs_with_a_mock_for_its_task_instance():
    context = {"ti": mock.Mock(task_id="mocked")}
    assert BashOperator(task_id="bash", bash_command="echo $AIRFLOW_CTX_TASK_ID").execute(context) == "mocked"


def test_a_short_circuit_calls_skip():
    with DAG("short"):
        gate = ShortCircuitOperator(task_id="gate", python_callable=lambda: False)
        a, b, cleanup = empty("a", "b", "cleanup")
        gate >> a >> b >> cleanup.as_teardown()
    with mock.patch.object(gate, "skip") as skip:
        gate.execute({"ti": "the instance"})
    skip.assert_called_once_with(ti="the instance", tasks=[a, b])


def test_sensors_called_by_hand():
    with DAG("sensors"):
        midnight = TimeSensor(task_id="midnight", target_time=time(0))
    assert midnight.poke(None) is True
    assert (midnight.target_datetime.time(), midnight.target_datetime.utcoffset()) == (time(0), timedelta(0))
    with pytest.raises(AirflowException, match="was not found"):
        FileSensor(task_id="file", filepath="x").execute_complete({}, False)
    for soft_fail, error in [(False, AirflowException), (True, AirflowSkipException)]:
        sensor = ExternalTaskSensor(task_id="other", external_dag_id="other", soft_fail=soft_fail)
        assert sensor.external_dates_filter is None
        with pytest.raises(error, match="'timeout'") as raised:
            sensor.execute_complete({}, {"status": "timeout"})
        assert isinstance(raised.value, AirflowSkipException) == soft_fail


@pytest.mark.parametrize(
    ("make", "errors"),
    [
        (lambda: PythonOperator(task_id="a", python_callable=None), [AirflowException, TypeError]),
        (lambda: DayOfWeekSensor(task_id="a", week_day="Thsday"), [AttributeError, ValueError]),
        (lambda: DayOfWeekSensor(task_id="a", week_day=5), [TypeError, ValueError]),
    ],
)
def test_mistakes_raise_what_airflow_does(make, errors):
    for error in errors:
        with pytest.raises(error):
            make()


def test_writing_rendered_fields_says_what_to_do():
    with pytest.raises(AirflowException, match="should_store_compiled_sql"):
        RenderedTaskInstanceFields(mock.Mock(), render_templates=False)


def test_helpers(tmp_path):
    assert [helpers.is_container(each) for each in ([], "text", 1, {})] == [True, False, False, True]
    assert (helpers.as_tuple("ab"), helpers.as_tuple(["a"])) == (("ab",), ("a",))
    assert (helpers.at_most_one(0, 1), helpers.at_most_one(1, 1)) == (True, False)
    assert [list(part) for part in helpers.partition(lambda n: n % 2, iter(range(4)))] == [[0, 2], [1, 3]]
    assert helpers.reduce_in_chunks(lambda so_far, chunk: [*so_far, sum(chunk)], [1, 2, 3], [], 2) == [3, 3]
    assert helpers.render_template_to_string(helpers.parse_template_string("{{ a }}")[1], {"a": 1}) == "1"
    assert [timezone.td_format(each) for each in (0, 0.5, timedelta(days=31, seconds=61))] == [
        None,
        "<1s",
        "1m:1d:1M:1s",
    ]
    (tmp_path / "a.py").write_text("from airflow import DAG")
    (tmp_path / "b.py").write_text("")
    assert list_py_file_paths(tmp_path, include_examples=False) == [str(tmp_path / "a.py")]
    assert ParamsDict({"n": Param("x", type="integer")}, suppress_exception=True)["n"] is None
    assert CronTriggerTimetable(expression="@daily", timezone="UTC").expression == "0 0 * * *"
    assert task(multiple_outputs=True)(dict).multiple_outputs


def test_operator_helpers():
    made = EmptyOperator(task_id="a", email=["a@example.com", "b@example.com"])
    variables = operator_helpers.context_to_airflow_vars({"ti": mock.Mock(task=made), "ts": "now"}, True)
    assert set(variables) == {
        each["env_var_format"] for each in operator_helpers.AIRFLOW_VAR_NAME_FORMAT_MAPPING.values()
    }
    assert variables["AIRFLOW_CTX_DAG_EMAIL"] == "a@example.com,b@example.com"
    assert operator_helpers.KeywordParameters.determine(lambda ds: 0, (), {"ds": 1, "ts": 2}).unpacking() == {"ds": 1}
    assert (State.color("failed"), State.color(State.SHUTDOWN)) == ("red", "white")


def test_date_range():
    days = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    assert dates.date_range(days[0], days[2], delta=timedelta(days=1)) == days
    assert dates.date_range(days[0], num=3, delta="@daily") == days
    assert dates.date_range(days[2], num=-3, delta="0 0 * * *") == days

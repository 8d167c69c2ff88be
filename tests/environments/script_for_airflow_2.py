"""A team's script on apache-airflow-client 2.x, which checks every reply against Airflow's OpenAPI document."""

import sys
import time
from datetime import UTC, datetime

import airflow_client.client as airflow
from airflow_client.client import apis, models

address, password = sys.argv[1:]
client = airflow.ApiClient(airflow.Configuration(host=f"{address}/api/v1", username="admin", password=password))
dags, runs, tasks, xcoms = (
    apis.DAGApi(client),
    apis.DAGRunApi(client),
    apis.TaskInstanceApi(client),
    apis.XComApi(client),
)
DATE = datetime(2020, 1, 2, tzinfo=UTC)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def status_of(call, *arguments):
    try:
        call(*arguments)
    except airflow.ApiException as error:
        return error.status
    return 200


def ids(reply):
    return sorted(each["task_id"] for each in reply["task_instances"])


def wait_for_success():
    until(lambda: runs.get_dag_run("etl", "first").state.value == "success")


def the_server():
    assert apis.MonitoringApi(client).get_health().scheduler.status.value == "healthy"
    assert apis.MonitoringApi(client).get_version().version == "2.11.2"
    [error] = apis.ImportErrorApi(client).get_import_errors().import_errors
    assert apis.ImportErrorApi(client).get_import_error(error.import_error_id).filename.endswith("broken.py")


def reading_dags():
    assert dags.get_dags().total_entries == len(dags.get_dags().dags) >= 8
    assert [dag.dag_id for dag in dags.get_dags(tags=["sales"], order_by="-dag_id", only_active=True).dags] == [
        "fork",
        "etl",
    ]
    assert dags.get_dag("daily").next_dagrun.year == dags.get_dag_details("daily").start_date.year == 2100
    assert dags.patch_dag("daily", models.DAG(is_paused=True), update_mask=["is_paused"]).is_paused is True
    assert dags.patch_dags("dail", models.DAG(is_paused=False)).dags[0].is_paused is False
    assert [task.task_id for task in dags.get_tasks("etl").tasks if task.is_mapped] == ["double"]
    assert dags.get_task("etl", "report.flaky").retries == 1
    assert status_of(dags.get_dag, "nothing") == 404


def a_run():
    body = models.DAGRun(dag_run_id="first", logical_date=DATE, conf={"n": 1}, note="why not")
    assert runs.post_dag_run("etl", body).execution_date == DATE
    assert status_of(runs.post_dag_run, "etl", body) == 409
    wait_for_success()
    [run] = runs.get_dag_runs(
        "~", state=["success", "failed"], execution_date_lte=DATE, order_by="-start_date"
    ).dag_runs
    assert (run.conf, run.note, run.run_type, run.external_trigger) == ({"n": 1}, "why not", "manual", True)
    assert runs.get_dag_runs_batch(models.ListDagRunsForm(dag_ids=["etl"], execution_date_gte=DATE)).total_entries == 1
    assert runs.set_dag_run_note("etl", "first", models.SetDagRunNote(note="seen")).note == "seen"


def its_tasks():
    assert tasks.get_task_instances("etl", "first", state=["success"], pool=["default_pool"]).total_entries == 6
    assert ids(tasks.get_task_instances_batch(models.ListTaskInstanceForm(task_ids=["numbers"]))) == ["numbers"]
    assert tasks.get_task_instance("etl", "first", "report.flaky").try_number == 2
    assert tasks.get_mapped_task_instance("etl", "first", "double", 1).state.value == "success"
    mapped = tasks.get_mapped_task_instances("etl", "first", "double", order_by="-map_index", limit=2)
    assert [each.map_index for each in mapped.task_instances] == [2, 1]
    tries = tasks.get_task_instance_tries("etl", "first", "report.flaky")
    assert [str(each["state"]) for each in tries["task_instances"]] == ["failed", "success"]
    assert tasks.get_task_instance_try_details("etl", "first", "report.flaky", 1).state.value == "failed"
    assert tasks.get_mapped_task_instance_dependencies("etl", "first", "double", 0).dependencies == []
    assert "Counting" in tasks.get_log("etl", "first", "numbers", 1, full_content=True).content
    note = models.SetTaskInstanceNote(note="odd")
    assert tasks.set_mapped_task_instance_note("etl", "first", "double", 1, note).note == "odd"
    assert [each.key for each in xcoms.get_xcom_entries("etl", "~", "numbers").xcom_entries] == [
        "login",
        "return_value",
    ]
    assert xcoms.get_xcom_entry("etl", "first", "numbers", "login").value == "{'user': 'u', 'password': '***'}"
    assert xcoms.get_xcom_entry("etl", "first", "double", "return_value", map_index=2).value == "6"


def changing_it():
    marking = models.UpdateTaskInstance(dry_run=False, new_state=models.UpdateTaskState("failed"))
    assert tasks.patch_task_instance("etl", "first", "report.say", marking).task_id == "report.say"
    clearing = models.ClearTaskInstances(dry_run=False, reset_dag_runs=True, start_date=DATE.isoformat())
    assert ids(dags.post_clear_task_instances("etl", clearing)) == ["report.say"]
    wait_for_success()
    assert tasks.get_task_instance("etl", "first", "report.say").try_number == 2
    includes = {f"include_{each}": each == "downstream" for each in ("upstream", "downstream", "past", "future")}
    skip = models.UpdateTaskState("skipped")
    wide = models.UpdateTaskInstancesState(task_id="report.say", dag_run_id="first", new_state=skip, **includes)
    assert ids(dags.post_set_task_instances_state("etl", wide)) == ["report.flaky", "report.say"]
    assert runs.update_dag_run_state("etl", "first", models.UpdateDagRunState(state="failed")).state.value == "failed"
    assert len(runs.clear_dag_run("etl", "first", models.ClearDagRun(dry_run=True))["task_instances"]) == 6
    runs.delete_dag_run("etl", "first")
    assert status_of(runs.get_dag_run, "etl", "first") == 404


def entries():
    variables, connections, pools = apis.VariableApi(client), apis.ConnectionApi(client), apis.PoolApi(client)
    variables.post_variables(models.Variable(key="region", value="north"))
    variables.patch_variable("region", models.Variable(key="region", value="south"), update_mask=["value"])
    assert (variables.get_variable("region").value, variables.get_variables().total_entries) == ("south", 1)
    connections.post_connection(models.Connection(connection_id="db", conn_type="postgres", password="p", port=1))
    connections.patch_connection("db", models.Connection(port=2, schema="shop"), update_mask=["port", "schema"])
    assert (connections.get_connection("db").port, connections.get_connections().connections[0].schema) == (2, "shop")
    pools.post_pool(models.Pool(name="small", slots=1))
    assert (
        pools.patch_pool("small", models.Pool(name="small", slots=2)).slots == pools.get_pool("small").open_slots == 2
    )
    variables.delete_variable("region")
    connections.delete_connection("db")
    pools.delete_pool("small")
    assert [pool.name for pool in pools.get_pools(order_by="name").pools] == ["default_pool", "narrow"]


def datasets():
    api, orders, rates = apis.DatasetApi(client), "s3://lake/orders", "s3://lake/rates"

    def post(uri):
        return api.create_dataset_event(models.CreateDatasetEvent(dataset_uri=uri, extra={"rows": 3}))

    assert [each.uri for each in api.get_datasets(dag_ids="report", order_by="-uri").datasets] == [rates, orders]
    assert [each.dag_id for each in api.get_dataset(orders).consuming_dags] == ["report"]
    assert post(orders).extra == {"rows": 3, "from_rest_api": True}
    assert api.get_dag_dataset_queued_event("report", orders).uri == orders
    api.delete_dataset_queued_events(orders)
    assert status_of(api.get_dag_dataset_queued_events, "report") == 404
    post(rates)
    last = post(orders)
    until(lambda: runs.get_dag_runs("report").dag_runs)
    [run] = runs.get_dag_runs("report").dag_runs
    upstream = runs.get_upstream_dataset_events("report", run.dag_run_id).dataset_events
    assert (run.run_type, sorted(each.dataset_uri for each in upstream)) == ("dataset_triggered", [orders, rates])
    [event] = api.get_dataset_events(dataset_id=last.dataset_id, order_by="-timestamp", limit=1).dataset_events
    assert [each["dag_run_id"] for each in event.created_dagruns] == [run.dag_run_id]


def the_event_log_and_plugins():
    log = apis.EventLogApi(client)
    [entry] = log.get_event_logs(dag_id="daily", owner="admin", order_by="-when", limit=1).event_logs
    assert log.get_event_log(entry.event_log_id).extra == "unpaused the DAG"
    assert [plugin.name for plugin in apis.PluginApi(client).get_plugins().plugins] == ["team"]


for step in (the_server, reading_dags, a_run, its_tasks, changing_it, entries, datasets, the_event_log_and_plugins):
    step()
print("done")

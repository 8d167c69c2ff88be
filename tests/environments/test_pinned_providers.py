"""Releases of providers that teams have pinned. They choose what to do by Airflow's version, so they are run."""

import base64
import json
import re
from pathlib import Path

import pytest
from environments import fake_apis

PINS = {
    "2022": "cncf-kubernetes==4.3.0 common-sql==1.2.0 http==4.0.0 slack==4.2.1 sqlite==3.2.1",
    "2024": "amazon==8.27.0 cncf-kubernetes==8.3.4 common-sql==1.15.0 docker==3.9.2 http==4.11.0 postgres==5.11.3 "
    "sftp==4.10.3 slack==7.3.2 ssh==3.12.0",
    "2025": "amazon==9.7.0 cncf-kubernetes==10.1.0 common-compat==1.6.1 common-sql==1.27.0 docker==4.0.0 "
    "google==14.0.0 http==5.0.0 postgres==6.0.0 sftp==5.0.0 slack==9.0.0 ssh==4.0.0",
    "newest": "cncf-kubernetes databricks docker snowflake",
}


def with_pins(*names):
    """One worker builds each environment and compiles its modules, and the rest need not wait for it."""
    grouped = [pytest.param(name, marks=pytest.mark.xdist_group(f"providers-{name}")) for name in names]
    return pytest.mark.parametrize("pins", grouped, indirect=True)


@pytest.fixture(autouse=True)
def pins(request, use_environment):
    providers = [f"apache-airflow-providers-{each}" for each in PINS[request.param].split()]
    use_environment(f"providers-{request.param}", *providers)
    return request.param


def unsuccessful(run):
    return {name: state for name, state in run.states.items() if state != "success"}


@with_pins(*PINS)
def test_every_operator_sensor_hook_trigger_and_transfer_imports(turnout, pins):
    errors = json.loads(turnout(Path(__file__).with_name("import_all.py"), program="python").stdout)

    assert {module: error for module, error in errors.items() if error} == {}
    # That one has no such module.
    for provider in {pin.partition("=")[0].replace("-", ".") for pin in PINS[pins].split()} - {"common.compat"}:
        assert any(module.startswith(f"airflow.providers.{provider}.") for module in errors), provider


@with_pins("2024", "2025")
def test_s3_sql_http_slack_and_ssh(turnout, s3, postgres, web, remote):
    turnout.env["AIRFLOW_CONN_DB"] = postgres.uri
    fake_apis.connect(turnout, "chat", "slack", password="dummy", extra={"base_url": f"http://{web.address}/slack/"})
    web.answers |= {"/orders": [(503, None), (200, [5, 37])], "/slack/*": [(200, {"ok": True})]}
    run = turnout.run("""
        from airflow.lineage.hook import get_hook_lineage_collector
        from airflow.providers.amazon.aws.hooks.s3 import S3Hook
        from airflow.providers.amazon.aws.operators.s3 import S3CreateBucketOperator, S3ListOperator
        from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
        from airflow.providers.amazon.aws.transfers.s3_to_sftp import S3ToSFTPOperator
        from airflow.providers.common.sql.operators import sql
        from airflow.providers.common.sql.sensors.sql import SqlSensor
        from airflow.providers.http.operators.http import HttpOperator
        from airflow.providers.postgres.hooks.postgres import PostgresHook
        from airflow.providers.postgres.operators.postgres import PostgresOperator
        from airflow.providers.sftp.sensors.sftp import SFTPSensor
        from airflow.providers.slack.notifications.slack import SlackNotifier
        from airflow.providers.slack.operators.slack import SlackAPIPostOperator
        from airflow.providers.ssh.operators.ssh import SSHOperator
        from airflow.sdk import chain

        with DAG("shop"):
            fetch = HttpOperator(
                task_id="fetch", method="GET", endpoint="orders", response_filter=lambda reply: reply.json(),
                retries=1, retry_delay=0,
            )

            @task
            def load(amounts):
                PostgresHook("db").insert_rows("orders", [[each] for each in amounts])
                S3Hook().load_string(str(sum(amounts)), key="shop/total", bucket_name="raw")
                return [each.asset.uri for each in get_hook_lineage_collector().collected_assets.outputs]

            chain(
                S3CreateBucketOperator(task_id="bucket", bucket_name="raw"),
                PostgresOperator(task_id="table", postgres_conn_id="db", sql="CREATE TABLE orders (amount int)"),
                load(fetch.output),
                SqlSensor(task_id="filled", conn_id="db", sql="SELECT count(*) FROM orders"),
                sql.SQLExecuteQueryOperator(task_id="rows", conn_id="db", sql="SELECT * FROM orders ORDER BY 1"),
                S3KeySensor(task_id="stored", bucket_key="s3://raw/{{ dag.dag_id }}/total"),
                S3ListOperator(task_id="keys", bucket="raw"),
                S3ToSFTPOperator(
                    task_id="send", s3_bucket="raw", s3_key="shop/total", sftp_conn_id="remote", sftp_path="/total"
                ),
                SFTPSensor(task_id="sent", sftp_conn_id="remote", path="/total"),
                SSHOperator(task_id="read", ssh_conn_id="remote", command="cat total"),
                HttpOperator(task_id="deferred", method="GET", endpoint="orders", deferrable=True),
                SlackAPIPostOperator(task_id="tell", slack_conn_id="chat", text="{{ dag.dag_id }} is loaded"),
                sql.SQLCheckOperator(
                    task_id="refunds", conn_id="db", sql="SELECT count(*) FROM orders WHERE amount < 0",
                    on_failure_callback=SlackNotifier(slack_conn_id="chat", text="{{ ti.task_id }} failed"),
                ),
            )
    """)

    assert unsuccessful(run) == {"refunds": "failed"}, run.logs
    assert (run.values["rows"], run.values["keys"], run.values["deferred"]) == ([[5], [37]], ["shop/total"], "[5, 37]")
    assert run.values["load"] == ["s3://raw/shop/total"]
    assert base64.b64decode(run.values["read"]) == b"42"
    messages = [json.loads(each.body)["text"] for each in web.requests if "slack" in each.path]
    assert messages == ["shop is loaded", "refunds failed"]


@with_pins("2024", "2025", "newest")
def test_pods_and_containers(turnout, web):
    pods, containers = fake_apis.kubernetes(turnout, web), fake_apis.docker(turnout, web)
    run = turnout.run("""
        from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator as Pod
        from airflow.providers.cncf.kubernetes.secret import Secret
        from airflow.providers.docker.operators.docker import DockerOperator

        with DAG("boxes", default_args={"image": "alpine", "docker_url": os.environ["DOCKER_HOST"]}):
            password = Secret("env", "PASSWORD", "db", "password")
            Pod(task_id="pod", arguments=["pod of {{ dag.dag_id }}"], secrets=[password], namespace="etl")
            Pod(task_id="deferred_pod", arguments=["deferred"], deferrable=True, poll_interval=0.05)
            Pod(task_id="failing_pod", cmds=["false"])

            @task.kubernetes(namespace="etl")
            def function_pod():
                pass

            DockerOperator(task_id="container", command="echo {{ dag.dag_id }}", auto_remove="force")
            DockerOperator(task_id="failing_container", command="sh -c 'echo no; exit 3'", auto_remove="force")

            @task.docker(auto_remove="force")
            def function_container(number):
                return number * 2

            function_pod(), function_container(21)
    """)

    assert unsuccessful(run) == {"failing_pod": "failed", "failing_container": "failed"}, run.logs
    assert "returned a failure" in run.reasons["failing_pod"]
    assert "'StatusCode': 3" in run.reasons["failing_container"]
    assert "[base] pod of boxes" in run.logs
    assert pods["pod"]["metadata"]["labels"].items() >= {"dag_id": "boxes", "try_number": "1"}.items()
    assert pods["pod"]["spec"]["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"]["name"] == "db"
    assert [pod.get("deleted") for pod in pods.values()] == [True] * 4
    assert (run.values["container"], run.values["function_container"]) == ("boxes", 42)
    assert [each.removed for each in containers] == [True] * 3


@with_pins("2022")
def test_what_airflow_itself_held_for_old_providers(turnout, web):
    pods = fake_apis.kubernetes(turnout, web)
    config = json.loads(turnout.env.pop("AIRFLOW_CONN_KUBERNETES_DEFAULT"))["extra"]["kube_config"]
    turnout.env["KUBECONFIG"] = str(turnout.write(config, "kubeconfig", prelude=""))
    web.answers |= {"/orders": [(200, [5, 37])], "/hooks/T0": [(200, b"ok")]}
    fake_apis.connect(turnout, "http_default", "http", host=f"http://{web.address}")
    fake_apis.connect(turnout, "chat", "http", host=f"http://{web.address}/hooks")
    for name in ("shop", "archive"):
        fake_apis.connect(turnout, name, "sqlite", host=str(turnout.folder / f"{name}.db"))
    template = {
        "metadata": {"labels": {"team": "sales", "tier": "low"}},
        "spec": {
            "serviceAccountName": "etl",
            "containers": [{"name": "base", "image": "old", "env": [{"name": "A", "value": "1"}]}, {"name": "proxy"}],
        },
    }
    turnout.write(json.dumps(template), "pod.yaml", prelude="")
    run = turnout.run("""
        from airflow.contrib.operators.kubernetes_pod_operator import KubernetesPodOperator as Pod
        from airflow.contrib.operators.slack_webhook_operator import SlackWebhookOperator
        from airflow.hooks.sqlite_hook import SqliteHook
        from airflow.kubernetes.kube_client import get_kube_client
        from airflow.kubernetes.secret import Secret
        from airflow.operators.generic_transfer import GenericTransfer
        from airflow.operators.http_operator import SimpleHttpOperator
        from airflow.operators.sqlite_operator import SqliteOperator

        cluster = {"in_cluster": False, "namespace": "etl", "image": "alpine"}
        with DAG("old", schedule_interval=None):
            secrets = [Secret("env", "pw", "db", "password"), Secret("env", None, "all"), Secret("volume", "/k", "tls")]
            pod = Pod(
                task_id="pod", name="load", arguments=["of {{ dag.dag_id }}"], secrets=secrets, labels={"tier": "high"},
                pod_template_file=f"{HERE}/pod.yaml", **cluster,
            )
            Pod(task_id="failing_pod", name="fail", cmds=["false"], **cluster)
            SimpleHttpOperator(task_id="fetch", method="GET", endpoint="orders")
            SlackWebhookOperator(task_id="tell", http_conn_id="chat", webhook_token="/T0", message="{{ dag.dag_id }}")
            table = SqliteOperator(task_id="table", sqlite_conn_id="shop", sql="CREATE TABLE t AS SELECT 42 AS n")
            table >> GenericTransfer(
                task_id="copy", sql="SELECT n FROM t", source_conn_id="shop", destination_conn_id="archive",
                destination_table="{{ dag.dag_id }}", preoperator="CREATE TABLE old (n int)",
            ) >> task(lambda: SqliteHook("archive").get_first("SELECT n FROM old")[0], task_id="copied")()

            @task
            def listed():
                api = get_kube_client(in_cluster=False)
                return len(api.list_namespaced_pod("etl", label_selector="task_id=pod").items)

            @task
            def too_new():
                import airflow.providers.cncf.kubernetes.operators.job

            pod >> listed(), too_new()
    """)

    assert unsuccessful(run) == {"failing_pod": "failed", "too_new": "failed"}, run.logs
    assert "returned a failure" in run.reasons["failing_pod"]
    assert "operators.job in its release 4.3.0" in run.reasons["too_new"]
    assert (run.values["fetch"], run.values["copied"], run.values["listed"]) == ("[5, 37]", 42, 1)
    assert [json.loads(each.body)["text"] for each in web.requests if "hooks" in each.path] == ["old"]
    metadata, spec = pods["pod"]["metadata"], pods["pod"]["spec"]
    base, proxy = spec["containers"]
    assert re.fullmatch(r"load-\w{8}", metadata["name"])
    assert metadata["labels"].items() >= {"team": "sales", "tier": "high", "dag_id": "old"}.items()
    assert re.fullmatch(r"[\w.-]{,53}-[0-9a-f]{9}", metadata["labels"]["run_id"])
    assert (spec["serviceAccountName"], base["image"], proxy["name"]) == ("etl", "alpine", "proxy")
    assert ([each["name"] for each in base["env"]], base["args"]) == (["A", "PW"], ["of old"])
    assert base["envFrom"] == [{"secretRef": {"name": "all"}}]
    (mount,), (volume,) = base["volumeMounts"], spec["volumes"]
    assert (mount["mountPath"], mount["name"], volume["secret"]["secretName"]) == ("/k", volume["name"], "tls")


@with_pins("2025")
def test_bigquery_and_cloud_storage(turnout, web):
    jobs = fake_apis.google(turnout, web)
    turnout.write("SELECT '{{ dag.dag_id }}'", "count.sql", prelude="")
    run = turnout.run("""
        from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator
        from airflow.providers.google.cloud.sensors.gcs import GCSObjectExistenceSensor
        from airflow.providers.google.cloud.transfers.gcs_to_bigquery import GCSToBigQueryOperator
        from airflow.providers.google.cloud.transfers.gcs_to_local import GCSToLocalFilesystemOperator

        with DAG("warehouse", default_args={"bucket": "raw", "location": "EU"}):
            GCSObjectExistenceSensor(task_id="present", object="day.csv")
            GCSObjectExistenceSensor(task_id="absent", object="other.csv", timeout=0, soft_fail=True)
            GCSToLocalFilesystemOperator(task_id="download", object_name="day.csv", filename=f"{HERE}/day.csv")
            load = GCSToBigQueryOperator(
                task_id="load", source_objects=["day.csv"], destination_project_dataset_table="shop.sales.days"
            )
            query = {"query": "count.sql", "useLegacySql": False}
            load >> BigQueryInsertJobOperator(task_id="query", configuration={"query": query})
    """)

    assert unsuccessful(run) == {"absent": "skipped"}, run.logs
    load, query = (job["configuration"] for job in jobs.values())
    assert load["load"]["sourceUris"] == ["gs://raw/day.csv"]
    assert (query["query"]["query"], query["labels"]["airflow-task"]) == ("SELECT 'warehouse'", "query")
    assert run.values["query"] == list(jobs)[1]
    assert (turnout.folder / "day.csv").read_text() == "a,b"


@with_pins("newest")
def test_databricks_and_snowflake(turnout, web):
    fake_apis.databricks(turnout, web)
    fake_apis.connect(turnout, "snowflake_default", "snowflake", login="me", password="dummy", extra={"account": "a"})
    run = turnout.run("""
        from airflow.providers.databricks.operators import databricks
        from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook

        with DAG("lakehouse", default_args={"polling_period_seconds": 0.05}):
            notebook = {"existing_cluster_id": "one", "notebook_task": {"notebook_path": "/{{ dag.dag_id }}"}}
            databricks.DatabricksSubmitRunOperator(task_id="submit", **notebook)
            databricks.DatabricksSubmitRunOperator(task_id="deferred", deferrable=True, **notebook)
            databricks.DatabricksRunNowOperator(task_id="stored_job", job_id=7)
            task(lambda: SnowflakeHook().get_sqlalchemy_engine().dialect.name, task_id="engine")()
    """)

    assert unsuccessful(run) == {"stored_job": "failed"}, run.logs
    assert "Out of disk" in run.reasons["stored_job"]
    submitted = [json.loads(each.body)["notebook_task"] for each in web.requests if each.path.endswith("submit")]
    assert submitted == [{"notebook_path": "/lakehouse"}] * 2
    assert run.values["engine"] == "snowflake"
    # From 6.20 it refuses SQLAlchemy 2.1, and an installer could settle that by picking an older provider.
    (release,) = (row["version"] for row in turnout.rows("providers", "list") if "snowflake" in row["package_name"])
    assert [int(part) for part in release.split(".")[:2]] >= [6, 20]

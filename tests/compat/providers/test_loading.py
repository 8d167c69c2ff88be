"""Providers whose services no test can start: their DAGs load, render and pass `check`. No client is ever made."""

import importlib.metadata
import json

import pytest

LARGE = "uv sync --group large-providers --no-install-package ray --no-install-package mysqlclient"

# The source, and for some of its tasks a text that rendering must give.
DAGS = {
    "cncf-kubernetes": (
        """
        from airflow.contrib.operators.kubernetes_pod_operator import KubernetesPodOperator as Oldest
        from airflow.kubernetes.k8s_model import K8SModel, append_to_pod
        from airflow.kubernetes.kube_client import get_kube_client
        from airflow.kubernetes.pod_generator import PodGenerator, extend_object_field
        from airflow.kubernetes.pod_generator import make_safe_label_value, merge_objects
        from airflow.kubernetes.secret import Secret
        from airflow.providers.cncf.kubernetes.operators.job import KubernetesJobOperator
        from airflow.providers.cncf.kubernetes.operators.kubernetes_pod import KubernetesPodOperator

        with DAG("sample"):
            @task.kubernetes(image="python:3.12")
            def inside(day):
                return day

            secret = Secret("env", "TOKEN", "tokens", "api")
            pod = KubernetesPodOperator(task_id="pod", image="etl", env_vars={"DAY": "{{ ds }}"}, secrets=[secret])
            pod >> KubernetesJobOperator(task_id="job", image="etl") >> inside("{{ ds }}")
            Oldest.partial(task_id="each", image="etl").expand(arguments=[["a"], ["b"]])
        """,
        {"pod": "2026-02-14", "inside": "2026-02-14"},
    ),
    "docker": (
        """
        from airflow.operators.docker_operator import DockerOperator

        with DAG("sample"):
            @task.docker(image="python:3.12")
            def inside(day):
                return day

            DockerOperator(task_id="run", image="etl", command="load {{ ds }}") >> inside("{{ ds }}")
        """,
        {"run": "load 2026-02-14", "inside": "2026-02-14"},
    ),
    "slack": (
        """
        from airflow.providers.slack.notifications.slack import SlackNotifier
        from airflow.providers.slack.operators.slack import SlackAPIPostOperator

        with DAG("sample", on_failure_callback=SlackNotifier(text="{{ dag.dag_id }} failed")):
            SlackAPIPostOperator(task_id="post", channel="#data", text="Loaded {{ ds }}")
        """,
        {"post": "Loaded 2026-02-14"},
    ),
    "mysql": (
        """
        from airflow.providers.mysql.hooks.mysql import MySqlHook
        from airflow.providers.mysql.operators.mysql import MySqlOperator
        from airflow.providers.mysql.transfers.s3_to_mysql import S3ToMySqlOperator

        with DAG("sample"):
            load = S3ToMySqlOperator(task_id="load", s3_source_key="s3://raw/{{ ds }}", mysql_table="orders")
            load >> MySqlOperator(task_id="query", database="shop", sql="SELECT '{{ ds }}'")
        """,
        {"query": "SELECT '2026-02-14'"},
    ),
    "google": (
        """
        from airflow.contrib.operators.gcs_to_bq import GoogleCloudStorageToBigQueryOperator
        from airflow.providers.google.cloud.operators import bigquery
        from airflow.providers.google.cloud.operators.bigquery import BigQueryExecuteQueryOperator
        from airflow.providers.google.cloud.operators.kubernetes_engine import GKEStartPodOperator
        from airflow.providers.google.cloud.sensors.gcs import GCSObjectExistenceSensor
        from airflow.sdk import chain

        with DAG("sample"):
            chain(
                GCSObjectExistenceSensor(task_id="wait", bucket="raw", object="{{ ds }}.csv"),
                GoogleCloudStorageToBigQueryOperator(
                    task_id="load", bucket="raw", source_objects=["{{ ds }}.csv"], bigquery_conn_id="cloud",
                    destination_project_dataset_table="shop.orders",
                ),
                bigquery.BigQueryInsertJobOperator(task_id="job", configuration={"query": {"query": "SELECT 1"}}),
                BigQueryExecuteQueryOperator(task_id="query", sql="SELECT '{{ ds }}'"),
                GKEStartPodOperator(task_id="pod", location="eu", cluster_name="main", image="etl"),
            )
        """,
        {"load": "2026-02-14.csv", "query": "SELECT '2026-02-14'"},
    ),
}


def require(provider):
    if not any(importlib.metadata.distributions(name=f"apache-airflow-providers-{provider}")):
        pytest.skip(f"The {provider} provider is not installed. Run: {LARGE}")


MARKS = {"google": pytest.mark.large, "mysql": pytest.mark.large, "cncf-kubernetes": pytest.mark.slow}


@pytest.mark.parametrize("provider", [pytest.param(name, marks=MARKS.get(name, ())) for name in DAGS])
def test_it_loads_renders_and_passes_check(turnout, provider):
    require(provider)
    turnout.set("core", "dagbag_import_timeout", 0)
    source, expected = DAGS[provider]

    turnout("check", turnout.add_dag(source))

    for task_id, text in expected.items():
        assert text in turnout("tasks", "render", "sample", task_id, "2026-02-14").stdout


@pytest.mark.large
def test_the_retired_bigquery_operator_builds_a_job_for_each_query(turnout):
    require("google")
    script = """
        import json
        from airflow.contrib.operators.bigquery_operator import BigQueryOperator

        operator = BigQueryOperator(
            task_id="query", sql=["SELECT 1", "SELECT 2"], use_legacy_sql=False, cluster_fields=["day"],
            destination_dataset_table="acme:shop.orders$20260214", write_disposition="WRITE_TRUNCATE",
        )
        print(json.dumps([job["query"] for job in operator.configurations()]))
    """

    first, second = json.loads(turnout(turnout.write(script), program="python").stdout)

    assert (first["query"], second["query"]) == ("SELECT 1", "SELECT 2")
    assert first["destinationTable"] == {"projectId": "acme", "datasetId": "shop", "tableId": "orders$20260214"}
    assert (first["useLegacySql"], first["writeDisposition"]) == (False, "WRITE_TRUNCATE")


def test_a_pod_is_built_from_the_context_and_the_local_hook(turnout):
    turnout.write("def pod_mutation_hook(pod): pod.spec.hostname = 'mutated'", "home/config/airflow_local_settings.py")
    turnout.env["KUBECONFIG"] = str(turnout.folder / "no-cluster")
    run = turnout.run("""
        from types import SimpleNamespace
        from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

        class OnlyBuilds(KubernetesPodOperator):
            # The real hook would load a cluster's configuration.
            hook = SimpleNamespace(is_in_cluster=False)

            def execute(self, context):
                pod = self.build_pod_request_obj(context)
                print("pod", pod.metadata.labels["task_id"], pod.metadata.labels["try_number"], pod.spec.hostname)

        with DAG("sample"):
            OnlyBuilds(task_id="build", image="etl", namespace="data")
    """)

    assert "pod build 1 mutated" in run.logs


def test_the_command_that_task_docker_gives_its_container_calls_the_function(turnout):
    run = turnout.run("""
        import pickle, subprocess
        from airflow.providers.docker.operators.docker import DockerOperator

        def run_without_docker(self, context):
            command = self.command.replace("/tmp/script.", f"{HERE}/script.")
            subprocess.run(command, shell=True, check=True, env=os.environ | self.environment)
            return pickle.loads((HERE / "script.out").read_bytes())

        DockerOperator.execute = run_without_docker

        with DAG("sample"):
            @task.docker(image="python:3.12", python_command=sys.executable)
            def shout(text: Path, times):
                return text.upper() * times

            shout("{{ dag.dag_id }}", times=2)
    """)

    assert run.values == {"shout": "SAMPLESAMPLE"}, run.logs

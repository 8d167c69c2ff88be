def test_hook_operators_and_sensor(turnout, s3):
    run = turnout.run("""
        from airflow.providers.amazon.aws.hooks.s3 import S3Hook
        from airflow.providers.amazon.aws.operators.s3 import S3CreateBucketOperator
        from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
        from airflow.sdk.lineage import get_hook_lineage_collector

        with DAG("lake"):
            @task
            def upload():
                S3Hook().load_string("a,b", key="lake/day.csv", bucket_name="raw")
                return [each.asset.uri for each in get_hook_lineage_collector().collected_assets.outputs]

            @task
            def download():
                return S3Hook().read_key("s3://raw/lake/day.csv")

            create = S3CreateBucketOperator(task_id="create", bucket_name="raw")
            wait = S3KeySensor(task_id="wait", bucket_key="s3://raw/{{ dag.dag_id }}/day.csv", poke_interval=0.05)
            absent = S3KeySensor(task_id="absent", bucket_key="s3://raw/other", timeout=0, soft_fail=True)
            create >> [upload(), wait, absent]
            wait >> download()
    """)

    assert (run.state, run.states["absent"]) == ("success", "skipped"), run.logs
    assert run.values["upload"] == ["s3://raw/lake/day.csv"]
    assert run.values["download"] == "a,b"


def test_secrets_manager_as_the_secrets_backend(turnout, s3):
    import boto3

    client = boto3.client(
        "secretsmanager", "us-east-1", endpoint_url=s3, aws_access_key_id="dummy", aws_secret_access_key="dummy"
    )
    client.create_secret(Name="airflow/variables/colour", SecretString="teal")
    client.create_secret(Name="airflow/connections/db", SecretString="postgres://me:vaulted-word@db.example/x")
    turnout.set("secrets", "backend", "airflow.providers.amazon.aws.secrets.secrets_manager.SecretsManagerBackend")
    run = turnout.run("""
        with DAG("vault"):
            @task
            def read(text):
                print(text)
                return text

            read("{{ var.value.colour }} {{ conn.db.password }}")
    """)

    assert run.values == {"read": "teal vaulted-word"}, run.logs
    assert "INFO - teal ***" in run.logs

import json

READER = """
    from airflow.hooks.base import BaseHook
    from airflow.models import Variable

    with DAG("reader"):
        @task
        def read(names):
            return [[Variable.get(name), BaseHook.get_connection(name).host] for name in names]

        read(NAMES)
"""


def reading(turnout, *names):
    return turnout.run(READER.replace("NAMES", repr(names)))


def test_a_backend_comes_first_then_the_environment_then_the_database(turnout):
    variables = turnout.write(json.dumps(dict.fromkeys("abc", "database")), "v.json", prelude="")
    connections = turnout.write(json.dumps(dict.fromkeys("abc", "ftp://database")), "c.json", prelude="")
    turnout("variables", "import", variables)
    turnout("connections", "import", connections)
    turnout.env |= {
        "AIRFLOW_VAR_A": "environment",
        "AIRFLOW_VAR_B": "environment",
        "AIRFLOW_CONN_A": "ftp://environment",
        "AIRFLOW_CONN_B": '{"conn_type": "ftp", "host": "environment"}',
    }
    variables.write_text('{"a": "backend"}')
    connections.write_text('{"a": "ftp://backend"}')
    turnout.set("secrets", "backend", "airflow.secrets.local_filesystem.LocalFilesystemBackend")
    paths = {"variables_file_path": str(variables), "connections_file_path": str(connections)}
    turnout.set("secrets", "backend_kwargs", json.dumps(paths))

    assert reading(turnout, *"abc").values["read"] == [[each, each] for each in ("backend", "environment", "database")]
    assert turnout("variables", "get", "a").stdout == "backend\n"


def test_a_users_own_backend_and_its_failure(turnout):
    turnout.write(
        """
        from airflow.secrets import BaseSecretsBackend

        class Vault(BaseSecretsBackend):
            def get_variable(self, key, team_name=None):
                if key == "locked":
                    raise ConnectionError("sealed")
                return key.upper()
        """,
        "home/plugins/vault.py",
    )
    turnout.set("secrets", "backend", "vault.Vault")
    turnout.env |= {"AIRFLOW_CONN_A": "ftp://environment", "AIRFLOW_VAR_LOCKED": "must not be used"}

    assert reading(turnout, "a").values["read"] == [["A", "environment"]]
    assert "failed to look up 'locked': ConnectionError: sealed" in reading(turnout, "locked").reasons["read"]


def test_a_missing_or_garbled_connection_says_what_to_do(turnout):
    turnout.env |= {"AIRFLOW_CONN_GARBLED": "postgres://me:hunter/two@host", "AIRFLOW_CONN_FAR": "snowflake://host"}
    run = turnout.run("""
        from airflow.sdk import BaseHook

        with DAG("reader"):
            for name in ("absent", "garbled", "far"):
                task(lambda conn_id: BaseHook.get_hook(conn_id), task_id=name)(name)
    """)

    assert "turnout connections add absent" in run.reasons["absent"]
    assert "AIRFLOW_CONN_GARBLED cannot be read" in run.reasons["garbled"]
    assert "hunter" not in run.logs
    assert "turnout providers install snowflake" in run.reasons["far"]

"""The packages that teams build their DAGs with, as they come from PyPI."""

import json
import shutil
import textwrap
from pathlib import Path

import pytest
from deployment import Deployment

# One worker builds the environment, and the rest need not wait for it.
pytestmark = pytest.mark.xdist_group("packages")

COSMOS = """
from cosmos import DbtDag, DbtTaskGroup, ExecutionConfig, ProfileConfig, ProjectConfig, RenderConfig
from cosmos.constants import ExecutionMode, InvocationMode
from cosmos.profiles import DuckDBUserPasswordProfileMapping

SHOP = {
    "project_config": ProjectConfig(HERE / "shop"),
    "profile_config": ProfileConfig("shop", "dev", profile_mapping=DuckDBUserPasswordProfileMapping("warehouse")),
}
"""


@pytest.fixture
def turnout(tmp_path):
    deployment = Deployment(tmp_path)
    yield deployment
    deployment.close()


@pytest.fixture(autouse=True)
def packages(turnout, use_environment):
    use_environment(
        "packages",
        *("astronomer-cosmos==1.15.*", "dbt-core==1.11.*", "dbt-duckdb", "dag-factory==1.1.*", "gusty==0.23.*"),
    )
    turnout.set("cosmos", "enable_telemetry", False)
    turnout.set("dag_factory", "enable_telemetry", False)
    turnout.set("cosmos", "cache_dir", turnout.folder / "cosmos")


@pytest.fixture
def warehouse(turnout):
    """Puts the dbt project in the DAGs folder, and gives a function that queries its database."""
    shutil.copytree(Path(__file__).with_name("shop"), turnout.home / "dags/shop")
    database = turnout.folder / "shop.duckdb"
    turnout(
        "connections", "add", "warehouse", "--conn-json", json.dumps({"conn_type": "duckdb", "host": str(database)})
    )

    def query(sql):
        script = "import duckdb, json, sys; print(json.dumps(duckdb.connect(sys.argv[1]).sql(sys.argv[2]).fetchall()))"
        return json.loads(turnout("-c", script, database, sql, program="python").stdout)

    return query


def add_cosmos_dag(turnout, source):
    return turnout.add_dag(COSMOS + textwrap.dedent(source), "shop_dag.py")


def test_a_dbt_project_runs_under_the_scheduler(turnout, warehouse):
    add_cosmos_dag(
        turnout,
        """
        # DuckDB takes one writer at a time.
        dag = DbtDag(dag_id="d", max_active_tasks=1, operator_args={"vars": {"day": "{{ ds }}"}}, **SHOP)
    """,
    )
    turnout.add_dag(f"""
        from airflow.sdk import Asset

        with DAG("report", schedule=[Asset("duckdb://{turnout.folder}/shop.duckdb/shop/main/revenue")]):
            noting("report")
    """)
    turnout.scheduler()
    turnout.trigger("r", "d", "--logical-date", "2026-02-14", "--wait")
    assert turnout.tasks() == dict.fromkeys(["raw_orders_seed", "orders.run", "orders.test", "revenue_run"], "success")
    assert warehouse("from revenue order by customer") == [["a", 350, "2026-02-14"], ["b", 400, "2026-02-14"]]
    assert "dbt_ls_compressed" in turnout("variables", "get", "cosmos_cache__d").stdout
    [(fields,)] = turnout.sql("SELECT fields FROM turnout_rendered_fields WHERE task_id = 'revenue_run'")
    assert "2026-02-14" in json.loads(fields)["compiled_sql"]
    turnout.succeeded(1, "report")
    # The plugins of Cosmos and dag-factory load too.
    assert turnout.sql("SELECT error FROM turnout_dag_files WHERE error IS NOT NULL") == []


def test_a_failed_dbt_test_stops_the_models_after_it(turnout, warehouse):
    turnout.set("turnout", "dialect", 2)
    run = turnout.run(
        add_cosmos_dag(
            turnout,
            """
        with DAG("d", schedule=None, max_active_tasks=1):
            DbtTaskGroup(
                group_id="dbt",
                execution_config=ExecutionConfig(invocation_mode=InvocationMode.SUBPROCESS),
                operator_args={"vars": {"repeat_rows": True}},
                **SHOP,
            ) >> noting("publish")
    """,
        )
    )
    assert run.states == {
        "dbt.raw_orders_seed": "success",
        "dbt.orders.run": "success",
        "dbt.orders.test": "failed",
        "dbt.revenue_run": "upstream_failed",
        "publish": "upstream_failed",
    }
    assert "FAIL 3 unique_orders_id" in run.logs
    assert warehouse("show tables") == [["orders"], ["raw_orders"]]


def test_dbt_in_a_virtual_environment(turnout, warehouse):
    run = turnout.run(
        add_cosmos_dag(
            turnout,
            """
        from cosmos.operators.virtualenv import DbtSeedVirtualenvOperator

        with DAG("d"):
            DbtSeedVirtualenvOperator(
                task_id="seed",
                project_dir=HERE / "shop",
                profile_config=SHOP["profile_config"],
                py_requirements=["dbt-core==1.11.*", "dbt-duckdb"],
            )
    """,
        )
    )
    assert run.state == "success", run.logs
    assert warehouse("select count(*) from raw_orders") == [[3]]


def test_dag_factory(turnout):
    turnout.write("def letters():\n    return [['a'], ['b']]\n\ndef shout(text):\n    return text.upper()", "steps.py")
    turnout.write(
        """
        default:
          start_date: 2024-01-01
          default_args: {owner: data, retries: 1}
        from_yaml:
          schedule: "@daily"
          task_groups:
            words: {tooltip: Two steps}
          tasks:
            letters:
              operator: airflow.providers.standard.operators.python.PythonOperator
              python_callable: steps.letters
              task_group_name: words
            shout:
              operator: airflow.providers.standard.operators.python.PythonOperator
              python_callable: steps.shout
              task_group_name: words
              expand: {op_args: words.letters.output}
              dependencies: [letters]
            decorated:
              decorator: airflow.sdk.task
              python_callable: steps.shout
              text: c
            last:
              operator: airflow.operators.bash.BashOperator
              bash_command: echo {{ task.owner }} {{ task.retries }} {{ task.upstream_task_ids | sort | join(" ") }}
              dependencies: [words, decorated]
    """,
        "dags.yml",
        prelude="",
    )
    run = turnout.run("""
        from dagfactory import load_yaml_dags

        load_yaml_dags(globals_dict=globals(), config_filepath=str(HERE / "dags.yml"))
    """)
    assert run.values == {
        "words.letters": [["a"], ["b"]],
        "words.shout[0]": "A",
        "words.shout[1]": "B",
        "decorated": "C",
        "last": "data 1 decorated words.shout",
    }


def test_gusty_with_subfolders(turnout):
    bash = "operator: airflow.operators.bash.BashOperator\nbash_command: "
    upstream = bash + "echo {{ task.upstream_task_ids | sort | join(',') }}\n"
    for name, text in {
        "METADATA.yml": "schedule: null\ndoc_md: Described\nlatest_only: false\nroot_tasks: [start]\nleaf_tasks: [end]",
        "start.yml": bash + "echo {{ dag.doc_md }} {{ task.priority_weight }}\npriority_weight: 7",
        "fetch/orders.yml": upstream,
        "load/METADATA.yml": "dependencies: [fetch]",
        "load/stage.yml": upstream,
        "load/checks/count.py": "# ---\n# python_callable: n\n# dependencies: [stage]\n# ---\ndef n():\n    return 3",
        "end.yml": upstream,
    }.items():
        turnout.write(text, f"from_folders/{name}", prelude="")
    run = turnout.run("""
        from gusty import create_dag

        dag = create_dag(str(HERE / "from_folders"))
    """)
    assert run.values == {"start": "Described 7", "orders": "start", "stage": "orders", "count": 3, "end": "count"}

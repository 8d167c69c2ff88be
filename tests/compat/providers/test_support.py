"""What Turnout does for providers in general."""

import importlib.metadata
import importlib.util
import sys

import pytest
from harness import wait_until

from turnout import compat
from turnout.compat.table import MODULES
from turnout.sdk.extensions import provider_names


def test_a_dag_without_providers_loads_nothing_for_them(turnout):
    run = turnout.run("""
        from airflow.providers.standard.operators.python import PythonOperator

        HEAVY = ("importlib.metadata", "cryptography", "smtplib")
        HEAVY += ("turnout.sdk.extensions.providers", "turnout.sdk.runtime.connection")

        with DAG("plain", default_args={"email": "ops@example.com"}):
            PythonOperator(task_id="look", python_callable=lambda: [name for name in HEAVY if name in sys.modules])
    """)

    assert run.values == {"look": []}


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook", "providers install snowflake"),
        ("import airflow.providers.microsoft.azure.hooks.wasb", "providers install microsoft-azure"),
        ("from airflow.hooks.oracle_hook import OracleHook", "providers install oracle"),
        ("task.pyspark", "providers install apache-spark"),
        ("import airflow.providers.http.operators.htp", "The http provider has no module"),
    ],
)
def test_what_is_missing_is_named(turnout, line, advice):
    assert advice in turnout("run", turnout.write(line), exits=None).stderr


def test_asking_whether_a_provider_is_there_gets_an_answer():
    compat.install()

    assert importlib.util.find_spec("airflow.providers.http")
    assert importlib.util.find_spec("airflow.providers.snowflake") is None


def test_every_old_path_leads_to_something_that_its_provider_has():
    compat.install()
    resolved = 0
    for sources in MODULES.values():
        for source in sources.values():
            if source.module.startswith("airflow.providers."):
                package = provider_names.PREFIX + provider_names.of_module(source.module)
                if any(importlib.metadata.distributions(name=package)):
                    resolved += isinstance(source.load(), type)
    assert resolved > 30


def test_conf_has_the_defaults_that_providers_declare(turnout):
    run = turnout.run("""
        from airflow.configuration import conf

        with DAG("settings"):
            task(lambda: conf.getint("kubernetes_executor", "tcp_keep_idle"), task_id="read")()
    """)

    assert run.values == {"read": 120}


def test_a_trigger_is_told_when_its_task_is_stopped_and_not_when_it_fires(turnout):
    run = turnout.run("""
        import asyncio
        from airflow.sdk import BaseOperator
        from airflow.triggers.base import BaseTrigger, TaskFailedEvent

        class Job(BaseTrigger):
            def __init__(self, name):
                self.name = name

            def serialize(self):
                return "Job", {"name": self.name}

            async def run(self):
                (HERE / self.name).touch()
                while self.name == "endless" or not (HERE / "endless").exists():
                    await asyncio.sleep(0.01)
                yield TaskFailedEvent()

            async def on_kill(self):
                (HERE / f"{self.name}.cancelled").touch()

        class Waits(BaseOperator):
            def execute(self, context):
                self.defer(trigger=Job(self.task_id), method_name="execute")

        with DAG("jobs", fail_fast=True):
            Waits(task_id="endless"), Waits(task_id="failing")
    """)

    assert run.state == "failed"
    assert wait_until(lambda: [path.name for path in turnout.folder.glob("*.cancelled")]) == ["endless.cancelled"]


def test_a_timeout_inside_a_task_leaves_the_tasks_own_limit_running(turnout):
    run = turnout.run("""
        from airflow.exceptions import AirflowTaskTimeout
        from airflow.utils.timeout import timeout

        with DAG("slow"):
            @task(execution_timeout=timedelta(hours=1))
            def wait():
                try:
                    with timeout(0.01, "inner"):
                        time.sleep(60)
                except AirflowTaskTimeout as error:
                    return str(error), signal.getitimer(signal.ITIMER_REAL)[0] > 0

            wait()
    """)

    assert run.values == {"wait": ["inner", True]}


def test_what_providers_of_2023_take_from_airflow():
    from airflow import PY39, PY313
    from airflow.utils.decorators import remove_task_decorator

    source = '@setup\n@task.docker(\n    image="a)"\n)\n@functools.cache\ndef f():\n    return "@setup"\n'

    assert remove_task_decorator(source, "@task.docker") == "@functools.cache\ndef f():\n    return '@setup'"
    assert (True, sys.version_info >= (3, 13)) == (PY39, PY313)

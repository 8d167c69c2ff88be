"""Airflow 2's official client has the same package name as Airflow 3's, so it runs in an environment of its own."""

import subprocess
from pathlib import Path

from harness import wait_until
from served import Site

REPORT = """
from airflow.datasets import Dataset

with DAG("report", schedule=[Dataset("s3://lake/orders"), Dataset("s3://lake/rates")]):
    noting("read")
"""
PLUGIN = """
from airflow.plugins_manager import AirflowPlugin

class Team(AirflowPlugin):
    name = "team"
"""


def test_a_script_on_the_client_works_unchanged(plain_environment, tmp_path):
    python = plain_environment("airflow-client-2", "apache-airflow-client==2.10.0")
    script, site = Path(__file__).with_name("script_for_airflow_2.py"), Site(tmp_path)
    try:
        site.write(PLUGIN, "home/plugins/team.py", prelude="")
        site.serve().add_dag(REPORT, "report.py")
        wait_until(lambda: site.http.get("/api/v2/dags/report").is_success)
        done = subprocess.run([python, script, site.address, site.passwords["admin"]], capture_output=True, text=True)
        assert done.stdout == "done\n", done.stderr
    finally:
        site.close()

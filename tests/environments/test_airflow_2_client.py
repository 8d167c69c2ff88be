"""Airflow 2's official client has the same package name as Airflow 3's, so it runs in an environment of its own."""

import subprocess
from pathlib import Path

from served import Site


def test_a_script_on_the_client_works_unchanged(plain_environment, tmp_path):
    python = plain_environment("airflow-client-2", "apache-airflow-client==2.10.0")
    script, site = Path(__file__).with_name("script_for_airflow_2.py"), Site(tmp_path)
    try:
        site.serve()
        done = subprocess.run([python, script, site.address, site.passwords["admin"]], capture_output=True, text=True)
        assert done.stdout == "done\n", done.stderr
    finally:
        site.close()

"""Real Airflow arrives by mistake, as it does with a plain install of any provider."""

import sys

import pytest
from harness import ROOT

DAG = 'with DAG("one"): task(lambda: 1, task_id="one")()'
WHOSE = "from airflow.sdk import DAG, ObjectStoragePath; print(DAG.__module__)"


@pytest.mark.parametrize("airflow", ["2.11.2", "3.3.2"])
def test_commands_say_so_and_their_advice_undoes_it(turnout, uv, airflow):
    def install(*packages):
        turnout("pip", "install", "--python", turnout.bin / "python", *packages, program=uv)

    turnout("venv", "--python", sys.executable, "venv", program=uv)
    turnout.bin = turnout.folder / "venv/bin"
    turnout.env |= {"UV_COMPILE_BYTECODE": "false", "AIRFLOW_HOME": str(turnout.folder / "airflow_home")}
    install("--editable", ROOT, "--editable", ROOT / "airflow-command")
    install(f"apache-airflow=={airflow}", "apache-airflow-providers-http", "apache-airflow-providers-snowflake>=6.20")

    warned = turnout("run", turnout.write(DAG), exits=None).stderr.splitlines()
    undone = turnout(*warned[1].rpartition(": turnout ")[2].split())

    assert warned[0].startswith(f"Airflow {airflow} is in this environment too")
    assert f"Removed apache-airflow {airflow}" in undone.stdout
    run = turnout.run(f"from airflow.providers.http.operators.http import HttpOperator\n{DAG}")
    assert (run.values, "in this environment" in run.logs) == ({"one": 1}, False)
    assert turnout("-c", WHOSE, program="python").stdout.startswith("turnout.")
    # Snowflake's provider refuses the newest SQLAlchemy.
    assert "snowflake" not in turnout("pip", "check", "--python", turnout.bin / "python", program=uv, exits=None).stderr
    assert turnout("version", program="airflow").stdout == turnout("version").stdout

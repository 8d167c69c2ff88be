"""`turnout python -m pytest` in an environment of real Airflow 2, which has SQLAlchemy 1.4."""

import re
import shutil

from harness import ROOT
from team_environment import contents

CONFTEST = """
    import os, subprocess, uuid
    import pytest

    @pytest.fixture(autouse=True)
    def own_home(tmp_path, monkeypatch):
        monkeypatch.setenv("TURNOUT_HOME", str(tmp_path / "home"))

    @pytest.fixture(params=["sqlite", "postgres"])
    def each_database(request, own_home, monkeypatch):
        if request.param == "postgres":
            admin, name = os.environ["ADMIN_URI"], f"test_{uuid.uuid4().hex}"
            subprocess.run([os.environ["PSQL"], "-Xqc", f"CREATE DATABASE {name}", admin], check=True)
            monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", f"{admin.rpartition('/')[0]}/{name}")
"""
OLD_IDIOMS = """
    import sys

    import pytest
    import sqlalchemy
    from airflow import settings
    from airflow.models import DagRun, Pool, TaskInstance, Variable, XCom
    from sqlalchemy import case, func, select
    from sqlalchemy.orm import joinedload, load_only

    from turnout.testing import run, simulate

    def test_what_only_sqlalchemy_1_has(session, sales):
        assert sqlalchemy.__version__.startswith("1.4.")
        row = session.execute(select([DagRun.id, DagRun.state]).where(DagRun.state == "failed")).fetchone()
        assert (row["state"], list(row.keys()), dict(row)["id"]) == ("failed", ["id", "state"], row.id)
        assert session.query(DagRun).get(row["id"]).execution_date == sales.days[1]
        assert session.query(func.sum(case([(DagRun.state == "success", 1)], else_=0))).scalar() == 2
        loaded = session.query(TaskInstance).options(load_only("state"), joinedload(TaskInstance.dag_run))
        assert loaded.filter_by(state="failed").one().dag_run.id == row.id
        latest = session.query(func.max(DagRun.execution_date)).as_scalar()
        last = session.query(DagRun).filter(DagRun.execution_date == latest)
        assert list(last.values(DagRun.state)) == [("success",)]
        assert session.execute("SELECT state FROM dag_run WHERE id = :id", {"id": row.id}).first()["state"] == "failed"

        # Outside a transaction, a write commits by itself.
        assert settings.engine.execute("DELETE FROM xcom WHERE key = 'rows'").rowcount == 3
        with settings.engine.connect() as connection:
            connection.execute(Pool.__table__.insert(), pool="gpu", slots=2)
        assert session.get_bind().execute("SELECT slots FROM slot_pool WHERE pool = 'gpu'").scalar() == 2
        assert session.query(XCom).filter_by(key="rows").count() == 0
        assert "dag_run" in settings.engine.table_names()

    def test_a_dag_is_simulated_and_run():
        assert "by_road was skipped" in simulate("shipping.py", choose={"choose": "by_air"}).why("by_road")
        assert run("shipping.py", replace={"choose": "hold"}).states["by_air"] == "skipped"
        files = (vars(each).get("__file__") or "" for each in list(sys.modules.values()) if hasattr(each, "__dict__"))
        assert not [each for each in files if "/turnout/store/" in each or "site-packages/airflow/models" in each]
"""


def test_the_tests_of_sessions_pass_there_in_several_workers(turnout, airflow_environment, postgres_server):
    before = contents(environment := airflow_environment("2.11.2"))
    (suite := turnout.folder / "suite").mkdir()
    for name in ("conftest", "test_queries", "test_writes", "test_in_tests"):
        shutil.copy(ROOT / f"tests/operations/sessions/{name}.py", suite)
    shutil.copy(ROOT / "examples/shipping.py", turnout.folder)
    turnout.write(CONFTEST, "conftest.py", prelude="")
    turnout.write(OLD_IDIOMS, "suite/test_old_idioms.py", prelude="")
    turnout.env |= {"ADMIN_URI": postgres_server.admin.uri, "PSQL": str(postgres_server.programs / "psql")}

    # To save time, PostgreSQL gets only the tests in which SQLAlchemy writes most of the SQL.
    chosen = "not postgres or joined or sql_text or only_sqlalchemy_1 or connections_are or variables_and_pools"
    printed = turnout(
        "python", "-m", "pytest", "-n2", "--import-mode=importlib", "--confcutdir=.", "-k", chosen, "suite"
    ).stdout

    assert int(re.search(r"(\d+) passed", printed)[1]) > 35 and "skipped" not in printed
    assert contents(environment) == before

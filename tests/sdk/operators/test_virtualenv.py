import shutil
import sys
import zipfile

import pytest


@pytest.fixture(autouse=True)
def local_index(turnout):
    """An index in the folder `index`, with the one package `tiny`. The installers know of no other."""
    project = turnout.folder / "index/tiny"
    project.mkdir(parents=True)
    name = "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(project / name, "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    (project / "index.html").write_text(f'<!DOCTYPE html><a href="{name}">{name}</a>')
    turnout.env = {name: value for name, value in turnout.env.items() if not name.startswith(("PIP_", "UV_"))}
    turnout.env |= {"PIP_CONFIG_FILE": "/dev/null", "UV_NO_CONFIG": "1", "UV_NO_CACHE": "1", "UV_OFFLINE": "1"}
    turnout.set("standard", "venv_install_method", "pip")


@pytest.mark.parametrize(
    "installer",
    [
        pytest.param("pip", marks=pytest.mark.slow),
        pytest.param("uv", marks=pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")),
    ],
)
def test_requirements_are_installed(turnout, installer):
    turnout.set("standard", "venv_install_method", installer)
    turnout.write("# Pinned.\ntiny=={{ params.version }}\n", "requirements.txt", prelude="")
    run = turnout.run("""
        from airflow.operators.python import PythonVirtualenvOperator

        def answer():
            import tiny

            return tiny.ANSWER

        with DAG("installs", params={"version": "1.0"}, default_args={"python_callable": answer}):
            PythonVirtualenvOperator(
                task_id="from_index", requirements="requirements.txt", index_urls=(HERE / "index").as_uri()
            )
            PythonVirtualenvOperator(
                task_id="from_folder",
                requirements=["tiny"],
                index_urls=[],
                pip_install_options=["--find-links", str(HERE / "index/tiny")],
            )
            PythonVirtualenvOperator(task_id="missing", requirements="tiny", index_urls=[])
    """)
    assert run.values == {"from_index": 42, "from_folder": 42, "missing": None}
    assert "could not be installed" in run.reasons["missing"]


def test_environments_without_requirements(turnout):
    run = turnout.run("""
        from airflow.operators.empty import EmptyOperator

        @task.virtualenv
        def look(logical_date):
            return [type(logical_date).__name__, sys.prefix]

        @task.branch_virtualenv
        def choose():
            return ["chosen"]

        with DAG("plain"):
            look.override(task_id="shared")()
            look.override(task_id="apart", system_site_packages=False)()
            look.override(task_id="no_version", python_version="2.99")()
            look.override(task_id="connections", index_urls_from_connection_ids="private")()
            choose() >> [EmptyOperator(task_id="chosen"), EmptyOperator(task_id="other")]
    """)
    (shared_date, prefix), (apart_date, _) = run.values["shared"], run.values["apart"]
    assert (shared_date, apart_date) == ("DateTime", "datetime")
    assert prefix != sys.prefix
    assert not (turnout.folder / prefix).exists()
    assert "no python2.99 on the PATH" in run.reasons["no_version"]
    assert "Use index_urls" in run.reasons["connections"]
    assert (run.states["chosen"], run.states["other"]) == ("success", "skipped")


def test_a_cached_environment_is_built_once(turnout):
    dag = turnout.write("""
        @task.virtualenv(venv_cache_path=HERE / "cache")
        def where(n):
            return sys.prefix

        with DAG("cached"):
            where.expand(n=[1, 2, 3])
    """)

    def builds_and_places():
        run = turnout.run(dag)
        assert run.state == "success"
        return run.logs.count("Creating a virtual environment"), set(run.values.values())

    builds, (place,) = builds_and_places()
    assert builds == 1
    assert builds_and_places() == (0, {place})

    (turnout.folder / place / "finished").unlink()
    assert builds_and_places() == (1, {place})

    turnout.env["AIRFLOW_VAR_PYTHON_VIRTUALENV_OPERATOR_CACHE_KEY"] = "next"
    assert place not in builds_and_places()[1]


def test_the_serializer_is_installed_in_an_isolated_environment(turnout):
    run = turnout.run("""
        with DAG("serializer"):
            @task.virtualenv(serializer="dill", system_site_packages=False, index_urls=[])
            def uses_dill():
                import dill

            uses_dill()
    """)
    assert "could not be installed" in run.reasons["uses_dill"] and "distribution found for dill" in run.logs

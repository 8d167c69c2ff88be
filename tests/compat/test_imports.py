"""Airflow's import paths, and the folders that a DAG file may import from."""

import importlib
import subprocess
import sys

import pytest

import turnout as package
from turnout import compat
from turnout.compat import providers
from turnout.compat.table import MODULES

FOR_PROVIDERS = ("airflow.providers.", "turnout.compat.retired.")

compat.install()


def test_every_name_in_the_table_resolves():
    for name, sources in MODULES.items():
        # Whether these resolve depends on which providers are installed, and tests/compat/providers has them.
        if providers.owns(name) or any(each.module.startswith(FOR_PROVIDERS) for each in sources.values()):
            continue
        module = importlib.import_module(name)
        for attribute in dir(module):
            assert hasattr(module, attribute), (name, attribute)


def test_the_three_versions_spell_the_same_class():
    from airflow.operators.python import PythonOperator as of_2
    from airflow.operators.python_operator import PythonOperator as of_1
    from airflow.providers.standard.operators.python import PythonOperator as of_3

    assert of_1 is of_2 is of_3 is package.PythonOperator


def test_modules_are_attributes_and_hide_no_name():
    import airflow
    import airflow.decorators.task_group

    assert airflow.utils.dates.days_ago(0).hour == 0
    assert airflow.decorators.task_group is package.task_group
    assert not hasattr(airflow.models, "DagPickle")
    with pytest.raises(ImportError, match=r"Turnout does not have airflow\.models\.DagPickle"):
        from airflow.models import DagPickle  # noqa: F401


def test_a_type_checker_resolves_our_names(tmp_path):
    (tmp_path / "dag.py").write_text("from turnout import DAG, BashOperator\nreveal_type(DAG('d').dag_id)\n")
    done = subprocess.run([sys.executable, "-m", "mypy", "dag.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "str" in done.stdout.splitlines()[0]) == (0, True), done.stdout


def test_siblings_the_dags_folder_and_plugins_are_on_the_path(turnout):
    for name in ("home/dags/team/sibling.py", "home/dags/common/paths.py", "home/plugins/hooks.py"):
        turnout.write("NAME = __name__", name, prelude="")
    path = turnout.add_dag(
        """
        import calendar, hooks, sibling
        from common import paths
        with DAG("d"):
            task(lambda: [sibling.NAME, paths.NAME, hooks.NAME, calendar.isleap(2024)], task_id="names")()
        """,
        "team/calendar.py",
    )
    assert turnout.run(path).values["names"] == ["sibling", "common.paths", "hooks", True]


def test_a_dag_bag_as_users_tests_use_it(turnout):
    from airflow.models import DagBag

    turnout.add_dag("with DAG('good', tags=['a']):\n    task(lambda: 1, task_id='one')()", "good.py")
    twin = turnout.add_dag("dag = DAG('good')", "twin.py")
    broken = turnout.add_dag("dag = DAG('broken', retries=1)", "broken.py")
    turnout.add_dag("raise SystemExit", "drafts/ignored.py")
    turnout.write("drafts/  # not yet\r\n", "home/dags/.airflowignore", prelude="\ufeff")
    turnout.write("raise ValueError", "home/dags/helper.py", prelude="")

    bag = DagBag(include_examples=False)

    assert (bag.dag_ids, bag.size(), bag.get_dag("good").task_ids, bag.get_dag("other")) == (["good"], 1, ["one"], None)
    assert set(bag.import_errors) == {str(broken), str(twin)}
    assert "already used in" in bag.import_errors[str(twin)]


def test_a_missing_name_is_not_passed_off_as_a_typing_error():
    with pytest.raises(ImportError, match=r"XComArgs\..* lists what is missing"):
        from airflow.models.xcom import XComArgs  # noqa: F401
    with pytest.raises(ImportError, match=r"stub\. docs/compatibility\.md"):
        importlib.import_module("airflow.providers.standard.decorators.stub")
    with pytest.raises(ImportError, match="Did you mean 'python'"):
        importlib.import_module("airflow.operators.pyton")


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("import airflow.bogus", "No module named 'airflow.bogus'"),
        ("import airflow.providers.bogus", "No module named 'airflow.providers.bogus'"),
        ("from airflow.models import Bogus", "cannot import name 'Bogus' from 'airflow.models'"),
    ],
)
def test_a_failed_import_begins_with_pythons_own_words(statement, words):
    with pytest.raises(ImportError, match=f"^{words}"):
        exec(statement)

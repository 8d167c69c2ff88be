"""Commands that show DAGs, files and tasks."""

import json

from harness import DATE, ROOT, wait_until

SHIPPING = (ROOT / "examples/shipping.py").read_text()


def test_import_errors_are_listed_and_the_last_good_version_is_shown(turnout):
    path = turnout.add_dag(SHIPPING)
    assert turnout.rows("dags", "list-import-errors") == []
    turnout.add_dag("print('noise')\ndag = DAG('shipping') / 0")

    [row] = json.loads(turnout("dags", "list-import-errors", "-o", "json", exits=1).stdout)

    assert (row["bundle_name"], row["filepath"]) == ("dags-folder", str(path))
    assert "TypeError" in row["error"]
    shown = turnout("dags", "show", "shipping")
    assert shown.stdout.startswith('digraph "shipping"')
    assert "the last version that loaded" in shown.stderr
    assert "TypeError" in turnout("tasks", "test", "shipping", "choose", exits=1).stderr


def test_details_are_the_rest_object(turnout):
    source = "dag = DAG('d', schedule='@daily', start_date=datetime(2026, 1, 2), catchup=True, tags=['etl'])"
    turnout.add_dag(source, "team/d.py")

    [dag] = turnout.rows("dags", "details", "d")

    assert dag["tags"] == [{"name": "etl", "dag_id": "d", "dag_display_name": "d"}]
    assert (dag["relative_fileloc"], dag["is_paused"], dag["timetable_summary"]) == ("team/d.py", "True", "0 0 * * *")
    assert dag["next_dagrun_logical_date"] == "2026-01-02 00:00:00+00:00"
    assert turnout("dags", "details", "d").stdout.split()[:3] == ["property_name", "|", "property_value"]
    assert turnout.rows("dags", "list", "--columns", "dag_id,tags") == [{"dag_id": "d", "tags": dag["tags"]}]
    assert "Did you mean 'd'?" in turnout("dags", "details", "dd", exits=1).stderr


def test_report_and_reserialize_import_unchanged_files_again(turnout):
    path = turnout.add_dag("with DAG(os.environ['NAME']):\n    task(print)()")
    turnout.env["NAME"] = "before"
    [row] = turnout.rows("dags", "report")
    assert (row["file"], row["dag_num"], row["task_num"], row["dags"]) == (str(path), "1", "1", ["before"])
    turnout("dags", "list")
    turnout.env["NAME"] = "after"
    turnout("dags", "reserialize")
    assert [row["dag_id"] for row in turnout.rows("dags", "list")] == ["after"]


def test_looking_at_another_folder_stores_nothing(turnout):
    turnout.add_dag("with open(HERE / 'imports', 'a') as file:\n    file.write('.')\ndag = DAG('real')")
    draft = turnout.write("dag = DAG('draft')", "drafts/draft.py")
    turnout("dags", "list")
    assert [row["dag_id"] for row in turnout.rows("dags", "list", "-S", draft.parent)] == ["draft"]
    assert [row["dag_id"] for row in turnout.rows("dags", "list")] == ["real"]
    assert (turnout.home / "dags/imports").read_text() == "."


def test_a_command_with_another_dags_folder_takes_no_dags_from_the_scheduler(turnout):
    turnout.add_dag("dag = DAG('nightly')")
    scheduler = turnout.start("scheduler")
    wait_until(lambda: "is watching" in scheduler.out.read_text())
    turnout("dags", "list")
    turnout.set("core", "dags_folder", turnout.folder / "elsewhere")

    assert [row["dag_id"] for row in turnout.rows("dags", "list")] == ["nightly"]
    scheduler.terminate()
    scheduler.wait()
    assert turnout.rows("dags", "list") == []


def test_naming_one_file_of_the_dags_folder_forgets_no_other(turnout):
    turnout.add_dag("with open(HERE / 'imports', 'a') as file:\n    file.write('.')\ndag = DAG('other')")
    turnout("dags", "list")
    turnout("dags", "trigger", "new", "-S", turnout.add_dag("dag = DAG('new')", "new.py"))
    assert [row["dag_id"] for row in turnout.rows("dags", "list")] == ["new", "other"]
    assert (turnout.home / "dags/imports").read_text() == "."


def test_tasks_are_listed_flat_or_as_a_tree(turnout):
    turnout.add_dag(
        """
        from airflow.operators.empty import EmptyOperator
        with DAG("d"):
            z, b, c, a, end = (EmptyOperator(task_id=name) for name in ["z", "b", "c", "a", "end"])
            z >> [b, c] >> a >> end
        """
    )
    assert turnout("tasks", "list", "d").stdout.split() == ["a", "b", "c", "end", "z"]
    tree = turnout("tasks", "list", "d", "--tree").stdout.replace("<Task(EmptyOperator): ", "").replace("    ", ".")
    assert tree.split() == ["z>", ".b>", "..a>", "...end>", ".c>", "..a>"]


def test_the_state_of_a_run_and_of_a_task(turnout):
    turnout.add_dag("with DAG('d'):\n    task(lambda n: 1 / n, task_id='divide').expand(n=[1, 0])")
    turnout("dags", "test", "d", DATE, "-c", '{"n": 1}', exits=1)
    turnout("dags", "trigger", "d", "-r", "waiting")

    assert turnout("dags", "state", "d", DATE).stdout == 'failed, {"n": 1}\n'
    assert turnout("tasks", "state", "d", "divide", DATE, "--map-index", 0).stdout == "success\n"
    assert turnout("tasks", "state", "d", "divide", "waiting").stdout == "None\n"
    assert "Did you mean 'waiting'?" in turnout("dags", "state", "d", "wating", exits=1).stderr


def test_scripts_for_airflow_2_get_its_columns(turnout):
    turnout.add_dag("with DAG('d'):\n    task(print)()")
    turnout("dags", "trigger", "d", "-l", DATE)

    [run] = turnout.rows("dags", "list-runs", "-d", "d")
    assert list(run) == ["dag_id", "run_id", "state", "execution_date", "start_date", "end_date"]
    turnout.set("turnout", "dialect", 2)
    assert list(turnout.rows("dags", "list")[0]) == ["dag_id", "fileloc", "owners", "is_paused"]
    assert turnout.rows("tasks", "states-for-dag-run", "d", DATE)[0]["execution_date"] == DATE


def test_a_part_of_the_dags_folder_imports_from_the_whole_and_keeps_its_ignores(turnout):
    turnout.add_dag("NAME = 'd'", "common.py")
    file = turnout.add_dag("from common import NAME\ndag = DAG(NAME)", "team/d.py")
    assert "Checked d " in turnout("check", file.parent).stdout
    turnout.write("old/", "home/dags/.airflowignore", prelude="")
    turnout("check", "--only-dag-files", file, turnout.add_dag("1 / 0", "team/old/broken.py"))


def test_a_dag_that_moves_to_another_file_is_found_there(turnout):
    turnout.set("dag_processor", "parsing_processes", 1)
    turnout.add_dag("", "a.py"), turnout.add_dag("dag = DAG('d')", "b.py")
    turnout("dags", "list")
    turnout.add_dag("", "b.py"), turnout.add_dag("with DAG('d'):\n    task(lambda: 1, task_id='moved')()", "a.py")
    assert turnout("tasks", "list", "d").stdout == "moved\n"


def test_a_date_is_triggered_once(turnout):
    turnout.add_dag("dag = DAG('d')")
    turnout("dags", "trigger", "d", "-l", "2026-02-14", "-r", "first")
    assert "first" in turnout("dags", "trigger", "d", "-l", "2026-02-14", "-r", "second", exits=1).stderr

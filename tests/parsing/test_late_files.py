"""Files that arrive after the DAG file that needs them, zip files, and ignore files that cannot be read."""

import zipfile

import pytest
from harness import wait_until

from turnout import dag_archives, dag_folder
from turnout.core.errors import UserError

pytestmark = pytest.mark.deployment

# The lines that need something, and the file that brings it.
LATE = {
    "module": ("import late_module", "home/dags/late_module.py"),
    "by_name": (
        "from airflow.utils.module_loading import import_string\nimport_string('named.VALUE')",
        "home/dags/named.py",
    ),
    "submodule": ("from package import part", "home/dags/package/part.py"),
    "init": ("import bare\nbare.VALUE", "home/dags/bare/__init__.py"),
    "in_plugins": ("import of_plugins", "home/plugins/of_plugins.py"),
    "optional": ("try:\n    import extra\nexcept ImportError:\n    DAG = lambda name: None", "home/dags/extra.py"),
    "data": ("(HERE / 'data.json').read_text()", "home/dags/data.json"),
    "exists": ("assert os.path.isfile(HERE / 'flag.txt')", "home/dags/flag.txt"),
    "template": ("DAG('x', auto_register=False).get_template_env().get_template('q.sql')", "home/dags/q.sql"),
    "glob": ("assert list((HERE / 'missing').glob('*.yaml'))", "home/dags/missing/a.yaml"),
    "listdir": ("from os import listdir\nassert listdir(HERE / 'empty')", "home/dags/empty/a.yaml"),
    "walk": ("assert any(files for _, _, files in os.walk(HERE / 'tree'))", "home/dags/tree/deep/a.yaml"),
    "outside": ("import glob\nassert glob.glob(f'{SHARED}/include/*.yaml')", "shared/include/a.yaml"),
}


def active(turnout):
    return {dag_id for (dag_id,) in turnout.sql("SELECT dag_id FROM turnout_dags WHERE is_active")}


def errors(turnout):
    return dict(turnout.sql("SELECT path, error FROM turnout_dag_files WHERE error IS NOT NULL"))


def pack(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as packed:
        for name, text in files.items():
            packed.writestr(name, text)
    return path


def test_what_arrives_late_is_noticed_and_healthy_files_are_left_alone(turnout):
    for name, (needs, _) in LATE.items():
        turnout.add_dag(f"{needs}\ndag = DAG('{name}')", f"needs_{name}.py")
    for folder in ("package", "bare", "empty", "tree/deep"):
        (turnout.home / "dags" / folder).mkdir(parents=True)
    turnout.write("{}", "home/dags/conf/own.json", prelude="")
    healthy = """
        import importlib.metadata
        importlib.metadata.entry_points()
        note("healthy")
        dag = DAG("healthy", description=(HERE / "conf/own.json").read_text())
    """
    turnout.add_dag(healthy, "healthy.py")
    turnout.write("open(HERE / 'plugin.json').close()", "home/plugins/plugin.py")
    turnout.scheduler()
    wait_until(lambda: len(turnout.sql("SELECT path FROM turnout_dag_files")) == len(LATE) + 3)
    assert active(turnout) == {"healthy"}

    outside = LATE["outside"][1]
    for path in ["home/plugins/plugin.json", *(path for _, path in LATE.values() if path != outside)]:
        turnout.write("VALUE = 1", path, prelude="")
    wait_until(lambda: active(turnout) == {"healthy", *LATE} - {"outside"} and len(errors(turnout)) == 1)
    turnout.write("", outside, prelude="")
    wait_until(lambda: not errors(turnout))
    assert turnout.notes == ["healthy"]


def test_a_zip_file_runs_and_a_damaged_one_keeps_its_dags(turnout):
    text = """
from airflow.sdk import DAG, task
def work(dag):
    from team import late
    assert (late.WORD, dag.relative_fileloc) == ("packed", "team.zip/d.py")
with DAG("d"): task(work)()
"""
    files = {
        "d.py": text,
        "team/__init__.py": "",
        "team/late.py": "WORD = 'packed'",
        "team/dag.py": text,
        "tool.py": "1/0",
    }
    archive = pack(turnout.home / "dags/team.zip", files)
    pack(turnout.home / "dags/data.zip", {"rows.csv": ""})
    pack(turnout.home / "dags/old.zip", files)
    (turnout.home / "dags/.airflowignore").write_text("old.zip")
    assert [row["fileloc"] for row in turnout.rows("dags", "list")] == [f"{archive}/d.py"]
    assert errors(turnout) == {}
    turnout.scheduler()
    turnout.trigger()
    assert turnout.ended() == "success"

    archive.write_bytes(archive.read_bytes()[:100])
    assert "cannot be read as a zip file" in wait_until(lambda: errors(turnout).get(str(archive)))
    assert active(turnout) == {"d"}
    pack(archive, {"e.py": text.replace('"d"', '"e"')})
    wait_until(lambda: active(turnout) == {"e"} and not errors(turnout))


def test_a_teams_own_tests_load_a_zip_file(turnout, tmp_path):
    text = "from airflow.sdk import DAG\nfrom names import PREFIX\ndag = DAG(PREFIX + '{}')"
    archive = pack(
        tmp_path / "dags/team.zip", {"a.py": text.format("a"), "b.py": text.format("b"), "names.py": "PREFIX = 'x'"}
    )
    script = """
        from airflow.models import DagBag
        from airflow.utils.file import list_py_file_paths
        [path] = list_py_file_paths("dags")
        print(Path(path).resolve(), DagBag("dags").dag_ids, len(DagBag(collect_dags=False).process_file(path)))
    """
    assert turnout(turnout.write(script), program="python").stdout == f"{archive} ['xa', 'xb'] 2\n"


def test_a_zip_file_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(dag_archives, "MOST_UNPACKED_BYTES", 100)
    pack(tmp_path / "data.zip", {"rows.csv": "x" * 101})
    archive = pack(tmp_path / "team.zip", {"d.py": "airflow dag", "rows.csv": "x" * 100})
    assert dag_folder.find(tmp_path) == [archive]
    with pytest.raises(UserError, match=r"team\.zip unpacks to"):
        dag_folder.read(archive)


def test_a_refused_ignore_file_holds_up_only_its_folder(turnout):
    turnout.add_dag("dag = DAG('kept')", "team/kept.py")
    turnout("dags", "list")
    refused = [turnout.write("", f"home/{folder}/team/.airflowignore") for folder in ("dags", "plugins")]
    for each in refused:
        each.write_text("new.py", "utf-16")
    turnout.add_dag("dag = DAG('new')", "team/new.py")
    turnout.add_dag("dag = DAG('other')", "z/other.py")
    assert [row["dag_id"] for row in turnout.rows("dags", "list")] == ["kept", "other"]
    assert errors(turnout) == {str(each): f"{each} is not UTF-8 text. Save it as UTF-8." for each in refused}
    for each in refused:
        each.write_text("kept.py")
    assert [row["dag_id"] for row in turnout.rows("dags", "list")] == ["new", "other"]
    assert errors(turnout) == {}

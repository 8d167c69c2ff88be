"""A run keeps all its code, whatever is deployed while it goes on."""

import json
import re
import shutil
import zipfile
from contextlib import closing

import pytest
from git_server import Repository
from harness import wait_until
from served import Site, address_of

from turnout.operations.runs import explain
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.store.db.visibility import Visible

pytestmark = [pytest.mark.deployment, pytest.mark.slow]

DAG_FILE = """
    import json
    import early
    from airflow.configuration import conf
    from airflow.operators.bash import BashOperator

    CONFIG = json.loads((HERE / "conf/config.json").read_text())

    class Load(BashOperator):
        template_ext = (".sh", ".cql")

    def look(when):
        import dags.by_parent, late.package.module
        note(f"{when} VERSION {early.V} {CONFIG} {late.package.module.V} {dags.by_parent.V}")

    @task
    def during():
        gate("during")
        look("during")

    @task
    def after(dag):
        look("after")
        scripts = Path(conf.get("core", "dags_folder"), "sql")
        note(f"opened {(HERE / 'sql/q.sql').read_text()} {(scripts / 'q.sql').read_text()}")
        note(f"data {(HERE / 'data/rows.csv').read_text()} in {HERE.name}/{dag.relative_fileloc}")

    with DAG("d", template_searchpath=os.environ["TEST_SQL"]):
        during() >> after() >> Load(task_id="load", bash_command="load.cql")
"""


def deploy(site, version, rows="rows"):
    """As git-sync does: a link is moved to a new folder, and the old one is removed."""
    files = {
        "early.py": f"V = '{version}'",
        "by_parent.py": f"V = '{version}'",
        "late/package/__init__.py": "",
        "late/package/module.py": f"V = '{version}'",
        "conf/config.json": json.dumps(version),
        "sql/q.sql": version,
        "sql/load.cql": f"echo template {version} {{% include 'q.sql' %}} >> $TEST_SHARED/notes",
        "data/rows.csv": rows,
    }
    for name, text in files.items():
        site.write(text, f"{version}/dags/{name}", prelude="")
    site.write(DAG_FILE.replace("VERSION", version), f"{version}/dags/d.py")
    old = (link := site.folder / "current").resolve()
    (site.folder / "next").symlink_to(version)
    (site.folder / "next").replace(link)
    if old != link:
        shutil.rmtree(old)


def use_link(site):
    site.set("core", "dags_folder", site.folder / "current/dags")
    site.env |= {"PYTHONPATH": str(site.folder / "current"), "TEST_SQL": str(site.folder / "current/dags/sql")}


def seen(version, rows="rows"):
    five = " ".join([version] * 5)
    return [
        f"during {five}",
        f"after {five}",
        f"opened {version} {version}",
        f"data {rows} in dags/d.py",
        f"template {version} {version}",
    ]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_run_keeps_its_helpers_templates_and_configuration_and_the_next_gets_the_new_ones(turnout, restarts):
    use_link(turnout)
    deploy(turnout, "v1")
    scheduler = turnout.scheduler()
    turnout.trigger()
    turnout.reached("during")
    deploy(turnout, "v2", rows="newer")
    if restarts:
        scheduler.terminate()
        scheduler.wait()
    turnout.open()
    if restarts:
        wait_until(lambda: turnout.notes[1:])
        shutil.rmtree(turnout.home / "versions")
        turnout.scheduler()

    assert turnout.ended() == "success"
    assert turnout.notes[1:] == seen("v1", rows="newer")
    turnout.trigger("next")
    assert turnout.ended("next") == "success"
    assert turnout.notes[7:] == seen("v2", rows="newer")


@pytest.mark.cluster
def test_a_worker_needs_no_copy_of_the_dags_folder(turnout):
    use_link(turnout)
    deploy(turnout, "v1")
    turnout.scheduler()
    # The folder above the DAGs folder is on no path there.
    turnout.set("core", "dags_folder", turnout.folder / "elsewhere/dags")
    turnout.worker()
    use_link(turnout)
    turnout.trigger()
    turnout.reached("during")
    deploy(turnout, "v2", rows="newer")
    turnout.open()

    assert turnout.ended() == "success"
    assert turnout.notes[1:] == seen("v1")


def test_a_clearing_can_take_a_mended_template_and_why_says_what_changed(turnout, monkeypatch):
    turnout.write("exit 3", "home/dags/script.sh", prelude="")
    turnout.add_dag("""
        from airflow.operators.bash import BashOperator

        with DAG("d"):
            gated("holds")
            BashOperator(task_id="t", bash_command="{% include 'script.sh' %}")
    """)
    turnout.scheduler()
    turnout.trigger()
    wait_until(lambda: turnout.tasks().get("t") == "failed")
    turnout.write("echo mended", "home/dags/script.sh", prelude="")

    assert "keeps version 1 of the code, so nothing" in turnout("tasks", "clear", "d", "-t", "^t$", "-y").stderr
    wait_until(lambda: (turnout.tasks(column="try_number")["t"], turnout.tasks()["t"]) == (2, "failed"))
    assert "code changed" not in turnout("why", "d", "t").stdout
    turnout("tasks", "clear", "d", "-t", "^t$", "-y", "--run-on-latest-version")
    turnout.open()
    assert turnout.ended() == "success"
    sentence = "The code changed before try 3 of t, from version 1 to version 2: script.sh differs."
    assert sentence in turnout("why", "d", "t").stdout
    assert "code changed" not in turnout("why", "d", "holds").stdout

    monkeypatch.setenv("TURNOUT_HOME", str(turnout.home))
    with Database() as db, db.showing(Visible(frozenset("d"))):
        assert "version 2: files of its source differ." in str(explain.explain(db, runs.get(db, "d", "r"), "t"))


def test_tasks_write_beside_the_file_and_the_next_task_gets_what_was_written(turnout):
    for name in ("generated.sh", "by_shell.sh"):
        turnout.write("echo stale >> $TEST_SHARED/notes", f"home/dags/{name}", prelude="")
    turnout.add_dag("""
        from airflow.operators.bash import BashOperator

        @task
        def write(run_id):
            (HERE / "generated.sh").write_text(f"echo {run_id} $(cat {HERE}/state.json) >> $TEST_SHARED/notes")

        with DAG("d"):
            by_shell = BashOperator(task_id="shell", bash_command=f"echo {{{{ run_id }}}} > {HERE}/state.json ")
            last = write() >> by_shell >> BashOperator(task_id="run", bash_command="generated.sh")
            command = f"cd {HERE}; echo 'echo shell {{{{ run_id }}}} >> $TEST_SHARED/notes' > 'by_shell.sh'"
            last >>= BashOperator(task_id="make", bash_command=command)
            last >> BashOperator(task_id="use", bash_command="by_shell.sh")
    """)
    turnout.scheduler()
    for run_id in ("one", "two"):
        turnout.trigger(run_id)
        assert turnout.ended(run_id) == "success"

    assert turnout.notes == ["one one", "shell one", "two two", "shell two"]
    assert (turnout.home / "dags/state.json").read_text() == "two\n"


def test_what_a_try_writes_in_a_copy_reaches_the_folder_but_undoes_no_deploy(turnout):
    for name in ("state.json", "generated.sql", "deployed.sql", "inbox.csv"):
        turnout.write("old", f"home/dags/{name}", prelude="")
    turnout.add_dag("""
        @task
        def write():
            (HERE / "state.tmp").write_text("written")
            (HERE / "state.tmp").replace(HERE / "state.json")
            (HERE / "out").mkdir()
            for name in ("out/rows.csv", "new.csv", "generated.sql", "deployed.sql"):
                (HERE / name).write_text("written")
            (HERE / "inbox.csv").unlink()

        with DAG("d"):
            gated("holds") >> write() >> task(lambda: note((HERE / "generated.sql").read_text()), task_id="read")()
    """)
    turnout.set("turnout", "max_source_bytes", 5000)
    scheduler = turnout.scheduler()
    turnout.trigger()
    turnout.reached("holds")
    turnout.write("deployed", "home/dags/deployed.sql", prelude="")
    turnout.write("-" * 5000, "home/dags/large.sql", prelude="")
    wait_until(lambda: "Runs keep only their DAG files" in scheduler.out.read_text())
    turnout.open()

    assert (turnout.ended(), turnout.notes[-1]) == ("success", "written")
    names = "state.json", "out/rows.csv", "new.csv", "generated.sql", "deployed.sql"
    assert [(turnout.home / "dags" / name).read_text() for name in names] == ["written"] * 4 + ["deployed"]
    (log,) = turnout.home.glob("logs/**/task_id=write/*.log")
    assert "inbox.csv was removed only from this run's copy" in log.read_text()
    assert turnout.rows("dags", "list-sources")[0]["state"] == "too large"
    assert scheduler.out.read_text().count("Runs keep only their DAG files") == 1


def test_after_a_commit_a_run_finds_what_it_wrote_and_the_other_files_of_its_own_commit(turnout):
    source = turnout.write("""
        from airflow.operators.bash import BashOperator

        def shell(task_id, command):
            return BashOperator(task_id=task_id, bash_command=f"cd {HERE}; {command} ")

        with DAG("d"):
            write = shell("write", "echo written > rows.csv; sed -i s/stale/edited/ edited.sh")
            read = shell("read", "cat rows.csv seed.json ../include/q.sql >> $TEST_SHARED/notes")
            write >> gated("holds") >> read >> BashOperator(task_id="run", bash_command="edited.sh")
    """)
    repository, files = Repository(turnout.folder / "repository"), ["dags/seed.json", "include/q.sql"]
    code = {"dags/d.py": source.read_text(), "dags/edited.sh": "echo stale >> $TEST_SHARED/notes"}
    repository.commit(code | dict.fromkeys(files, "v1\n"))
    for key, value in {"repo_url": repository.path, "subdir": "dags", "refresh_interval": 0.2}.items():
        turnout.set("source_team", key, value)
    scheduler = turnout.scheduler()
    wait_until(lambda: turnout.sql("SELECT dag_id FROM turnout_dags"))
    turnout.trigger()
    turnout.reached("holds")
    commit = repository.commit(dict.fromkeys(files, "v2\n"))
    wait_until(lambda: commit in scheduler.out.read_text())
    turnout.open()

    assert turnout.ended() == "success"
    assert turnout.notes[1:] == ["written", "v1", "v1", "edited"]


def test_a_run_in_the_foreground_keeps_the_helpers_in_its_zip_file(turnout):
    def pack(version):
        source = "def look():\n gate('t')\n import late\n note(late.V)\nwith DAG('d'): task(look)() >> task(look)()"
        with zipfile.ZipFile(turnout.folder / "new.zip", "w") as packed:
            packed.write(turnout.write(source), "d.py")
            packed.writestr("late.py", f"V = {version!r}" + " " * len(version))
        (turnout.home / "dags").mkdir(parents=True, exist_ok=True)
        (turnout.folder / "new.zip").replace(turnout.home / "dags/team.zip")

    pack("v1")
    process = turnout.start("dags", "test", "d")
    turnout.reached("t")
    pack("version 2")
    turnout.open()

    assert process.wait() == 0, process.out.read_text()
    assert turnout.notes == ["t", "v1", "t", "v1"]


def test_child_processes_import_the_dag_file_by_a_name_that_outlasts_a_move(turnout):
    source = """
        import multiprocessing, pickle, subprocess
        from concurrent.futures import ProcessPoolExecutor
        from dataclasses import dataclass

        @dataclass
        class Order:
            size: int

        def doubled(order):
            return Order(2 * order.size)

        @task
        def make():
            order = Order(1)
            for method in ("spawn", "forkserver"):
                with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
                    order = pool.submit(doubled, order).result()
            # As the workers of joblib do, it imports nothing but what the pickle names.
            child = "import pickle, sys; f, x = pickle.load(sys.stdin.buffer); pickle.dump(f(x), sys.stdout.buffer)"
            sent = pickle.dumps((doubled, order))
            return pickle.loads(subprocess.check_output([sys.executable, "-c", child], input=sent))

        with DAG("d"):
            task(lambda order: note(f"{__name__} {order}"), task_id="use")(make())
    """
    turnout.write(source, "one/team/my-dag.py")
    turnout.set("core", "dags_folder", turnout.folder / "one")
    turnout("dags", "test", "d")
    turnout.set("core", "dags_folder", (turnout.folder / "one").rename(turnout.folder / "two"))
    turnout("dags", "reserialize")
    turnout("tasks", "clear", "d", "-t", "use", "-y")
    turnout.scheduler()

    first, second = wait_until(lambda: turnout.notes[1:] and turnout.notes)
    assert first == second
    assert first.endswith("Order(size=8)")


def test_each_try_shows_its_commit_and_its_code(tmp_path):
    source = (
        "import lib\nfrom airflow.sdk import DAG, task\nwith DAG('d'): task(lambda: 1 / lib.N, task_id='t')()  # {}"
    )
    repository = Repository(tmp_path / "repository")
    commits = [repository.commit({"d.py": source.format("first_text"), "lib.py": "N = 0"})]
    with closing(Site(tmp_path)) as site:
        site.set("source_team", "repo_url", repository.path)
        site.set("source_team", "refresh_interval", 0.2)
        site.server = site.start("standalone", "--port", 0)
        site.address = address_of(site.server)
        site.passwords, site.token = {}, site.new_token
        http = site.client("Admin")
        wait_until(lambda: site.sql("SELECT dag_id FROM turnout_dags"))
        site.trigger()
        assert site.ended() == "failed"
        commits.append(repository.commit({"d.py": source.format("second_text"), "lib.py": "N = 1"}))
        wait_until(lambda: commits[1] in http.get("/dags/d/code").text)
        site("tasks", "clear", "d", "-y")
        site.succeeded(1)

        tries = http.get("/api/v2/dags/d/dagRuns/r/taskInstances/t/tries").json()["task_instances"]
        assert [each["dag_version"]["bundle_version"] for each in tries] == commits
        first, second = (each["dag_version"]["version_number"] for each in tries)
        move = f"version {first} (commit {commits[0][:10]}) to version {second} (commit {commits[1][:10]})"
        page = http.get("/dags/d/runs/r/tasks/t?attempt=1").text
        assert f"{move}: d.py and lib.py differ." in page
        earlier = http.get(re.search(rf'href="([^"]+)">Version {first}<', page)[1]).text
        assert all(each in earlier for each in ("first_text", commits[0], "try 1 of t", "try 2 of t"))
        assert "second_text" in http.get("/dags/d/runs/r/code").text
        assert http.get("/dags/d/runs/r/code?version=999").status_code == 404

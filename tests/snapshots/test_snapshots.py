"""What a snapshot holds, how it is stored, and when it goes."""

import fcntl
import os
import random
import re
import shutil
import time
from pathlib import Path

import pytest
from msgspec.structs import replace
from sqlalchemy import func, select

from turnout import dag_folder, dag_sources, settings, written_files
from turnout.control import create_run
from turnout.control.run_request import RunRequest
from turnout.core import reasons
from turnout.core.events import Change
from turnout.core.graph import Graph
from turnout.core.states import TaskKey, TaskState
from turnout.operations.dags import health, lookup, sources
from turnout.operations.workspace import Workspace
from turnout.parsing import sync
from turnout.snapshots import copies, pins
from turnout.store import changes, cleanup, snapshots, tables, versions
from turnout.store.cleanup import HistoryKind
from turnout.store.db.database import Database


@pytest.fixture
def root():
    (folder := settings.made_home() / "dags").mkdir(exist_ok=True)
    return folder


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode() if isinstance(text, str) else text)


def take(*inputs):
    return pins.take(dag_sources.default(), lambda: map(str, inputs)).snapshot


def test_code_is_told_from_data_and_secrets_and_installed_things_are_left_out(root, monkeypatch):
    code = ["d.py", "sql/Q.SQL", "dbt/dbt_project.yml", "dbt/models/target/m.sql", "read.json", ".airflowignore"]
    code += ["no\N{NO-BREAK SPACE}break.sql"]
    data = ["rows.csv", "dbt/target/run/m.sql"]
    never = [".env", ".git/x.py", "env/pyvenv.cfg", "env/lib/x.py", "__pycache__/d.py", "out/x.sql", "a.log"]
    write(root, dict.fromkeys(code + data + never, "x"))
    (root / "sql/up").symlink_to("..")
    (root / "circle").symlink_to("circle")
    (root / "dangling.py").symlink_to("gone")
    os.mkfifo(root / "pipe.py")
    monkeypatch.setenv("AIRFLOW__TURNOUT__UNVERSIONED", "out/, *.tmp")

    assert sorted(take(root / "read.json").files) == sorted(code)
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", "CeleryExecutor")
    snapshot = take(root / "read.json")
    assert (sorted(snapshot.code), sorted(snapshot.files)) == (sorted(code), sorted(code + data))


def test_a_source_that_is_the_home_holds_none_of_our_files(monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__DAGS_FOLDER", str(home := settings.made_home()))
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", "CeleryExecutor")
    write(home, {"d.py": "", "fernet.key": "", "airflow.cfg": "", "logs/out.txt": ""})
    Database().close()

    assert list(take().files) == list(take().files) == ["d.py"]


def test_past_the_limit_data_is_left_out_and_then_nothing_is_kept(root, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", "CeleryExecutor")
    monkeypatch.setenv("AIRFLOW__TURNOUT__MAX_SOURCE_BYTES", "100")
    write(root, {"d.py": "#" * 50, "small.csv": "x" * 40, "large.csv": "x" * 45})
    with Database() as db, Workspace() as workspace:

        def shown():
            (details,) = sources.describe(workspace)
            assert [each.message for each in health.find_problems(db)] == list(filter(None, [details.error]))
            return details.state, details.error

        assert sorted(take().files) == ["d.py", "small.csv"]
        assert re.match("Workers will lack data files .* large.csv did not fit", shown()[1])
        write(root, {"large.sql": "x" * 60})
        assert take() is None
        assert shown()[0] == "too large"
        assert "110 bytes, and the limit is 100. The largest is large.sql" in shown()[1]
        with pytest.warns(match="Runs keep only their DAG files"):
            pins.pin(dag_folder.read(root / "d.py"))
        for name in ("large.sql", "large.csv"):
            (root / name).unlink()
        assert shown() == ("ok", None)


def test_data_that_keeps_changing_is_copied_only_for_a_run_and_stops_no_import(root, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", "CeleryExecutor")
    write(root, {"d.py": "from airflow.sdk import DAG\ndag = DAG('d')"})
    with Workspace() as workspace:
        for number in range(3):
            write(root, {"rows.csv": str(number)})
            sync.note_snapshot(workspace.db, dag_sources.default())
        lookup.refresh(workspace)
        assert len(os.listdir(settings.home() / "versions")) == 1
        assert (copies.files_of(pins.pin(dag_folder.read(root / "d.py")).snapshot) / "rows.csv").read_text() == "2"
        lookup.refresh(workspace, everything=True)
        assert not health.load_errors(workspace.db)


def placed(file):
    return Path(pins.place(file, dag_sources.default(), None).root)


def test_a_copy_has_the_new_data_and_none_of_the_new_code(root):
    write(root, {"d.py": "", "models/old.sql": "", "gone/q.sql": ""})
    file = pins.pin(dag_folder.read(root / "d.py"))
    (root / "models/old.sql").rename(root / "models/new.sql")
    shutil.rmtree(root / "gone")
    data = ["models/rows.csv", "both/deep/rows.csv", "by_task.sql"]
    write(root, dict.fromkeys([*data, "models/area/deep/new.sql", "both/deep/new.yml", "new.py"], ""))
    written_files.add("dags-folder", "by_task.sql")

    for copy in (placed(file), placed(file)):
        found = [str(each.relative_to(copy)) for each in copy.rglob("*.*")]
        assert sorted(found) == sorted(["d.py", "models/old.sql", "gone/q.sql", *data])
        assert not (copy / "models/area").exists()


def test_a_worker_that_lacks_a_source_gives_it_none_of_its_own_dags_folder(root, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", "CeleryExecutor")
    monkeypatch.setenv("AIRFLOW__SOURCE_TEAM__PATH", str(team := tmp_path / "team"))
    write(team, {"d.py": "", "rows.csv": "the team's"})
    write(root, {"rows.csv": "another team's"})
    file = pins.pin(dag_folder.read(team / "d.py"))
    shutil.rmtree(team)

    assert (placed(file).name, (placed(file) / "rows.csv").read_text()) == ("team", "the team's")


@pytest.mark.parametrize("seed", range(2))
def test_each_snapshot_comes_back_whole_and_each_content_is_stored_once(root, each_database, seed):
    rng, taken, files = random.Random(seed), {}, {"d.py": b""}
    with Database() as db:
        for _ in range(6):
            for _ in range(3):
                files[rng.choice(["a.sh", "é x/b.sql", "c/d/e.py", "f.yml"])] = rng.choice(
                    [b"", b"\xff\0", rng.randbytes(9)]
                )
            write(root, files)
            (root / "d.py").chmod(mode := rng.choice([0o644, 0o755]))
            with db.transaction():
                snapshots.save(db, digest := take().digest)
            taken[digest] = dict(files), mode
        shutil.rmtree(settings.home() / "versions")

        for digest, (files, mode) in taken.items():
            snapshots.make_copy(db, digest)
            folder = copies.files_of(digest)
            assert {str(each.relative_to(folder)): each.read_bytes() for each in folder.rglob("*.*")} == files
            assert (folder / "d.py").stat().st_mode & 0o777 == mode
        contents = {content for files, _ in taken.values() for content in files.values()}
        assert db.execute(select(func.count()).select_from(tables.file_contents)).scalar() == len(contents)


def test_db_clean_drops_the_code_that_no_try_ran(root, each_database):
    with Database() as db:
        ids = []
        for text in ("unused", "of an earlier try", "of a run", "latest"):
            write(root, {"d.py": "", "q.sql": text})
            snapshots.set_latest(db, take())
            with db.transaction():
                ids.append(versions.save(db, Graph(dag_id="d", tasks=()), pins.pin(dag_folder.read(root / "d.py"))).id)
        with db.transaction():
            run = create_run.create(db, versions.load(db, ids[2]), RunRequest(), "scheduler")
            started = Change(TaskKey("t"), 1, TaskState.RUNNING, reasons.Started(), 0)
            db.execute(changes.INSERT, changes.to_row(replace(run, version_id=ids[1]), started))

        counted = cleanup.count(db, time.time(), list(HistoryKind))
        assert cleanup.clean(db, time.time(), list(HistoryKind), 2) == counted
        assert (counted[HistoryKind.VERSIONS], counted[HistoryKind.SNAPSHOTS], counted[HistoryKind.FILES]) == (2, 1, 1)
        shutil.rmtree(settings.home() / "versions")
        snapshots.make_copy(db, digest := versions.file_of(db, ids[1]).snapshot)
        assert (copies.files_of(digest) / "q.sql").read_text() == "of an earlier try"


def test_old_copies_are_removed_unless_a_process_has_them(root):
    folders = []
    for number in range(8):
        write(root, {"d.py": str(number)})
        os.utime(folder := copies.files_of(take().digest).parent, (number, number))
        folders.append(folder)
        if number == 1:
            fcntl.flock(held := os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)

    assert [number for number, folder in enumerate(folders) if folder.exists()] == [1, 4, 5, 6, 7]
    os.close(held)

import copy
import pickle
import subprocess
import sys

import pytest
from airflow.io import attach, get_fs, has_fs
from airflow.sdk import Asset, ObjectStoragePath
from fsspec.implementations.memory import MemoryFileSystem


def test_parts_of_a_path_need_no_connection():
    path = ObjectStoragePath("s3://missing@lake/raw") / "a b#1?.csv"
    assert (path.conn_id, path.bucket, path.key, path.namespace) == ("missing", "lake", "raw/a b#1?.csv", "s3://lake")
    assert str(path.with_suffix(".json").parent) == Asset(uri=path.parent).uri == "s3://missing@lake/raw"
    assert path == ObjectStoragePath("s3://lake/raw", "a b#1?.csv", conn_id="missing") == ObjectStoragePath(path)
    assert path == pickle.loads(pickle.dumps(path)) == copy.deepcopy(path)
    assert path != ObjectStoragePath("s3://lake/raw/a b#1?.csv")
    assert path.is_relative_to(path.parent) and str(path.relative_to(path.parent)) == "a b#1?.csv"


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_local_files(tmp_path, scheme):
    folder = ObjectStoragePath(f"{scheme}{tmp_path}") / "in"
    folder.mkdir()
    with (folder / "a.txt").open("w") as file:
        file.write("one\ntwo\n")
    [found] = folder.glob("*.txt")
    assert (found.stat().st_size, found.stat()["size"], found.size()) == (8, 8, 8)
    assert found.stat().st_mtime == (tmp_path / "in/a.txt").stat().st_mtime
    assert found.read_block(0, 1, b"\n") == b"one\n" and found.samefile(folder / "a.txt")
    with pytest.raises(IsADirectoryError, match="recursive=True"):
        folder.copy(tmp_path / "out")
    folder.copy(tmp_path / "out", recursive=True)
    found.rename(folder / "b.txt").move_into(tmp_path / "out")
    assert sorted(str(each.relative_to(tmp_path)) for each in tmp_path.rglob("*.txt")) == ["out/a.txt", "out/b.txt"]


def test_an_attached_file_system_serves_its_connection(tmp_path):
    store = attach("s3", conn_id="pretend", fs=MemoryFileSystem())
    path = ObjectStoragePath("s3://pretend@attached/note")
    path.write_text("kept")
    assert store.fs.cat("attached/note") == b"kept" and path.fs is store.fs
    assert has_fs("s3") and not has_fs("gopher")
    with pytest.raises(ValueError, match="gopher:// and the connection hole"):
        get_fs("gopher", "hole")


def test_without_the_extra_the_error_names_it():
    script = "import sys; sys.modules['upath'] = None; from airflow.sdk import *; ObjectStoragePath('/tmp')"
    assert (
        "pip install 'turnout[io]'"
        in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.decode()
    )


@pytest.mark.slow
def test_s3_through_a_connection(turnout, s3):
    # Only the connection leads to the server.
    turnout.env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:1"
    turnout.write("local", "local.txt", prelude="")
    run = turnout.run("""
        from airflow.io.path import ObjectStoragePath
        from airflow.providers.common.io.operators.file_transfer import FileTransferOperator
        from airflow.sdk import Asset

        LAKE = ObjectStoragePath("s3://aws_default@paths/")

        @task(outlets=[Asset(uri=LAKE / "raw")])
        def write(path):
            LAKE.mkdir()
            path.write_text("remote")
            return path

        @task
        def read(path):
            path.parent.copy("memory://other", recursive=True)
            path.parent.move(HERE / "moved", recursive=True)
            return {
                "path": str(path),
                "left": [each.key for each in LAKE.rglob("*.txt")],
                "size": (LAKE / "up.txt").stat().st_size,
                "modified": abs((LAKE / "up.txt").stat().st_mtime - time.time()) < 3600,
                "streamed": ObjectStoragePath("memory://other/raw/write.txt").read_text(),
            }

        with DAG("paths"):
            written = write(LAKE / "raw/{{ task.task_id }}.txt")
            up = FileTransferOperator(
                task_id="up", src=f"file://{HERE}/local.txt", dst="s3://paths/up.txt", dest_conn_id="aws_default"
            )
            down = FileTransferOperator(task_id="down", src=written, dst=f"file://{HERE}/down.txt")
            written >> [up, down] >> read(written)
    """)
    assert run.values["read"] == {
        "path": "s3://aws_default@paths/raw/write.txt",
        "left": ["up.txt"],
        "size": 5,
        "modified": True,
        "streamed": "remote",
    }, run.logs
    assert (turnout.folder / "down.txt").read_text() == (turnout.folder / "moved/write.txt").read_text() == "remote"

"""A library, or Turnout, is upgraded under a live scheduler."""

import os
import shutil
import sys
import time
from contextlib import closing

import pytest
from harness import wait_until
from team_environment import TeamEnvironment

from turnout import dag_sources
from turnout.core.records import DagFile
from turnout.interpreters.installed import InstalledPackages
from turnout.processes import fork_server
from turnout.processes.dag_processes import DagProcessPool
from turnout.processes.loop import Loop
from turnout.runner.upgrade_guard import LibraryChanged, UpgradeGuard

DAG = """
    import shared

    def versions():
        import shared.late
        note(f"{shared.VERSION} and {shared.late.VERSION}")

    with DAG("d"):
        @task(retries=1, retry_delay=0)
        def during():
            gate("upgrade")
            versions()

        @task
        def whole():
            gate("end")
            import wave
            note(f"only {shared.VERSION}")

        during() >> task(versions)(), whole()
"""


def release(team, version):
    team.install("shared", version, dict.fromkeys(["shared/__init__.py", "shared/late.py"], f"VERSION = {version}"))


@pytest.mark.deployment
@pytest.mark.slow
def test_no_task_mixes_two_releases_and_a_failing_file_is_imported_again(turnout):
    release(team := TeamEnvironment(turnout.folder / "team"), 1)
    turnout.set("turnout", "python", team.python)
    turnout.add_dag(DAG)
    turnout.add_dag("import added\ndag = DAG('waiting')", "waiting.py")
    turnout.scheduler()
    turnout.trigger()
    turnout.reached("upgrade"), turnout.reached("end")

    release(team, 2)
    team.install("added", 1, {"added.py": ""})
    turnout.open("upgrade")
    wait_until(lambda: turnout.tasks()["versions"] == "success")
    turnout.open()

    assert turnout.ended() == "success"
    assert [each for each in turnout.notes if " " in each] == ["2 and 2", "2 and 2", "only 1"]
    first_try = next(turnout.home.glob("logs/**/task_id=during/try=1.log")).read_text()
    assert "shared.late cannot be imported, since the installed packages have changed" in first_try
    wait_until(lambda: turnout.sql("select 1 from turnout_dags where dag_id = 'waiting'"))

    shutil.rmtree(team.folder)
    turnout.set("turnout", "python", "")
    turnout.trigger("without")

    assert turnout.ended("without") == "failed"
    assert f"{team.python}: there is no such file" in turnout.tasks("without", column="reason")["whole"]


def test_only_an_installer_changes_the_installed_packages(tmp_path):
    release(team := TeamEnvironment(tmp_path), 1)
    installed = InstalledPackages([str(team.packages)])

    (team.packages / "__pycache__").mkdir()
    os.utime(team.packages, (1, 1))
    assert not installed.have_changed()

    release(team, 1)
    assert installed.have_changed()


def linked_elsewhere(file, folder):
    """As uv does when it installs the same release into another venv. Returns the file's new ctime."""
    (folder / "link").hardlink_to(file)
    (folder / "link").unlink()
    return file.stat().st_ctime_ns


def test_a_process_may_import_what_is_new_until_something_that_it_has_loaded_is_gone(tmp_path, monkeypatch):
    release(team := TeamEnvironment(tmp_path / "blue"), 1)
    release(TeamEnvironment(tmp_path / "green"), 2)
    (link := tmp_path / "current").symlink_to("blue")
    packages = link / team.packages.relative_to(team.folder)
    monkeypatch.syspath_prepend(packages)
    monkeypatch.setattr(sys, "meta_path", [UpgradeGuard([str(packages)]), *sys.meta_path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    guarded_from = time.time_ns()
    try:
        import shared

        # Files are stamped by a clock that lags, so the link is made until it counts as later than the guard.
        wait_until(lambda: linked_elsewhere(team.packages / "shared/__init__.py", tmp_path) > guarded_from)
        team.install("added", 1, {"added.py": ""})
        import added  # noqa: F401

        link.unlink()
        link.symlink_to("green")
        with pytest.raises(LibraryChanged, match="still has the old shared"):
            import shared.late  # noqa: F401
    finally:
        for name in ("shared", "added"):
            sys.modules.pop(name, None)


def test_a_runtime_of_another_protocol_is_refused_with_the_cure(tmp_path, monkeypatch):
    monkeypatch.setattr(fork_server, "PROTOCOL", 0)
    with closing(Loop()) as loop, closing(DagProcessPool(loop, dag_sources.configured(), lambda _: None, None)) as pool:
        process = pool.get(DagFile(str(tmp_path / "dag.py"), "", str(tmp_path)))
        while not process.loaded:
            loop.wait()

    assert "Turnout has been upgraded" in process.loaded.error
    assert "Restart" in process.loaded.error

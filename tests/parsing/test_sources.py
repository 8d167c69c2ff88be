"""Several sources, folders and git repositories, behind one scheduler."""

import json
import re
import sys

import httpx
import pytest
from git_server import Repository
from harness import wait_until
from served import address_of
from team_environment import TeamEnvironment

from turnout import dag_sources
from turnout.core.errors import UserError

pytestmark = pytest.mark.deployment

LOCAL = "airflow.dag_processing.bundles.local.LocalDagBundle"
GIT = "airflow.providers.git.bundles.git.GitDagBundle"


def bundles(*entries):
    return json.dumps([{"name": name, "classpath": classpath, "kwargs": kwargs} for name, classpath, kwargs in entries])


def dag_text(dag_id):
    return f"""
import os
from airflow.sdk import DAG, task
import common

def note(text):
    print(text, file=open(os.environ["TEST_SHARED"] + "/notes", "a"), flush=True)

note("imported {dag_id}")
with DAG("{dag_id}", description=common.TEAM):
    @task
    def t(dag, ti):
        note(f"{{common.TEAM}} {{dag.relative_fileloc}} {{ti.bundle_instance.version}}")
    t()
"""


def active(turnout):
    return dict(turnout.sql("SELECT dag_id, source FROM turnout_dags WHERE is_active"))


def state(turnout, name):
    rows = turnout.sql("SELECT commit_id, error FROM turnout_source_states WHERE name = :name", name=name)
    return rows[0] if rows else (None, None)


def test_sections_variables_and_bundles_make_one_list(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/airflow.cfg").write_text(
        "[source.data-eng]\nrepo_url = https://example.invalid/a.git\nsubdir = ./dags/\n"
        "[source.old]\npython = /opt/old/bin/python\n"
    )
    listed = bundles(("old", LOCAL, {"path": "/srv/old", "view_url_template": "x"}))
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", listed)
    monkeypatch.setenv("AIRFLOW__SOURCE_DATA_ENG__TRACKING_REF", "v1")
    monkeypatch.setenv("AIRFLOW__SOURCE_ML__PATH", "/srv/ml")

    old, data, ml = dag_sources.configured()
    assert (old.name, str(old.root), old.interpreter) == ("old", "/srv/old", "/opt/old/bin/python")
    assert "view_url_template" in old.warnings[0]
    assert (data.git.ref, data.root) == ("v1", tmp_path / "home/sources/data-eng/current/dags")
    assert (ml.name, ml.interpreter) == ("ml", sys.executable)
    assert dag_sources.containing("/srv/ml/a/b.py") == ml


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ("[{", "not valid JSON"),
        ('{"name": "a"}', "must be a list of objects"),
        (bundles(("a", "airflow.providers.amazon.aws.bundles.s3.S3DagBundle", {})), "Turnout has only"),
        (bundles(("a", LOCAL, {"path": "/a"}), ("a", LOCAL, {"path": "/b"})), "Two sources are named a"),
        (bundles(("a", LOCAL, {"path": "/a"}), ("b", LOCAL, {"path": "/a/b"})), r"b \(/a/b\) is within that of a"),
        (bundles(("../a", GIT, {"repo_url": "/r"})), "cannot be a source's name"),
        (bundles(("a", GIT, {"repo_url": "/r", "subdir": "x/../../y"})), "within the repository"),
        (bundles(("a", GIT, {"repo_url": "/r", "subdir": "/etc"})), "within the repository"),
        (bundles(("a", GIT, {"repo_url": "--help"})), "starts with a dash"),
        (bundles(("a", GIT, {"repo_url": "/r", "tracking_ref": "-x"})), "a branch, a tag or a commit"),
        (bundles(("a", GIT, {"repo_url": "/r", "trackng_ref": "x"})), "tracking_ref"),
        (bundles(("a", GIT, {"repo_url": "/r", "refresh_interval": "soon"})), "a number of seconds"),
    ],
)
def test_bad_settings_are_named(monkeypatch, listed, message):
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", listed)
    with pytest.raises(UserError, match=message):
        dag_sources.configured()


def test_a_scheduler_follows_each_source_whatever_happens_to_the_others(turnout, tmp_path):
    turnout.write(dag_text("a"), "home/dags/a.py", prelude="")
    turnout.write("TEAM = 'folder'", "home/dags/common.py", prelude="")
    repository = Repository(tmp_path / "repository")
    first = repository.commit({"dags/b.py": dag_text("b"), "dags/common.py": "TEAM = 'git'"})
    turnout.write(dag_text("unfit"), "unfit/c.py", prelude="")
    for name, values in {
        "team": {"repo_url": repository.path, "subdir": "dags", "refresh_interval": 0.3},
        "lost": {"repo_url": tmp_path / "nowhere"},
        "unfit": {"path": tmp_path / "unfit", "python": tmp_path / "no-python"},
    }.items():
        for key, value in values.items():
            turnout.set(f"source_{name}", key, value)
    scheduler = turnout.start("standalone", "--port", 0)
    address = address_of(scheduler)
    wait_until(lambda: active(turnout) == {"a": "dags-folder", "b": "team"})

    second = repository.commit({"dags/again.py": dag_text("a")})
    wait_until(lambda: "already used" in scheduler.out.read_text())
    assert turnout.notes.count("imported b") == 1
    errors = {
        row["bundle_name"]: row["error"]
        for row in json.loads(turnout("dags", "list-import-errors", "-o", "json", exits=1).stdout)
    }
    assert "again.py: the DAG id 'a' of the source team is already used in" in errors["team"]
    assert "a.py of the source dags-folder" in errors["team"]
    assert "cannot be fetched" in errors["lost"]
    assert "no-python" in errors["unfit"]

    hidden = repository.path.rename(tmp_path / "hidden")
    wait_until(lambda: state(turnout, "team")[1])
    for dag_id in "ab":
        turnout.trigger("r", dag_id)
    assert [turnout.ended("r", dag_id) for dag_id in "ab"] == ["success"] * 2
    assert {"folder a.py None", f"git b.py {second}"} <= set(turnout.notes)
    assert (
        f"b: The source team cannot be fetched, and stays at the commit {second[:12]}"
        in turnout("jobs", "check").stderr
    )
    [row] = turnout.rows("dags", "list", "-B", "team")
    assert (row["dag_id"], row["bundle_name"], row["bundle_version"]) == ("b", "team", second)

    login = {"username": "admin", "password": re.search(r"password (\w+)", scheduler.out.read_text())[1]}
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as http:
        http.headers["Authorization"] = f"Bearer {http.post('/auth/token', json=login).json()['access_token']}"
        assert "source: 3" in http.get("/api/v2/monitor/health").json()["dags"]["problems"]
        assert all("The source team cannot be fetched" in http.get(page).text for page in ("/", "/dags/b"))
        assert http.get("/api/v2/importErrors?bundle_name=lost").json()["total_entries"] == 1
        assert [dag["dag_id"] for dag in http.get("/api/v2/dags?bundle_name=team").json()["dags"]] == ["b"]
        assert http.get("/api/v2/dags/b/dagRuns/r").json()["bundle_version"] == second

    hidden.rename(repository.path)
    repository.git("reset", "--hard", first)
    wait_until(lambda: state(turnout, "team") == (first, None))
    assert scheduler.out.read_text().count("The source team cannot be fetched") == 1
    states = {row["name"]: row["state"] for row in turnout.rows("dags", "list-sources")}
    assert states == {"dags-folder": "ok", "team": "ok", "lost": "failing", "unfit": "failing"}

    scheduler.terminate()
    scheduler.wait()
    turnout.env = {name: value for name, value in turnout.env.items() if "__SOURCE_" not in name}
    turnout("dags", "list-import-errors")
    assert (active(turnout), turnout.runs("b")) == ({"a": "dags-folder"}, {"r": "success"})


def test_two_teams_with_conflicting_libraries_share_a_scheduler(turnout, tmp_path):
    for team, version in [("old", "1.0"), ("new", "2.0")]:
        environment = TeamEnvironment(tmp_path / f"{team}-venv")
        environment.install("library", version, {"library/__init__.py": f"VERSION = {version!r}"})
        turnout.write(dag_text(team), f"{team}/d.py", prelude="")
        turnout.write(f"import library\nTEAM = '{team} ' + library.VERSION", f"{team}/common.py", prelude="")
        turnout.set(f"source_{team}", "path", tmp_path / team)
        turnout.set(f"source_{team}", "python", environment.folder)
    turnout.scheduler()
    wait_until(lambda: active(turnout) == {"old": "old", "new": "new"})
    for team in ("old", "new"):
        turnout.trigger("r", team)
    assert [turnout.ended("r", team) for team in ("old", "new")] == ["success"] * 2
    assert {"old 1.0 d.py None", "new 2.0 d.py None"} <= set(turnout.notes)

    (tmp_path / "old").rename(tmp_path / "unmounted")
    assert "has no folder" in wait_until(lambda: state(turnout, "old")[1])
    assert active(turnout) == {"old": "old", "new": "new"}
    (tmp_path / "unmounted").rename(tmp_path / "old")
    wait_until(lambda: not state(turnout, "old")[1])


def test_a_factory_that_resolves_its_own_path_follows_each_commit(turnout, tmp_path):
    factory = """
from pathlib import Path
from airflow.sdk import DAG
for file in (Path(__file__).resolve().parents[1] / "include").glob("*.yaml"):
    globals()[file.stem] = DAG(file.read_text())
"""
    repository = Repository(tmp_path / "repository")
    repository.commit({"dags/factory.py": factory, "include/a.yaml": "one"})
    kwargs = {"repo_url": str(repository.path), "subdir": "dags", "refresh_interval": 0.1}
    turnout.set("dag_processor", "dag_bundle_config_list", bundles(("team", GIT, kwargs)))
    scheduler = turnout.scheduler()
    wait_until(lambda: active(turnout) == {"one": "team"})
    repository.commit({"include/a.yaml": "two"})
    wait_until(lambda: active(turnout) == {"two": "team"})
    repository.commit({"include/b.yaml": "three"})
    wait_until(lambda: active(turnout) == {"two": "team", "three": "team"})
    assert "Traceback" not in scheduler.err.read_text()


def test_commands_fetch_when_no_scheduler_does(turnout, tmp_path):
    repository = Repository(tmp_path / "repository")
    repository.commit({"b.py": dag_text("b"), "common.py": "TEAM = 'one'"})
    listed = bundles(("team", GIT, {"repo_url": str(repository.path), "tracking_ref": "main"}))
    turnout.set("dag_processor", "dag_bundle_config_list", listed)
    assert "Checked b" in turnout("check").stdout
    assert [row["dag_id"] for row in turnout.rows("dags", "list")] == ["b"]
    commit = repository.commit({"common.py": "TEAM = 'two'"})
    turnout("dags", "test", "b")
    assert f"two b.py {commit}" in turnout.notes
    assert "no source 'tem'" in turnout("dags", "reserialize", "-B", "tem", exits=1).stderr


@pytest.mark.slow
@pytest.mark.cluster
def test_a_second_scheduler_that_cannot_fetch_runs_the_stored_commit_and_later_takes_over(turnout, tmp_path):
    repository = Repository(tmp_path / "repository")
    first = repository.commit({"b.py": dag_text("b"), "common.py": "TEAM = 'one'"})
    turnout.set("source_team", "repo_url", repository.path)
    turnout.set("source_team", "refresh_interval", 0.3)
    one = turnout.scheduler()
    turnout.worker()
    wait_until(lambda: active(turnout) == {"b": "team"})

    # Another machine, which cannot reach the repository yet.
    turnout.env["TURNOUT_HOME"] = str(tmp_path / "second")
    turnout.set("source_team", "repo_url", mirror := tmp_path / "mirror")
    two = turnout.scheduler()
    wait_until(lambda: "cannot be fetched" in two.out.read_text())
    assert (active(turnout), state(turnout, "team")) == ({"b": "team"}, (first, None))
    turnout.env["TURNOUT_HOME"] = str(tmp_path / "laptop")
    turnout.set("source_team", "repo_url", repository.path)
    turnout("tasks", "test", "b", "t")
    assert turnout.notes.count(f"one b.py {first}") == 1

    one.terminate()
    one.wait()
    turnout.trigger("r", "b")
    assert turnout.ended("r", "b") == "success"
    assert turnout.notes.count(f"one b.py {first}") == 2

    second = repository.commit({"common.py": "TEAM = 'two'"})
    mirror.symlink_to(repository.path)
    wait_until(lambda: turnout.sql("SELECT path FROM turnout_dags WHERE is_active AND path LIKE '%/second/%'"))
    turnout.trigger("s", "b")
    assert turnout.ended("s", "b") == "success"
    assert f"two b.py {second}" in turnout.notes
    assert not (tmp_path / "one/sources").exists()

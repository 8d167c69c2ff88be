"""Fetching a source from a real git repository."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from git_server import Repository, serving
from harness import wait_until

from turnout import dag_sources
from turnout.core.errors import UserError
from turnout.parsing.git import checkouts
from turnout.parsing.git.program import Git
from turnout.parsing.refresher import SourceRefresher
from turnout.processes.loop import Loop
from turnout.secrets.connections import ConnectionRecord
from turnout.store import connections, source_states
from turnout.store.db.database import Database

TOKEN = "t0ken/with@odd%signs $HOME"


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")


@pytest.fixture
def source_with(monkeypatch):
    def configure(**kwargs):
        bundle = {"name": "team", "classpath": "airflow.providers.git.bundles.git.GitDagBundle", "kwargs": kwargs}
        monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", json.dumps([bundle], default=str))
        return dag_sources.named("team")

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return configure


def fetched(source, seconds=60):
    checkouts.update(Git(seconds), source, source.git)
    return source.commit()


def test_branches_tags_commits_and_force_pushes(repository, source_with):
    first = repository.commit({"dags/same.py": "same", "dags/d.py": "1"})
    repository.git("tag", "--annotate", "--message=one", "v1")
    second = repository.commit({"dags/d.py": "2"})
    for ref, commit in [(first[:8], first), ("main", second), ("v1", first), (None, second), (first, first)]:
        assert fetched(source_with(repo_url=repository.path, tracking_ref=ref, subdir="dags")) == commit

    source = source_with(repo_url=repository.path, tracking_ref="main", subdir="dags")
    times = {path.name: path.stat().st_mtime_ns for path in source.root.iterdir()}
    previous = source.root.resolve()
    repository.git("reset", "--hard", first)
    assert repository.commit({"dags/d.py": "3"}) == fetched(source)
    assert [name for name, time in times.items() if (source.root / name).stat().st_mtime_ns != time] == ["d.py"]
    assert [(folder / "d.py").read_text() for folder in (previous, source.root)] == ["1", "3"]
    assert len(os.listdir(source.git.folder / "checkouts")) == 4

    for kwargs, message in [
        ({"tracking_ref": "gone"}, "gone"),
        ({"tracking_ref": "0" * 40}, "No branch or tag"),
        ({"subdir": "none"}, "no folder none"),
    ]:
        with pytest.raises(UserError, match=message):
            fetched(source_with(repo_url=repository.path, **kwargs))
        assert (source.root / "d.py").read_text() == "3"


def test_submodules_and_sparse_folders_with_several_fetches_at_once(repository, source_with, tmp_path):
    Repository(tmp_path / "library").commit({"helper.py": "shared"})
    repository.git("submodule", "add", "../library", "dags/library")
    commit = repository.commit({"dags/d.py": "", "large/data": ""})
    source = source_with(repo_url=repository.path, submodules=True, sparse_dirs=["dags"])
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(fetched, [source] * 3)) == [commit] * 3
    assert (source.root / "dags/library/helper.py").read_text() == "shared"
    assert not (source.root / "large").exists()
    assert len(os.listdir(source.git.folder / "checkouts")) == 1


@pytest.mark.parametrize("place", ["database", "environment", "backend", "url"])
def test_a_token_is_used_and_left_nowhere(repository, source_with, tmp_path, monkeypatch, place):
    commit = repository.commit({"d.py": ""})
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "commands"))
    with serving(repository, "deploy", TOKEN) as url:
        fields = {"conn_type": "git", "host": url, "login": "deploy", "password": TOKEN}
        kwargs = {"git_conn_id": "repo"}
        if place == "database":
            with Database() as db, db.transaction():
                connections.put(db, ConnectionRecord("repo", **fields))
        elif place == "environment":
            monkeypatch.setenv("AIRFLOW_CONN_REPO", json.dumps(fields))
        elif place == "backend":
            (file := tmp_path / "connections.json").write_text(json.dumps({"repo": fields}))
            monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND", "airflow.secrets.local_filesystem.LocalFilesystemBackend")
            monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND_KWARGS", json.dumps({"connections_file_path": str(file)}))
        else:
            kwargs = {"repo_url": url.replace("//", "//deploy:t0ken%2Fwith%40odd%25signs%20%24HOME@")}
        source = source_with(**kwargs, prune_dotgit_folder=False)
        assert fetched(source) == commit
    assert (source.root / ".git/config").exists()
    files = [tmp_path / "commands", *filter(os.path.isfile, source.git.folder.rglob("*"))]
    assert [file for file in files if b"t0ken" in file.read_bytes()] == []


def test_a_wrong_or_missing_password_fails_with_no_prompt(repository, source_with):
    repository.commit({"d.py": ""})
    with serving(repository, "deploy", TOKEN) as url:
        for login, message in [("deploy:wrong-t0ken@", "Authentication failed"), ("", "prompts disabled")]:
            with pytest.raises(UserError, match=message) as raised:
                fetched(source_with(repo_url=url.replace("//", f"//{login}")))
            assert "t0ken" not in str(raised.value)
        with pytest.raises(UserError, match="no connection 'typo'"):
            fetched(source_with(repo_url=url, git_conn_id="typo"))


def test_ssh_gets_the_key_in_a_private_file_that_is_then_removed(repository, source_with, tmp_path, monkeypatch):
    commit = repository.commit({"d.py": ""})
    (tmp_path / "bin").mkdir()
    (ssh := tmp_path / "bin/ssh").write_text(
        f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\n'
        f'for each; do [ "$last" = -i ] && cp -p "$each" {tmp_path}/key; last=$each; done\nexec sh -c "$last"\n'
    )
    ssh.chmod(0o700)
    monkeypatch.setenv("PATH", f"{ssh.parent}:{os.environ['PATH']}")
    extra = {"private_key": "first\r\nsecond", "strict_host_key_checking": "yes"}
    monkeypatch.setenv(
        "AIRFLOW_CONN_GIT_DEFAULT", json.dumps({"host": f"git@host.invalid:{repository.path}", "extra": extra})
    )
    source = source_with(tracking_ref="main")
    assert fetched(source) == commit
    assert ((tmp_path / "key").read_bytes(), (tmp_path / "key").stat().st_mode & 0o777) == (b"first\nsecond\n", 0o600)
    assert {"StrictHostKeyChecking=yes", "BatchMode=yes"} <= set((tmp_path / "arguments").read_text().split())
    assert not list(source.git.folder.rglob("key"))


def test_a_server_that_never_answers_times_out(source_with):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(UserError, match="git_timeout"):
        fetched(source_with(repo_url=f"http://127.0.0.1:{silent.getsockname()[1]}/r.git"), seconds=0.5)


def test_schedulers_on_two_machines_never_go_back_to_an_older_commit(repository, source_with, tmp_path):
    first = repository.commit({"d.py": "1"})
    here = source_with(repo_url=repository.path)
    there = here._replace(root=tmp_path / "there/current", git=here.git._replace(folder=tmp_path / "there"))
    unreachable = there._replace(git=there.git._replace(url=str(tmp_path / "nowhere")))
    living = {"one", "two"}
    with Database() as db, closing(Loop()) as loop:
        one, two = (SourceRefresher(db, loop, living.__contains__, name) for name in ("one", "two"))

        def finish(refresher):
            while not refresher.advance():
                loop.wait()
            state = source_states.get(db, "team")
            return state.commit_id, state.owner, state.error

        one.begin(here)
        assert finish(one) == (first, "one", None)
        two.begin(unreachable)
        assert finish(two) == (first, "one", None)
        assert (one.is_ready(here), two.is_ready(there)) == (True, False)

        # The second fetches a commit, and before it stores that, the first has stored a later one and died.
        slow = repository.commit({"d.py": "2"})
        two.begin(there)
        wait_until(lambda: there.commit() == slow)
        latest = repository.commit({"d.py": "3"})
        one.begin(here)
        assert finish(one) == (latest, "one", None)
        living.remove("one")
        assert finish(two) == (latest, "two", None)
        assert (one.is_ready(here), two.is_ready(there)) == (False, True)

"""Giving git the URL and the credentials of a source, read from a connection as Airflow's git provider reads them."""

import os
import re
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from turnout import interpreters, settings
from turnout.core.errors import UserError, listing
from turnout.dag_sources import DagSource, GitRepository
from turnout.parsing.git.program import Git
from turnout.secrets.connections import ConnectionRecord, from_text, json_object
from turnout.store import connections
from turnout.store.db.database import Database

_DEFAULT_CONN_ID = "git_default"
_HTTP_URL = re.compile(r"(https?://)(?:([^:/]*)(?::(?!\d+/)(.*))?@)?([^/@]+)(.*)", re.IGNORECASE | re.DOTALL)
_SHORTEST_TOKEN = 16
_HOST_KEY_CHECKS = ("yes", "no", "accept-new", "off", "ask")
# `printf` is built into the shell, so the token is in no process's arguments.
_HELPER = (
    '!f() { test "$1" = get && printf "username=%s\\npassword=%s\\n" "$TURNOUT_GIT_USER" "$TURNOUT_GIT_TOKEN"; }; f'
)
_ASK_PASS = '#!/bin/sh\nprintf "%s\\n" "$TURNOUT_GIT_PASSPHRASE"\n'


def log_in(git: Git, source: DagSource, repository: GitRepository, private: Path) -> str:
    """Returns the URL, with no credentials in it. A key goes in the folder `private`."""
    conn_id = repository.conn_id or _DEFAULT_CONN_ID
    connection = _find_connection(git, source, conn_id)
    if not connection and (repository.conn_id or not repository.url):
        raise UserError(f"There is no connection {conn_id!r}. Add it, or give the source only a repo_url.")
    connection = connection or ConnectionRecord(conn_id)
    if not (url := (repository.url or connection.host or "").strip()) or url.startswith("-"):
        raise UserError(f"The host of the connection {conn_id} must be the URL of a repository.")
    extra = json_object(connection.extra or "{}", f"The extra of the connection {conn_id}")
    if extra.get("github_app_id") or extra.get("github_installation_id"):
        raise UserError(f"The connection {conn_id} is for a GitHub App. Turnout takes a token or an SSH key.")
    _use_ssh(git, extra, private)
    if http := _HTTP_URL.fullmatch(url):
        return _use_token(git, http, connection)
    if password := re.match(r"[\w+]+://[^:/]*(:[^/]*)@", url):
        return url.replace(f"{password[1]}@", "@", 1)
    # As git tells a path from host:path.
    return url if ":" in url.partition("/")[0] else str(settings.absolute(url))


def without_login(url: str) -> str:
    return re.sub(r"://.*@", "://", url, flags=re.DOTALL)


def _find_connection(git: Git, source: DagSource, conn_id: str) -> ConnectionRecord | None:
    """In a task's order: the secrets backend, the environment, the database."""
    if settings.text("secrets", "backend"):
        # A backend is user code, so it gets a process of its own.
        command = interpreters.runtime_command(source.interpreter, "turnout.runner.secret_connection", conn_id)
        if found := git.run(*command):
            return msgspec.json.decode(found, type=ConnectionRecord)
    if text := os.environ.get(f"AIRFLOW_CONN_{conn_id.upper()}"):
        return from_text(conn_id, text)
    with Database() as db:
        return connections.get(db, conn_id)


def _use_token(git: Git, url: re.Match[str], connection: ConnectionRecord) -> str:
    scheme, user, password, host, path = url.groups("")
    token = (connection.password or unquote(password)).strip()
    git.hide(token)
    # GitHub takes a token in place of the user's name.
    if len(user) >= _SHORTEST_TOKEN:
        git.hide(unquote(user))
    if token:
        # An empty value drops the machine's own helpers, which would answer first, or save the token.
        git.configure(f"credential.{scheme}{host}.helper", "")
    if token or user:
        git.export("TURNOUT_GIT_USER", connection.login or unquote(user) or "user")
        git.export("TURNOUT_GIT_TOKEN", token)
        # It is for this host only, and so no submodule elsewhere gets it.
        git.configure(f"credential.{scheme}{host}.helper", _HELPER)
    return scheme + host + path


def _use_ssh(git: Git, extra: dict[str, Any], private: Path) -> None:
    given = {key: str(value) for key, value in extra.items() if value not in (None, "")}
    if "key_file" in given and "private_key" in given:
        raise UserError("Its connection has both a key_file and a private_key. Remove one.")
    check = given.get("strict_host_key_checking", "accept-new").lower()
    if (check := {"true": "yes", "false": "no"}.get(check, check)) not in _HOST_KEY_CHECKS:
        raise UserError(f"strict_host_key_checking is {check!r}, but must be one of {listing(_HOST_KEY_CHECKS, 9)}.")
    if key := given.get("private_key"):
        # ssh refuses a key that has lost its last newline, or has been through Windows.
        given["key_file"] = _private_file(private / "key", key.replace("\r\n", "\n").strip() + "\n", 0o600)
    if passphrase := given.get("private_key_passphrase", ""):
        git.hide(passphrase)
        git.export("TURNOUT_GIT_PASSPHRASE", passphrase)
        git.export("SSH_ASKPASS", _private_file(private / "ask-pass", _ASK_PASS, 0o700))
        git.export("SSH_ASKPASS_REQUIRE", "force")
    options = {
        "StrictHostKeyChecking": "yes" if check == "ask" else check,
        "UserKnownHostsFile": given.get("known_hosts_file", os.devnull if check == "no" else ""),
        "IdentitiesOnly": "yes" if "key_file" in given else "",
        "ProxyCommand": given.get("host_proxy_cmd", ""),
        "BatchMode": "" if passphrase else "yes",
        # The passphrase must never be sent to a server as a password.
        "PreferredAuthentications": "publickey" if passphrase else "",
        "ServerAliveInterval": "60",
    }
    words = [word for name, value in options.items() if value for word in ("-o", f"{name}={value}")]
    for flag, name in (("-i", "key_file"), ("-F", "ssh_config_file"), ("-p", "ssh_port")):
        words += [flag, os.path.expanduser(given[name])] if name in given else []
    git.export("GIT_SSH_COMMAND", f"{os.environ.get('GIT_SSH_COMMAND') or 'ssh'} {shlex.join(words)}")


def _private_file(path: Path, text: str, mode: int) -> str:
    path.touch(mode)
    path.write_text(text)
    return str(path)

"""`standalone`, `api-server` and `users`."""

import os
import signal
import socket
import subprocess
import sys

import httpx
from harness import BIN, is_alive, state_of, wait_until
from served import address_of


def scheduler_of(turnout, server):
    wait_until(lambda: "is watching" in server.out.read_text())
    return int((turnout.home / "scheduler.lock").read_text())


def test_standalone_prints_the_password_once_and_lives_as_long_as_its_scheduler(turnout):
    first = turnout.start("standalone", "--port", 0)
    assert address_of(first).startswith("http://127.0.0.1:")
    scheduler = scheduler_of(turnout, first)
    first.send_signal(signal.SIGINT)
    assert (first.wait(), is_alive(scheduler), "with the password" in first.out.read_text()) == (0, False, True)

    second = turnout.start("standalone", "--port", 0)
    os.kill(scheduler_of(turnout, second), signal.SIGKILL)
    assert (second.wait(), "password" in second.out.read_text()) == (1, False)
    assert "The scheduler was killed by SIGKILL" in second.err.read_text()


def test_the_server_alone_says_what_is_missing(turnout):
    server = turnout.start("webserver", "--port", 0, "--workers", 4)
    health = httpx.get(f"{address_of(server)}/api/v2/monitor/health", trust_env=False).json()
    assert (health["metadatabase"]["status"], health["scheduler"]["status"]) == ("healthy", "unhealthy")
    assert "Nobody can log in yet" in server.err.read_text()


def test_a_frozen_scheduler_is_unhealthy_until_it_wakes(turnout):
    server, scheduler = turnout.start("api-server", "--port", 0), turnout.start("scheduler")
    health = f"{address_of(server)}/api/v2/monitor/health"
    scheduler_of(turnout, scheduler)
    scheduler.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: state_of(scheduler.pid) == "T")
        # As if its last beat were long ago.
        os.utime(turnout.home / "scheduler.lock", (0, 0))
        assert "has been silent" in turnout("jobs", "check", exits=1).stderr
        assert httpx.get(health, trust_env=False).json()["scheduler"]["status"] == "unhealthy"
    finally:
        scheduler.send_signal(signal.SIGCONT)
    wait_until(lambda: httpx.get(health, trust_env=False).json()["scheduler"]["status"] == "healthy", pause=0.2)
    turnout("jobs", "check")


def test_a_port_that_is_taken_is_refused_before_a_password_is_spent(turnout):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = turnout("standalone", "--port", taken.getsockname()[1], exits=1)
    assert ("Address already in use" in done.stderr, turnout.rows("users", "list")) == (True, [])


def test_a_password_is_asked_for_and_stored_as_a_hash(turnout):
    command = [BIN / "turnout", "users", "create", "--username", "ann", "--role", "op"]
    typed = "my own words\n" * 2
    subprocess.run(command, env=turnout.env, input=typed, text=True, check=True, start_new_session=True)
    assert turnout.rows("users", "list") == [{"username": "ann", "roles": ["Op"]}]
    stored = b"".join(file.read_bytes() for file in turnout.home.glob("turnout.db*"))
    assert (b"$argon2id$" in stored, b"my own words" in stored) == (True, False)
    assert "already exists" in turnout("users", "create", "-u", "ann", "-p", "x", "-r", "Admin", exits=1).stderr


def test_help_which_loads_every_command_does_not_load_the_web_server():
    code = "import sys; from turnout.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert ("turnout.cli.commands.standalone" in loaded, {"fastapi", "uvicorn"} & set(loaded)) == (True, set())

"""What service files, health checks and shells call."""

import configparser
import os
import signal
import socket
import subprocess

import pytest
from harness import BIN, ROOT, is_alive, wait_until

from turnout import __version__


@pytest.mark.parametrize("service", ["dag-processor", "triggerer"])
def test_a_service_with_nothing_to_do_idles_until_stopped(turnout, service):
    pid_file = turnout.folder / "pid"
    process = turnout.start(service, "--pid", pid_file)
    wait_until(lambda: "turnout scheduler" in process.err.read_text())
    assert (process.poll(), int(pid_file.read_text())) == (None, process.pid)
    process.terminate()
    assert process.wait() == 0
    assert not pid_file.exists()


def test_it_can_go_into_the_background_in_a_new_home(turnout):
    turnout("triggerer", "-D", "--capacity", 10, "-l", "log")
    pid = int((turnout.home / "turnout-triggerer.pid").read_text())
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not is_alive(pid))
    assert "nothing to do" in (turnout.folder / "log").read_text()


def test_the_health_check_follows_the_scheduler(turnout):
    scheduler = turnout.start("scheduler")
    wait_until(lambda: turnout("jobs", "check", exits=None).returncode == 0)
    done = turnout("jobs", "check", "--job-type", "TriggererJob", "--hostname", socket.gethostname(), "--limit", 100)
    assert done.stdout == "Found one alive job.\n"
    scheduler.kill()
    scheduler.wait()
    assert "No alive jobs found" in turnout("jobs", "check", "--local", exits=1).stderr


def test_settings_are_listed_without_their_secrets(turnout):
    turnout.write("[core]\nparallelism = 5\nmax_map_length = 6\n[smtp]\nsmtp_password = hush", "home/airflow.cfg", "")
    turnout.set("core", "parallelism", 7)
    turnout.set("api_auth", "jwt_secret", "hush")
    turnout.set("elsewhere", "host", "https://me:hush@example.invalid")

    listed = turnout("config", "list").stdout

    (ini := configparser.ConfigParser(interpolation=None)).read_string(listed)
    assert (ini["core"]["parallelism"], ini["core"]["max_map_length"]) == ("7", "6")
    assert ini["smtp"]["smtp_password"] == "< hidden >"
    assert "hush" not in listed
    assert "parallelism = 32" in turnout("config", "list", "--defaults", "--section", "core").stdout
    assert turnout("config", "get-value", "api_auth", "jwt_secret").stdout == "hush\n"
    unknown = turnout("config", "get-value", "core", "paralelism")
    assert unknown.stdout == ""
    assert "Did you mean 'core parallelism'?" in unknown.stderr
    assert turnout("version").stdout == f"{__version__}\n"


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("turnout dags list-i", ["list-import-errors"]),
        ("airflow dags trigger sh", ["shipping"]),
        ("turnout tasks test shipping by", ["by_air", "by_road"]),
    ],
)
def test_bash_completes_commands_and_ids(turnout, line, offered):
    turnout.add_dag((ROOT / "examples/shipping.py").read_text())
    turnout("dags", "list")
    program, *words = line.split()
    script = f"""
        eval "$({program} completion bash)"
        COMP_WORDS=({line}) COMP_CWORD={len(words)}
        _{program}_completion {program}
        echo "${{COMPREPLY[@]}}"
    """
    env = turnout.env | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    assert subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout.split() == offered


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_get_their_own_script(turnout, shell):
    assert f"_AIRFLOW_COMPLETE={shell}_complete" in turnout("completion", shell, program="airflow").stdout

import asyncio
import base64
import json

import asyncssh
import pytest


class Server(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return (username, password) == ("courier", "shell-password")


@pytest.fixture
def remote(turnout, loop):
    """The folder that the server's commands and files are in."""
    folder = turnout.folder / "remote"
    folder.mkdir()

    async def run_command(session):
        process = await asyncio.create_subprocess_shell(session.command, cwd=folder, stdout=asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
        session.stdout.write(output.decode())
        session.exit(process.returncode)

    key = asyncssh.generate_private_key("ssh-ed25519")
    options = {
        "server_factory": Server,
        "server_host_keys": [key],
        "process_factory": run_command,
        "sftp_factory": lambda channel: asyncssh.SFTPServer(channel, chroot=folder),
    }
    server = loop(lambda: asyncssh.listen("127.0.0.1", 0, **options))
    extra = {"host_key": key.export_public_key().decode().strip(), "no_host_key_check": False, "look_for_keys": False}
    fields = {"host": "127.0.0.1", "port": server.get_port(), "login": "courier", "password": "shell-password"}
    # So that no key, agent or ssh_config of whoever runs the tests is used.
    turnout.env |= {"HOME": str(turnout.folder), "SSH_AUTH_SOCK": ""}
    turnout.env["AIRFLOW_CONN_REMOTE"] = json.dumps({"conn_type": "ssh", **fields, "extra": extra})
    yield folder
    loop(lambda: asyncio.sleep(0, server.close()))


def test_commands(turnout, remote):
    run = turnout.run("""
        from airflow.providers.ssh.operators.ssh import SSHOperator

        with DAG("far", default_args={"ssh_conn_id": "remote"}):
            SSHOperator(task_id="write", command="echo {{ dag.dag_id }} | tee note")
            SSHOperator(task_id="fail", command="exit 3")
            SSHOperator(task_id="skip", command="exit 9", skip_on_exit_code=9)
    """)

    assert run.states == {"write": "success", "fail": "failed", "skip": "skipped"}, run.logs
    assert base64.b64decode(run.values["write"]) == (remote / "note").read_bytes() == b"far\n"
    assert "exit status = 3" in run.reasons["fail"]


def test_files_go_there_and_back(turnout, remote):
    (turnout.folder / "out.txt").write_text("parcel")
    run = turnout.run("""
        from airflow.providers.sftp.operators.sftp import SFTPOperator
        from airflow.providers.sftp.sensors.sftp import SFTPSensor

        with DAG("far", default_args={"ssh_conn_id": "remote", "remote_filepath": "/{{ dag.dag_id }}.txt"}):
            put = SFTPOperator(task_id="put", local_filepath=f"{HERE}/out.txt")
            wait = SFTPSensor(task_id="wait", sftp_conn_id="remote", path="/far.txt")

            @task.sftp_sensor(sftp_conn_id="remote", path="/far.txt")
            def arrived():
                (HERE / "called").touch()

            put >> wait >> arrived() >> SFTPOperator(task_id="get", local_filepath=f"{HERE}/back.txt", operation="get")
    """)

    assert run.state == "success", run.logs
    assert (remote / "far.txt").read_text() == (turnout.folder / "back.txt").read_text() == "parcel"
    assert (turnout.folder / "called").exists()

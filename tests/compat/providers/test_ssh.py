import base64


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

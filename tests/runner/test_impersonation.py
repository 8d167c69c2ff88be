"""`run_as_user` and `default_impersonation`. Only root can test the switch itself."""

import os
import pwd

NOBODY = pwd.getpwnam("nobody")
AS_ROOT = os.geteuid() == 0
SOURCE = """
    import os
    from airflow.providers.standard.operators.bash import BashOperator

    def ids():
        capabilities = [line.split()[1] for line in open("/proc/self/status") if line.startswith("CapPrm")]
        return [*os.getresuid(), *os.getresgid(), os.environ["HOME"], int(capabilities[0], 16)]

    with DAG("users"):
        other = {"run_as_user": "nobody"}
        task(ids, task_id="other", **other)()
        task(ids, task_id="own")()
        task(ids, task_id="unknown", run_as_user="no such user")()
        task(lambda n: os.getuid(), task_id="mapped", **other).expand(n=[1])
        BashOperator(task_id="shell", bash_command="id -un", **other)
        large = task(lambda: "x" * 3_000_000, task_id="large", **other)()
        task(lambda text: len(text), task_id="length", **other)(large)
"""
AS_NOBODY = [*[NOBODY.pw_uid] * 3, *[NOBODY.pw_gid] * 3, NOBODY.pw_dir, 0]


def test_a_task_becomes_its_user_or_fails(turnout):
    turnout.home.mkdir(0o700)
    result = turnout.run(SOURCE)
    assert result.values["own"][:3] == [os.getuid()] * 3
    assert result.states["unknown"] == "failed" and "has no such user" in result.reasons["unknown"]
    if AS_ROOT:
        assert result.values["other"] == AS_NOBODY
        assert [result.values[each] for each in ("mapped[0]", "shell", "length")] == [
            NOBODY.pw_uid,
            "nobody",
            3_000_000,
        ]
    else:
        assert result.states["other"] == "failed" and "may not switch users" in result.reasons["other"]


def test_the_default_holds_for_tasks_with_no_user_of_their_own_and_for_a_test_of_one(turnout):
    turnout.set("core", "default_impersonation", "nobody")
    source = SOURCE.partition("        other =")[0] + '        task(ids, task_id="own")()'
    result = turnout.run(path := turnout.add_dag(source))
    assert result.values.get("own") == (AS_NOBODY if AS_ROOT else None)
    assert "Run this command as nobody" in turnout("tasks", "test", "users", "own", "-S", path, exits=1).stdout

"""Every case of tests/cases, on PostgreSQL with two workers."""

import json
import shutil

import pytest
from click.testing import CliRunner
from harness import DATE
from recorded_cases import CASES, expected_of, run_conf

from turnout.cli import main
from turnout.core.states import TaskKey
from turnout.core.values import plain
from turnout.operations.logs import task_logs
from turnout.store import runs, xcoms
from turnout.store.db.database import Database

pytestmark = [pytest.mark.cluster, pytest.mark.slow, pytest.mark.timeout(600)]


def outcome(db, case):
    expected, run = expected_of(case), runs.get(db, case.stem, f"manual__{DATE}")
    wanted = {TaskKey(task["task_id"], task["map_index"]): task for task in expected["tasks"]}
    returned, found, logs = xcoms.return_values(db, run.id), {}, ""
    for task in runs.instances(db, run.id):
        value = plain(returned[task.key]) if task.key in returned else None
        facts = task.key._asdict() | {"state": task.state, "try_number": task.try_number, "return_value": value}
        found[task.key] = {name: facts[name] for name in wanted.get(task.key, facts)}
        for try_number in range(1, task.try_number + 1) if expected.get("logs") and task.launch else ():
            with task_logs.open_log(run, task.key, try_number) as log:
                logs += log.read().decode()
    unlogged = [line for line in expected.get("logs", []) if line not in logs]
    return (run.state, found, unlogged), (expected["state"], wanted, [])


@pytest.mark.parametrize("env", sorted({json.dumps(expected_of(case).get("env", {})) for case in CASES}))
def test_every_case(turnout, monkeypatch, env):
    cases = [case for case in CASES if expected_of(case).get("env", {}) == json.loads(env)]
    turnout.env |= json.loads(env) | {"TMPDIR": str(turnout.folder)}
    (turnout.home / "dags").mkdir(parents=True)
    for case in cases:
        shutil.copy(case, turnout.home / "dags")
    for name, value in turnout.env.items():
        monkeypatch.setenv(name, value)
    turnout.scheduler()
    turnout.worker("one")
    turnout.worker("two")

    # A few at a time, since some cases have timeouts of a few seconds.
    for number, case in enumerate(cases):
        trigger = ["dags", "trigger", case.stem, "-l", DATE, "-r", f"manual__{DATE}", "-c", json.dumps(run_conf(case))]
        assert CliRunner().invoke(main, trigger, catch_exceptions=False).exit_code == 0
        if number >= 3:
            turnout.ended(f"manual__{DATE}", cases[number - 3].stem)
    for case in cases[-3:]:
        turnout.ended(f"manual__{DATE}", case.stem)

    with Database() as db:
        outcomes = {case.stem: outcome(db, case) for case in cases}
    assert {name: pair for name, pair in outcomes.items() if pair[0] != pair[1]} == {}
    starts = turnout.sql("SELECT DISTINCT reason FROM turnout_changes WHERE state = 'running' AND task_id IS NOT NULL")
    workers = {json.loads(reason)["worker"] for (reason,) in starts}
    assert workers == {"one@test", "two@test"} or (len(cases) < 10 and workers)

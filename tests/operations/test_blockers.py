"""What `why` says holds a task, while schedulers come and go."""

import pytest
from harness import wait_until

from turnout.operations.runs.explain import explain
from turnout.store import runs
from turnout.store.db.database import Database

pytestmark = pytest.mark.deployment


def test_a_takeover_in_the_middle_of_an_explanation_hides_no_running_task(turnout):
    turnout.add_dag("with DAG('d', max_active_tasks=1):\n    gated('a', priority_weight=2)\n    gated('b')")
    first = turnout.scheduler()
    turnout.trigger()
    turnout.reached("a")
    with Database() as db:
        as_read = runs.get(db, "d", "r")
        first.kill()
        first.wait()
        turnout.scheduler()
        wait_until(lambda: runs.get(db, "d", "r").owner != as_read.owner)

        assert "at its max_active_tasks of 1" in " ".join(str(explain(db, as_read, "b")).split())

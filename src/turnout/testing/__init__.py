"""For the tests of your own DAGs. Nothing needs setting up, and your Turnout home is not touched.

def test_the_join_runs():
    result = simulate("dags/shipping.py", choose={"choose": "by_air"})
    assert result.states["invoice"] == "success", result.why("invoice")
"""

from turnout.testing.api import load, run, simulate
from turnout.testing.result import Result
from turnout.testing.rules import always, check, fails, never, runs, skipped, succeeds

__all__ = ["Result", "always", "check", "fails", "load", "never", "run", "runs", "simulate", "skipped", "succeeds"]

"""For the tests of your own DAGs. Nothing needs setting up, and your Turnout home is not touched.

def test_the_join_runs():
    result = simulate("dags/shipping.py", choose={"choose": "by_air"})
    assert result.states["invoice"] == "success", result.why("invoice")
"""

from turnout.testing.api import load, run, simulate
from turnout.testing.result import Result

__all__ = ["Result", "load", "run", "simulate"]

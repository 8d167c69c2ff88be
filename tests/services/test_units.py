"""The systemd units in deploy/."""

import configparser

import pytest
from harness import ROOT


@pytest.mark.parametrize("name", ["api-server", "scheduler", "worker"])
def test_a_unit_outlasts_a_task_that_is_killed_for_memory_and_a_long_outage(name):
    unit = configparser.ConfigParser()
    unit.read_string((ROOT / f"deploy/turnout-{name}.service").read_text())

    assert (unit["Service"]["OOMPolicy"], unit["Service"]["Restart"]) == ("continue", "always")
    # With systemd's defaults, five quick exits end the restarts for good.
    assert unit.getint("Service", "RestartSec") > 0
    assert unit.getint("Unit", "StartLimitIntervalSec") == 0

"""The standard provider's operators, sensors and triggers, beyond those that every DAG uses."""

from turnout.compat.paths import Rows

ROWS: Rows = []

"""Timetables, assets, and tasks that deal with other DAGs."""

from turnout.compat.paths import Rows

ROWS: Rows = []

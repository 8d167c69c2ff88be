"""`turnout assets ...`."""

from turnout.cli import groups

assets = groups.gathered(__name__, "List and update assets, which Airflow 2 calls datasets.")

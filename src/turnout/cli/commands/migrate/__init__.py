"""`turnout migrate ...`."""

from turnout.cli import groups

migrate = groups.gathered(__name__, "Move from an Airflow installation, history included.")

"""The version of Airflow whose behaviour Turnout follows, for files that look at `airflow.__version__`."""

__version__ = "3.3.2"

"""The `airflow` command, for scripts and habits that still say so."""

from turnout.cli import main

__all__ = ["main"]

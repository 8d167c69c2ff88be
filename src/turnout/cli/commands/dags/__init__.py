"""`turnout dags ...`."""

from turnout.cli import groups

dags = groups.gathered(__name__, "List, trigger, pause and clear the DAGs of the DAGs folder.")

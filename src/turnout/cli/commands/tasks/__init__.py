"""`turnout tasks ...`."""

from turnout.cli import groups

tasks = groups.gathered(__name__, "Look at, try out, clear and mark tasks. RUN is a run id or a logical date.")

"""Starts the fallback server. The module keeps this path, since a task that outlives an upgrade runs it with -m."""

import sys

from turnout.operations.sessions import handlers
from turnout.task_api import fallback_server

if __name__ == "__main__":
    fallback_server.serve(handlers.handle, *sys.argv[1:])

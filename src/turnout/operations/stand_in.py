"""Starts the fallback server. The module keeps this path, since a task that outlives an upgrade runs it with -m."""

import sys

from turnout.operations import slow_requests
from turnout.task_api import fallback_server

if __name__ == "__main__":
    fallback_server.serve(slow_requests.handle, *sys.argv[1:])

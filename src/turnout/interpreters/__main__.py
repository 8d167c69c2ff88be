"""Runs a module of the runtime in the team's interpreter, for `settings`, which cannot import this package."""

import sys

from turnout import interpreters
from turnout.core.errors import UserError

try:
    python = sys.executable if interpreters.in_runtime() else interpreters.default()
    interpreters.runtime_command(python, *sys.argv[1:]).execute()
except UserError as error:
    sys.exit(str(error))

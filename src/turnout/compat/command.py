"""`python -m airflow`, and what real Airflow's `airflow` script calls if a task starts it by its path."""

import sys
from typing import NoReturn

from turnout import interpreters


def main() -> NoReturn:
    interpreters.server_command("turnout", *sys.argv[1:]).execute()

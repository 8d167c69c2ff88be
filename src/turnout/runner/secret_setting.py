"""Prints the value of a setting that is given as KEY_secret. `settings` runs this as a program."""

import os
import sys
from collections.abc import Callable

from turnout import compat, settings
from turnout.core.errors import UserError
from turnout.extensions import extend_path
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime import secrets


def answer(find: Callable[[str], str], name: str) -> None:
    # What the backend prints must not become part of the value.
    with open(os.dup(sys.stdout.fileno()), "w") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        try:
            compat.install()
            extend_path(str(settings.path("core", "dags_folder")))
            output.write(find(name))
        except (AirflowException, UserError) as error:
            sys.exit(str(error))


if __name__ == "__main__":
    answer(secrets.setting, sys.argv[1])

"""Prints the value of a setting that is given as KEY_secret. `settings` runs this as a program."""

import os
import sys

from turnout import compat, settings
from turnout.core.errors import UserError
from turnout.extensions import extend_path
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime import secrets


def main(name: str) -> None:
    # What the backend prints must not become part of the value.
    with open(os.dup(sys.stdout.fileno()), "w") as answer:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        try:
            compat.install()
            extend_path(str(settings.path("core", "dags_folder")))
            answer.write(secrets.setting(name))
        except (AirflowException, UserError) as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])

"""Prints a connection as JSON, if the secrets backend or the environment has it. The fetch of a source runs this."""

import sys

import msgspec

from turnout.runner.secret_setting import answer
from turnout.sdk.runtime import client, secrets


def _find(conn_id: str) -> str:
    # The caller looks in the database itself.
    client.connect(lambda *request: None)
    found = secrets.find_connection(conn_id)
    return msgspec.json.encode(found).decode() if found else ""


if __name__ == "__main__":
    answer(_find, sys.argv[1])

"""`turnout webserver`: Airflow 2's name for `api-server`."""

import click

from turnout.cli.commands.api_server import api_server

webserver = click.Command(
    "webserver", callback=api_server.callback, params=api_server.params, help="Airflow 2's name for `api-server`."
)

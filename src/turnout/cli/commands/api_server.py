"""`turnout api-server`."""

import logging

import click

from turnout.cli import daemon, options, web_server
from turnout.cli.render import output
from turnout.operations.access import login_settings
from turnout.store import users
from turnout.store.db.database import Database


@click.command()
@web_server.host
@web_server.port
@click.option("--proxy-headers", is_flag=True, help="Believe X-Forwarded-For and -Proto from a proxy on this machine.")
@daemon.service_options
@options.accepted("-w", "--workers")
@options.accepted("-t", "--worker-timeout")
@options.verbose
def api_server(host: str | None, port: int | None, proxy_headers: bool, service: daemon.ServiceOptions) -> None:
    """Serve the web pages and the REST API. Runs wait for a scheduler, which `standalone` starts too."""
    from turnout.web.server import Server, address_of

    with Database() as db:
        if not (login_settings.read().oidc or users.everyone(db)):
            output.note("Nobody can log in yet. Add a user with: turnout users create --username NAME --role Admin")
    with web_server.listen(host, port) as listener, daemon.running("api-server", service):
        web_server.log_to(service.log_file)
        daemon.warn_of_settings(logging.getLogger("turnout.web"))
        server = Server(proxy_headers=proxy_headers)
        server.serve_on(listener, lambda: web_server.announce(f"Turnout is at {address_of(listener)}"))

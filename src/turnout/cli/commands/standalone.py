"""`turnout standalone`."""

import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from turnout import interpreters
from turnout.cli import daemon, options, web_server
from turnout.cli.render import output
from turnout.control import owners
from turnout.core.errors import UserError, process_ending
from turnout.core.records import SCHEDULER
from turnout.store.db.database import Database


@click.command()
@web_server.host
@web_server.port
@options.verbose
def standalone(host: str | None, port: int | None) -> None:
    """Start the scheduler and the web server. The first time, make the user admin and print its password."""
    from turnout.operations.access import login_settings
    from turnout.operations.actor import Actor
    from turnout.operations.admin import users
    from turnout.web.server import Server, address_of

    interpreters.check(interpreters.default())
    with web_server.listen(host, port) as listener:
        web_server.log_to(None)
        server = Server()
        daemon.resume_garbage_collection()
        # The user is created last, when no error can keep its password from being shown.
        with Database() as db:
            if login_settings.read().has_local_users and (password := users.create_first(Actor.command_line(), db)):
                web_server.announce(f"Log in as {users.FIRST_USER} with the password {password}")
                output.note(f"It is shown only once. For another: turnout users reset-password -u {users.FIRST_USER}")
        with _scheduler(on_exit=server.stop):
            server.serve_on(listener, lambda: web_server.announce(f"Turnout is at {address_of(listener)}"))


@contextmanager
def _scheduler(on_exit: Callable[[], object]) -> Iterator[None]:
    """Runs the scheduler in its own process, so that no page ever holds up its loop."""
    if owners.is_alive(SCHEDULER):
        output.note("A scheduler is running already, so only the web server starts.")
        yield
        return
    # It gets its own process group, so that Ctrl-C stops it only once, through this process.
    argv, env = interpreters.server_command("turnout", "scheduler")
    process = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, start_new_session=True)
    threading.Thread(target=lambda: (process.wait(), on_exit()), daemon=True).start()
    try:
        yield
    finally:
        status = process.poll()
        process.terminate()
        process.wait()
    if status:
        raise UserError(f"The scheduler {process_ending(status)}, so the web server has stopped too.")
